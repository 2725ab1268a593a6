"""The documented request parameters of each service, which the mock server enforces."""

import re

from flarecast_ops.core.solar import DEFINITIVE_SERIES, NRT_SERIES

_TAI_TIME = r"\d{4}\.\d\d\.\d\d_\d\d:00:00_TAI"
_ISO_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?"
_NUMBER = r"-?\d+(\.\d+)?"
_COORDINATE_KEYWORDS = "HARPNUM|T_REC"
_SHARP_KEYWORDS = (
    f"{_COORDINATE_KEYWORDS}|QUALITY|NOAA_ARS?|NOAA_NUM|LAT_FWT|LON_FWT|USFLUX|AREA_ACR|R_VALUE|"
    "TOTUSJ[HZ]|ABSNJZH|SAVNCPP|TOTPOT|SHRGT45|MEAN(POT|SHR|GAM|GB[TZH]|JZ[DH]|ALP)"
)
_KEYWORDS_BY_SERIES = {
    NRT_SERIES: _SHARP_KEYWORDS,
    DEFINITIVE_SERIES: _SHARP_KEYWORDS,
    "cgem.lorentz": f"{_COORDINATE_KEYWORDS}|TOTBSQ|TOTF[XYZ]|EPS[XYZ]",
}
#: The pattern of each parameter's value.
_HEK_PARAMETERS = {
    "cosec": "2",
    "cmd": "search",
    "type": "column",
    "event_type": "fl",
    "event_coordsys": "helioprojective",
    "event_starttime": _ISO_TIME,
    "event_endtime": _ISO_TIME,
    "page": r"[1-9]\d*",
    **dict.fromkeys(("x1", "x2", "y1", "y2"), _NUMBER),
}
_HEK_OPTIONAL_PARAMETERS = {"result_limit": r"\d+", "return": r"[\w,]+"}
_HEK_FILTER_PARAMETERS = {"param": r"\w+", "op": "=|!=|[<>]=?|like", "value": ".+"}
_ARCHIVE_PATH = (
    r"/archive/(?:solar_event_reports(?=.*events\.)|solar_region_summaries(?=.*SRS\.)|"
    r"daypre(?=.*daypre\.))/(\d{4})/(\d\d)/\1\2\d\d\w+\.txt"
)


def find_request_error(path, query):
    """Return why the real service would not accept the request, or None if it is valid."""
    if path == "/jsoc/jsoc_info":
        series = query.get("ds", "").partition("[")[0]
        if series not in _KEYWORDS_BY_SERIES:
            return f"unknown series {series!r}"
        keyword = f"({_KEYWORDS_BY_SERIES[series]})"
        required = {
            "op": "rs_list",
            "ds": rf"[\w.]+\[\]\[{_TAI_TIME}-{_TAI_TIME}@1h\]",
            "key": f"{keyword}(,{keyword})*",
        }
        return _find_parameter_error(query, required, {"n": r"-?\d+", "R": "1"})
    if path == "/hek/her":
        filters = {
            f"{prefix}{index}": pattern
            for index in range(sum(name.startswith("param") for name in query))
            for prefix, pattern in _HEK_FILTER_PARAMETERS.items()
        }
        return _find_parameter_error(query, _HEK_PARAMETERS | filters, _HEK_OPTIONAL_PARAMETERS)
    if path.startswith("/archive/") and not re.fullmatch(_ARCHIVE_PATH, path):
        return f"the archive has no path like {path}"
    if path.startswith(("/archive/", "/swpc/")):  # static files
        return _find_parameter_error(query, {}, {})
    return None


def _find_parameter_error(query, required, optional):
    if missing_names := required.keys() - query.keys():
        return f"missing parameters {sorted(missing_names)}"
    for name, value in query.items():
        pattern = (required | optional).get(name)
        if pattern is None or not re.fullmatch(pattern, value):
            return f"invalid parameter {name}={value}"
    return None
