"""Naming the formats that are recognized but have no parser."""

import re

from flarecast_ops.sources.tabular.errors import UnsupportedFormatError

_USE_SCIENCE_FLUX = "for X-ray flux, import NCEI's science-quality netCDF-4 files"
_USE_TABLE = "export the table as CSV"
_EXTRACT = "extract it first"
#: The format's name and the alternative, by the pattern of a file's leading bytes.
_BINARY_FORMATS = {
    rb"CDF[\x01\x02\x05]": ("netCDF-3, as in NOAA's operational GOES archive", _USE_SCIENCE_FLUX),
    rb"\xcd[\xf2\xf3]..(\0\0\xff\xff|\xcc\xcc\0\x01)": ("NASA CDF", _USE_TABLE),
    rb"SR\0[\x04\x06]": ("an IDL save file", _USE_TABLE),
    rb"\xd0\xcf\x11\xe0": ("Excel 97-2003 (.xls)", "save it as .xlsx or CSV"),
    rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis": ("OpenDocument", "save it as .xlsx or CSV"),
    rb"ARROW1": ("Arrow IPC (Feather)", "save it as Parquet"),
    rb"SQLite format 3": ("an SQLite database", _USE_TABLE),
    rb"\x80[\x04\x05]\x95": ("a Python pickle", _USE_TABLE),
    rb"\x93NUMPY": ("a NumPy array", _USE_TABLE),
    rb"%PDF-": ("PDF", _USE_TABLE),
    rb"\xfd7zXZ": ("xz", _EXTRACT),
    rb"7z\xbc\xaf": ("7-Zip", _EXTRACT),
    rb"Rar!\x1a": ("RAR", _EXTRACT),
    rb"\x28\xb5\x2f\xfd": ("Zstandard", _EXTRACT),
    rb"\x1f\x9d": ("Unix compress (.Z)", _EXTRACT),
}
_SWPC_PRODUCT_HEADER = re.compile(r"(?im)^:(?:Product|Data_list): *(\S.{0,79})")
#: The alternative to an SWPC text product, by a pattern in its header.
_SWPC_ALTERNATIVES = {
    r"(?i)_xr_|x-?ray": _USE_SCIENCE_FLUX,
    r"(?i)dayevt|event": "for flares, import SWPC's edited events (events.txt)",
}


def reject_unsupported_binary(data: bytes) -> None:
    """Raise `UnsupportedFormatError` if `data` has the signature of an unsupported format."""
    for signature, (name, alternative) in _BINARY_FORMATS.items():
        if re.match(signature, data, re.DOTALL):
            raise UnsupportedFormatError(f"the format is not supported: {name}; {alternative}")


def reject_unsupported_product(text: str) -> None:
    """Raise `UnsupportedFormatError` if `text`, which no parser accepts, has an SWPC header."""
    if header := _SWPC_PRODUCT_HEADER.search(text):
        name = header[1].strip()
        alternatives = [hint for key, hint in _SWPC_ALTERNATIVES.items() if re.search(key, name)]
        problem = f"the format is not supported: SWPC's text product {name!r}"
        raise UnsupportedFormatError("; ".join([problem, *alternatives[:1]]))
