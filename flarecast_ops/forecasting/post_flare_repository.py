"""SQL for the record of which major flares have had a forecast."""

from collections.abc import Collection
from typing import NamedTuple

from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql


class CountedFlare(NamedTuple):
    """An event as its latest post-flare forecast counted it."""

    peak_flux: float
    noaa_ar: int | None


def load_counted_flares(session: Session, event_ids: Collection[int]) -> dict[int, CountedFlare]:
    cursor = execute_sql(
        session,
        "SELECT event_id, peak_flux, noaa_ar FROM counted_flare WHERE event_id = ANY(%(event_ids)s)",
        event_ids=list(event_ids),
    )
    return {event_id: CountedFlare(peak_flux, noaa_ar) for event_id, peak_flux, noaa_ar in cursor}


def save_counted_flare(session: Session, event_id: int, flare: CountedFlare) -> None:
    execute_sql(
        session,
        "INSERT INTO counted_flare VALUES (%(event_id)s, %(peak_flux)s, %(noaa_ar)s) ON CONFLICT "
        "(event_id) DO UPDATE SET peak_flux = excluded.peak_flux, noaa_ar = excluded.noaa_ar",
        event_id=event_id,
        **flare._asdict(),
    )
