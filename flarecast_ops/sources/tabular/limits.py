"""Size limits for one file. Each is far above real use, and is sized for 2 GB of memory."""

from dataclasses import dataclass

from flarecast_ops.sources.tabular.errors import LimitExceededError


@dataclass(frozen=True)
class Limit:
    maximum: int
    unit: str

    def check_count(self, count: float) -> None:
        """Raise `LimitExceededError` if `count` is above the maximum."""
        if count > self.maximum:
            raise LimitExceededError(f"the file exceeds the limit of {self.maximum:,} {self.unit}")


#: Measured after decompression, and summed over an archive's members.
BYTES = Limit(512 * 2**20, "bytes")
#: Decoding takes up to 4 bytes per character, unless the text is ASCII.
NON_ASCII_BYTES = Limit(256 * 2**20, "bytes of non-ASCII text")
#: For formats that are parsed in one piece: JSON, workbooks and text products.
DOCUMENT_BYTES = Limit(128 * 2**20, "bytes for its format")
ECSV_BYTES = Limit(64 * 2**20, "bytes of ECSV")
MARKUP_BYTES = Limit(8 * 2**20, "bytes of XML or HTML")
MEMBERS = Limit(20_000, "members")
ARCHIVE_DEPTH = Limit(4, "levels of archive nesting")

LINES = Limit(1_000_000, "lines")
#: Time series have a row every few minutes, so their tables are longer.
SERIES_LINES = Limit(5_000_000, "lines")
LINE_LENGTH = Limit(100_000, "bytes per line")
CELLS = Limit(60_000_000, "cells")
REJECTED_ROWS = Limit(100_000, "rejected rows")

JSON_TOKENS = Limit(15_000_000, "keys and values")
JSON_DEPTH = Limit(32, "levels of nesting")
