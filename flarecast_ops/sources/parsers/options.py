"""The values of the `import` options that resolve an ambiguity in a file."""

from enum import StrEnum


class DateOrder(StrEnum):
    """The order of day, month and year in a date such as 03/04/05."""

    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class FluxScale(StrEnum):
    """The scale of X-ray flux from the satellites before GOES-16."""

    TRUE = "true"
    REPORTED = "reported"  # multiplied by SWPC's scaling factors
