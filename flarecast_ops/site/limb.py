"""The limb watch: active regions that are just behind a limb, or have just returned.

It is informational. It adds no forecast skill, so no probability depends on it.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta

from flarecast_ops.core.solar import CLASS_FLUX, ROTATION_DEGREES_PER_DAY
from flarecast_ops.core.text import format_count
from flarecast_ops.rendering.formatting import format_day
from flarecast_ops.site.repository import FlareRecord, RegionObservation

#: Includes the whole previous transit of a region that has just returned.
LIMB_LOOKBACK = timedelta(days=38)
_WATCH_DAYS = 3
#: A region last listed east of this longitude decayed on the disk.
_MIN_EXIT_LONGITUDE_DEGREES = 60
#: NOAA numbers a returning region only once it is well inside the east limb.
MAX_RETURN_LONGITUDE_DEGREES = -50
#: Regions drift, and positions near the limb are imprecise.
_LATITUDE_TOLERANCE_DEGREES = 7
_LONGITUDE_TOLERANCE_DEGREES = 15
#: Smaller regions seldom survive the two weeks on the far side.
_MIN_RETURN_AREA_MSH = 100


@dataclass(frozen=True)
class DiskTransit:
    """A region's crossing of the disk, built from its observations that have a position."""

    noaa_ar: int
    first_day: date
    last_day: date
    latitude: float
    first_longitude: float
    last_longitude: float
    largest_area: float

    def extrapolate_longitude(self, day: date) -> float:
        """Return the longitude on `day`, in degrees: 90 is the west limb and 270 the east limb."""
        return self.last_longitude + (day - self.last_day).days * ROTATION_DEGREES_PER_DAY


@dataclass(frozen=True)
class LimbNote:
    noaa_ar: int
    position_text: str
    flare_summary: str
    #: The region's new number, if it has returned.
    returned_as: int | None = None


def build_disk_transits(observations: list[RegionObservation]) -> dict[int, DiskTransit]:
    """Group observations, which must be sorted by date, into one transit per region."""
    by_region = defaultdict(list)
    for observation in observations:
        if observation.latitude is not None and observation.longitude is not None:
            by_region[observation.noaa_ar].append(
                (observation.date, observation.latitude, observation.longitude, observation.area)
            )
    transits = {}
    for noaa_ar, positions in by_region.items():
        days, latitudes, longitudes, areas = zip(*positions, strict=True)
        transits[noaa_ar] = DiskTransit(
            noaa_ar,
            first_day=days[0],
            last_day=days[-1],
            latitude=latitudes[-1],
            first_longitude=longitudes[0],
            last_longitude=longitudes[-1],
            largest_area=max(area or 0 for area in areas),
        )
    return transits


def find_previous_region_number(
    transit: DiskTransit, candidates: dict[int, DiskTransit]
) -> int | None:
    """Return the previous rotation's region whose extrapolated position best matches `transit`."""
    if transit.first_longitude > MAX_RETURN_LONGITUDE_DEGREES:
        return None
    distances = {}
    for candidate in candidates.values():
        longitude_error = abs(
            candidate.extrapolate_longitude(transit.first_day) - 360 - transit.first_longitude
        )
        latitude_error = abs(candidate.latitude - transit.latitude)
        could_return = (
            candidate.last_longitude >= _MIN_EXIT_LONGITUDE_DEGREES
            and candidate.largest_area >= _MIN_RETURN_AREA_MSH
        )
        if (
            could_return
            and longitude_error <= _LONGITUDE_TOLERANCE_DEGREES
            and latitude_error <= _LATITUDE_TOLERANCE_DEGREES
        ):
            distances[candidate.noaa_ar] = (
                longitude_error / _LONGITUDE_TOLERANCE_DEGREES
                + latitude_error / _LATITUDE_TOLERANCE_DEGREES
            )
    return min(distances, key=distances.__getitem__, default=None)


def build_limb_notes(
    day: date,
    listed_regions: set[int],
    observations: list[RegionObservation],
    flares: list[FlareRecord],
) -> list[LimbNote]:
    """Build a note for each unlisted region near a limb that produced a ≥M flare.

    Args:
        listed_regions: The regions on the disk on `day`, which get no note.
        observations: The LIMB_LOOKBACK before `day`, sorted by date.
        flares: The same interval, sorted by descending peak flux. The notes follow this order.
    """
    transits = build_disk_transits(observations)
    returns_by_previous_number = {
        find_previous_region_number(transit, transits): transit for transit in transits.values()
    }
    m_flares_by_region = defaultdict(list)
    for flare in flares:
        if flare.noaa_ar in transits and flare.peak_flux >= CLASS_FLUX["M"]:
            m_flares_by_region[flare.noaa_ar].append(flare)
    notes = []
    for noaa_ar, region_flares in m_flares_by_region.items():
        if noaa_ar is None or noaa_ar in listed_regions:
            continue
        if return_transit := returns_by_previous_number.get(noaa_ar):
            if (day - return_transit.first_day).days < _WATCH_DAYS:
                position_text = f"is probably back, as {return_transit.noaa_ar}"
                notes.append(
                    LimbNote(
                        noaa_ar,
                        position_text,
                        _summarize_flares(region_flares),
                        return_transit.noaa_ar,
                    )
                )
        elif hidden_position := _describe_hidden_position(transits[noaa_ar], day):
            notes.append(LimbNote(noaa_ar, hidden_position, _summarize_flares(region_flares)))
    return notes


def _describe_hidden_position(transit: DiskTransit, day: date) -> str | None:
    longitude, watch_degrees = (
        transit.extrapolate_longitude(day),
        _WATCH_DAYS * ROTATION_DEGREES_PER_DAY,
    )
    if transit.last_longitude < _MIN_EXIT_LONGITUDE_DEGREES or transit.last_day == day:
        return None
    if longitude <= 90:
        return "is at the west limb"
    if longitude <= 90 + watch_degrees:
        return f"is about {longitude - 90:.0f}° behind the west limb"
    latitude = f"{'S' if transit.latitude < 0 else 'N'}{abs(transit.latitude):02.0f}"
    if 270 - watch_degrees <= longitude < 270:
        due_date = format_day(
            day + timedelta(days=int((270 - longitude) / ROTATION_DEGREES_PER_DAY)), "%B"
        )
        return f"is due at the east limb on {due_date}, near {latitude}, if it has lasted"
    if 270 <= longitude < 270 + 2 * ROTATION_DEGREES_PER_DAY:
        return f"would now be at the east limb, near {latitude}, and has no new number yet"
    return None


def _summarize_flares(flares: list[FlareRecord]) -> str:
    largest = flares[0]
    x_flare_count = sum(flare.peak_flux >= CLASS_FLUX["X"] for flare in flares)
    counts = {"X flare": x_flare_count, "M flare": len(flares) - x_flare_count}
    counts_text = " and ".join(format_count(count, kind) for kind, count in counts.items() if count)
    date_text = format_day(largest.time, "%B")
    if len(flares) == 1:
        return f"an {largest.goes_class} on {date_text}"
    return f"{counts_text}, the largest {largest.goes_class} on {date_text}"
