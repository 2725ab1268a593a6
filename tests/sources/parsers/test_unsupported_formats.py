"""Naming the formats that have no parser."""

import lzma

import pytest

from flarecast_ops.sources.tabular.errors import UnsupportedFormatError
from tests.support.files import FLARE_CSV, build_zip, parse_batch

CONTENT_BY_FORMAT_NAME = {
    "netCDF-3": b"CDF\x01\0\0\0\0",
    ".xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "xz": lzma.compress(FLARE_CSV.encode()),
    "Gs_xr_5m.txt": ":Data_list: Gs_xr_5m.txt\n# YR MO DA HHMM Day Day Short Long\n2012 01 01 0000\n",
    "dayevt.txt": ":Product: 0101dayevt.txt\n#Begin Max End Rgn Loc Xray\n0100 0101 0102\n",
}


@pytest.mark.parametrize("format_name", CONTENT_BY_FORMAT_NAME)
def test_error_names_the_format(format_name):
    with pytest.raises(UnsupportedFormatError, match=format_name):
        parse_batch(CONTENT_BY_FORMAT_NAME[format_name])


def test_archive_member_in_an_unsupported_format_is_named():
    with pytest.raises(UnsupportedFormatError, match="netCDF-3"):
        parse_batch(build_zip({"flux.nc": CONTENT_BY_FORMAT_NAME["netCDF-3"]}))
