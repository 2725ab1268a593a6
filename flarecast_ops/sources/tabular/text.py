"""Decoding a file's bytes, and access to its lines."""

import logging

import numpy as np
import pyarrow as pa
from bs4.dammit import UnicodeDammit

from flarecast_ops.sources.tabular import limits

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns on every empty or binary file
_HEAD_BYTES = 2**20


class TextFile:
    """The content of a text file, held as UTF-8.

    Raises:
        LimitExceededError: The file is too large to decode, or has more lines than any table may.
    """

    def __init__(self, data: bytes) -> None:
        if not data.isascii():
            limits.NON_ASCII_BYTES.check_count(len(data))
        self._byte_count = len(data)
        utf8 = _decode_text(data).encode()
        self._utf8 = data if utf8 == data else utf8  # the caller also holds `data`
        #: The start of the text, for format detection.
        self.head = self._utf8[:_HEAD_BYTES].decode(errors="ignore")
        #: The number of line terminators.
        self.line_count = max(self._utf8.count(b"\n"), self._utf8.count(b"\r"))
        limits.SERIES_LINES.check_count(self.line_count)
        self.is_terminated = self._utf8.endswith((b"\n", b"\r"))

    def get_text(self, byte_limit: limits.Limit = limits.DOCUMENT_BYTES) -> str:
        """Return the whole text, after checking the file's size against `byte_limit`."""
        byte_limit.check_count(self._byte_count)
        return self._utf8.decode()

    def split_lines(self) -> pa.Array:
        """Return the lines, with their terminators, as a zero-copy view of the text."""
        codes = np.frombuffer(self._utf8, np.uint8)
        line_feeds = np.flatnonzero(codes == ord("\n"))
        returns = np.flatnonzero(codes[:-1] == ord("\r"))
        lone_returns = returns[codes[returns + 1] != ord("\n")]
        last_indexes = np.concatenate([line_feeds[line_feeds < len(codes) - 1], lone_returns])
        offsets = np.concatenate([[0], np.sort(last_indexes) + 1, [len(codes)]])
        limits.LINE_LENGTH.check_count(np.diff(offsets).max())
        return pa.LargeStringArray.from_buffers(
            len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(self._utf8)
        )


def _decode_text(data: bytes) -> str:
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
