"""Builders of flare catalogs and cross-check data for May 2024. Day indices start at 0."""

from dataclasses import replace

from flarecast_ops.core.batch import Batch, Catalog, CatalogMetadata, CatalogType
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.demo.simulation import simulate_flux
from tests.support.helpers import NOW, make_flare_batch, make_summary_batch, query_rows

MAY_START = to_utc("2024-05-01")
#: The `coverage_override` that `--covers none` gives.
NO_COVERAGE = (MAY_START, MAY_START)
#: An M flare on day 1 that `make_reports` does not include.
M_FLARE = (MAY_START + DAY + 4 * HOUR, "M2.0", None)
#: (peak hour, goes_class, noaa_ar)
_DAILY_FLARES = ((1, "C2.0", 1), (7, "B9.0", 2), (13, "C4.0", 1), (19, "C1.0", 2))


def make_reports(*day_indices):
    """Build four (peak_time, goes_class, noaa_ar) reports for each day."""
    return [
        (MAY_START + day_index * DAY + hour * HOUR, goes_class, noaa_ar)
        for day_index in day_indices
        for hour, goes_class, noaa_ar in _DAILY_FLARES
    ]


def make_catalog(*reports, catalog_type=CatalogType.TABLE, catalog=Catalog.LIST, **metadata_fields):
    """Build a batch whose coverage is inferred from `reports`."""
    metadata = CatalogMetadata(catalog, catalog_type, read_at=NOW, **metadata_fields)
    return replace(make_flare_batch(*reports, catalog=catalog), catalog_metadata=metadata)


def make_daily_report(*reports):
    """Build SWPC's authoritative report for day 1."""
    window = MAY_START + DAY, MAY_START + 2 * DAY
    return make_catalog(*reports, catalog_type=CatalogType.DAY, catalog=Catalog.SWPC, window=window)


def make_summaries(day_indices, area, origin="srs"):
    return [
        make_summary_batch(MAY_START + index * DAY, (1, 0, area), origin=origin)
        for index in day_indices
    ]


def make_flux_batch(reports, first_day_index, day_count):
    """Build the X-ray flux in which exactly the flares of `reports` occur."""
    start = MAY_START + first_day_index * DAY
    flux = simulate_flux(make_flare_batch(*reports), start, start + day_count * DAY)
    return Batch("test", xray=flux)


def query_covered_days(database, noaa_ar="NULL", min_flux=0):
    """Return the indices, up to 19, of the days whose 24 h outcome is known from `min_flux` up."""
    query = (
        "SELECT day FROM generate_series(0, 19) day, "
        f"window_peak({noaa_ar}, '{MAY_START}'::timestamptz + day * interval '1 day', 24, {min_flux}) w "
        "WHERE w.peak_flux IS NOT NULL"
    )
    return [day_index for (day_index,) in query_rows(database, query)]
