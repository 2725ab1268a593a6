"""In-memory extraction of gzip, bzip2, zip and tar files. Nothing is written to disk."""

import bz2
import gzip
import io
import re
import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from flarecast_ops.progress import track_progress
from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.containers import translate_library_errors
from flarecast_ops.sources.tabular.raw_table import format_cell

MIN_MEMBERS_FOR_PROGRESS = 50
_BLOCK_BYTES = 2**20
#: Messages show this many trailing characters of a member's path.
_MAX_MEMBER_PATH_LENGTH = 120
_ZIP_SIGNATURE = b"PK\3\4"
_ZIP_DIRECTORY_ENTRY_SIGNATURE = b"PK\1\2"

#: A file's name and content.
_NamedFile = tuple[str, bytes]


def is_ignored_path(path: str) -> bool:
    """Return whether a path in a directory or archive is a hidden file, lock file or README."""
    return bool(re.search(r"(?i)(^|/)(\.[^./]|~\$|readme|__macosx)", path))


def is_workbook(data: bytes) -> bool:
    """Return whether `data` is an .xlsx file, which is also a zip archive."""
    if not data.startswith(_ZIP_SIGNATURE):
        return False
    # Check before ZipFile loads the central directory into memory.
    limits.MEMBERS.check_count(data.count(_ZIP_DIRECTORY_ENTRY_SIGNATURE))
    with translate_library_errors("an archive"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "xl/workbook.xml" in archive.namelist()


def _is_document(data: bytes) -> bool:
    """Return whether a zip file is an OpenDocument file or a workbook, rather than an archive."""
    return data.startswith(b"mimetypeapplication/vnd.oasis", 30) or is_workbook(data)


class ArchiveExtractor:
    """Extracts one file recursively, counting all of its output against the limits."""

    def __init__(self) -> None:
        self._byte_count = self._member_count = 0

    def extract_files(self, name: str, data: bytes, depth: int = 0) -> Iterator[_NamedFile]:
        """Yield the name and content of each plain file. A member is named `archive/member`."""
        limits.ARCHIVE_DEPTH.check_count(depth)
        if data.startswith(b"\x1f\x8b"):
            yield from self._extract_stream(name, gzip.open(io.BytesIO(data)), depth)  # noqa: SIM115
        elif re.match(rb"BZh\d1AY&SY", data):
            yield from self._extract_stream(name, bz2.open(io.BytesIO(data)), depth)  # noqa: SIM115
        elif data.startswith(_ZIP_SIGNATURE) and not _is_document(data):
            yield from self._extract_members(name, self._iter_zip_members(data), depth)
        elif data[257:262] == b"ustar":
            yield from self._extract_members(name, self._iter_tar_members(data), depth)
        else:
            yield name, data

    def read_stream(self, stream: IO[bytes]) -> bytes:
        """Read `stream` to its end, or until the total output exceeds the byte limit."""
        buffer = io.BytesIO()
        while block := stream.read(_BLOCK_BYTES):
            self._byte_count += buffer.write(block)
            limits.BYTES.check_count(self._byte_count)
        return buffer.getvalue()

    def _extract_stream(self, name: str, stream: Any, depth: int) -> Iterator[_NamedFile]:
        with translate_library_errors("a compressed file"), stream:
            data = self.read_stream(stream)
        return self.extract_files(name, data, depth + 1)

    def _extract_members(
        self, name: str, members: Iterator[_NamedFile], depth: int
    ) -> Iterator[_NamedFile]:
        # Extract all members first, so that an oversized archive is rejected before any parsing.
        with translate_library_errors("an archive"):
            pending_members = sorted(members, reverse=True)
        for _ in track_progress(
            range(len(pending_members)),
            "Reading",
            lambda _: name,
            min_item_count=MIN_MEMBERS_FOR_PROGRESS,
        ):
            path, data = pending_members.pop()
            member_name = f"{name}/{format_cell(path)[-_MAX_MEMBER_PATH_LENGTH:]}"
            yield from self.extract_files(member_name, data, depth + 1)

    def _iter_zip_members(self, data: bytes) -> Iterator[_NamedFile]:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                self._count_member()
                if not member.is_dir() and not is_ignored_path(member.filename):
                    with archive.open(member) as stream:
                        yield member.filename, self.read_stream(stream)

    def _iter_tar_members(self, data: bytes) -> Iterator[_NamedFile]:
        # The members are counted instead of the tar file that contains them.
        self._byte_count = max(self._byte_count - len(data), 0)
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            for member in archive:
                self._count_member()
                is_data_file = member.isfile() and not is_ignored_path(member.name)
                if is_data_file and (stream := archive.extractfile(member)):
                    yield member.name.removeprefix("./"), self.read_stream(stream)

    def _count_member(self) -> None:
        self._member_count += 1
        limits.MEMBERS.check_count(self._member_count)
