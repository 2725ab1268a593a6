"""Constants of solar physics, the GOES instruments and NOAA's products."""

from datetime import timedelta
from typing import Final

from flarecast_ops.core.time import to_utc

#: The thresholds that any model or peer may forecast. `products.THRESHOLD_FLUX` adds M5.
COMMON_THRESHOLDS: Final = ("C", "M", "X")

#: The minimum peak 1–8 Å flux of each GOES class, in W/m².
CLASS_FLUX: Final = {"A": 1e-8, "B": 1e-7, "C": 1e-6, "M": 1e-5, "X": 1e-4}
#: The minimum flux of NOAA's radio blackout levels R1 to R5: M1, M5, X1, X10 and X20.
BLACKOUT_FLUX: Final = {1: 1e-5, 2: 5e-5, 3: 1e-4, 4: 1e-3, 5: 2e-3}

#: Before `TRUE_SCALE_START`, NOAA reported the true flux multiplied by this factor.
REPORTED_SCALE_FACTOR: Final = 0.7
TRUE_SCALE_START: Final = to_utc("2019-12-01")

#: The synodic Carrington rate: a region's westward motion as seen from Earth.
ROTATION_DEGREES_PER_DAY: Final = 13.2

#: SWPC issues a day's region summary this long after 00:00 UTC.
SUMMARY_DELAY: Final = timedelta(minutes=30)
#: SWPC issues a day's forecast this long before 00:00 UTC.
SWPC_ISSUE_LEAD_TIME: Final = timedelta(hours=2)

DEFINITIVE_SERIES: Final = "hmi.sharp_cea_720s"
NRT_SERIES: Final = "hmi.sharp_cea_720s_nrt"

#: The near-real-time series has a patch for nearly every region within both limits. The area is
#: in millionths of the hemisphere, and the longitude in degrees from the central meridian.
MIN_PATCH_REGION_AREA: Final = 30
MAX_PATCH_LONGITUDE: Final = 65
#: A patch further than this from the central meridian, in degrees, is too foreshortened to use.
MAX_SHARP_LONGITUDE: Final = 70

SHARP_KEYWORDS: Final = (
    "usflux", "area_acr", "r_value", "totusjh", "totusjz", "absnjzh", "savncpp", "totpot",
    "meanpot", "meanshr", "shrgt45", "meangam", "meangbt", "meangbz", "meangbh", "meanjzd",
    "meanjzh", "meanalp",
)  # fmt: skip
#: A SHARP record is usable as a forecast input only if all of these keywords are present.
REQUIRED_KEYWORDS: Final = ("usflux", "totusjh", "absnjzh", "savncpp", "totpot", "r_value")
LORENTZ_KEYWORDS: Final = ("totbsq", "totfx", "totfy", "totfz", "epsx", "epsy", "epsz")
ALL_KEYWORDS: Final = SHARP_KEYWORDS + LORENTZ_KEYWORDS

#: The names of the built-in forecasters in the forecast archive. Other names are peers.
FLARECAST: Final = "flarecast"
BASELINES: Final = ("climatology", "persistence", "mcintosh")
#: The peer name under which SWPC's forecasts are stored.
SWPC: Final = "swpc"


def parse_class_flux(goes_class: str) -> float:
    """Convert a GOES class such as "M1.2" to a flux in W/m²."""
    return CLASS_FLUX[goes_class[0]] * float(goes_class[1:])


def classify_blackout_level(flux: float) -> int:
    """Return the radio blackout level of `flux` (W/m²): 1 to 5 for R1 to R5, or 0 below R1."""
    return sum(flux >= min_flux for min_flux in BLACKOUT_FLUX.values())
