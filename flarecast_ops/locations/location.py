"""A named location, and the validation of its fields."""

from dataclasses import dataclass
from typing import Final

from flarecast_ops.errors import UsageError

#: The lower limit of the HF band, which applies to a location that has no frequency of its own.
DEFAULT_FREQUENCY_MHZ: Final = 3.0
_MIN_FREQUENCY_MHZ, _MAX_FREQUENCY_MHZ = 1, 50
_MAX_NAME_LENGTH = 40


@dataclass(frozen=True)
class Location:
    name: str
    #: Degrees, north positive.
    latitude: float
    #: Degrees, east positive.
    longitude: float
    #: The lowest frequency in use there.
    frequency_mhz: float | None = None

    @property
    def lowest_frequency_mhz(self) -> float:
        return self.frequency_mhz or DEFAULT_FREQUENCY_MHZ


def create_location(
    name: str, latitude: float, longitude: float, frequency_mhz: float | None = None
) -> Location:
    """Validate user input. A `longitude` from 180 to 360 is converted to a negative one.

    Raises:
        UsageError: A value is out of range or NaN, or `name` is not one short printable line.
    """
    name = name.strip()
    if not (0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()) or "=?" in name:
        # "=?" starts an RFC 2047 encoded word, and names appear in subjects.
        raise UsageError(
            f"A location's name must be 1 to {_MAX_NAME_LENGTH} printable characters, without '=?'."
        )
    if not -90 <= latitude <= 90:
        raise UsageError(f"latitude={latitude:g} must be from -90 to 90 degrees, north positive.")
    if not -180 <= longitude <= 360:
        raise UsageError(
            f"longitude={longitude:g} must be from -180 to 360 degrees, east positive."
        )
    if frequency_mhz is not None and not _MIN_FREQUENCY_MHZ <= frequency_mhz <= _MAX_FREQUENCY_MHZ:
        raise UsageError(
            f"frequency={frequency_mhz:g} must be from {_MIN_FREQUENCY_MHZ} to "
            f"{_MAX_FREQUENCY_MHZ} MHz. For 8891 kHz, use 8.891."
        )
    return Location(
        name, latitude, longitude - 360 if longitude > 180 else longitude, frequency_mhz
    )
