"""Shared test helpers: running the CLI, querying the database and building batches."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from flarecast_ops.core.batch import (
    Batch,
    Catalog,
    CatalogMetadata,
    CatalogType,
    CoverageClaim,
    CoverageKind,
)
from flarecast_ops.core.time import DAY, MINUTE, TIME_DTYPE, to_utc
from flarecast_ops.db import bulk
from flarecast_ops.db.query import execute_sql
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.ingestion.writer import open_observation_writer
from tests.support.cli_process import run_cli_process

REPOSITORY_ROOT = Path(__file__).parents[2]
REAL_DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data"
long_test = pytest.mark.skipif(not os.environ.get("LONG_TESTS"), reason="requires LONG_TESTS=1")
needs_real_data = pytest.mark.skipif(
    not REAL_DATA_DIRECTORY.exists(), reason=f"{REAL_DATA_DIRECTORY} does not exist"
)
NOW = to_utc("2026-12-01 12:00")
CLI_COMMAND = [sys.executable, "-m", "flarecast_ops"]


def run_cli(*arguments, expected_exit_code=0):
    """Run the CLI in a subprocess, and assert its exit code and the absence of a traceback."""
    result = run_cli_process([*map(str, arguments)])
    assert result.returncode == expected_exit_code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def query_rows(database, query):
    with database.read_transaction() as session:
        return execute_sql(session, query).fetchall()


def query_scalar(database, query):
    return query_rows(database, query)[0][0]


def query_frame(database, query):
    with database.read_transaction() as session:
        return bulk.query_frame(session, query)


def run_sql(database, statement):
    with database.write_transaction() as session:
        execute_sql(session, statement)


def store_batches(database, *batches):
    """Store `batches` as trusted, so that any flare can be withdrawn. Return the change counts."""
    with open_observation_writer(database) as writer:
        writer.write_batches(batches, trusted=True)
    return +writer.change_counts  # unary plus drops the zero counts


def make_flare_batch(
    *reports, coverage=None, catalog=Catalog.LIST, kind=CoverageKind.FLARES, is_authoritative=False
):
    """Build a batch of flares that start 10 minutes before their peak and end 10 minutes after it.

    Args:
        reports: Tuples of (peak_time, goes_class, noaa_ar), with an optional fourth item, the
            satellite. It defaults to "G16".
        coverage: The (start, end) that the batch claims.
        catalog: The catalog of all reports.
        kind: The kind of the claim.
        is_authoritative: Build a daily report for `coverage`, which withdraws the flares it omits.
    """
    rows = [(*report, "G16")[:4] for report in reports]
    flares = pd.DataFrame(rows, columns=["peak_time", "goes_class", "noaa_ar", "satellite"])
    peak_times = pd.Series([to_utc(time) for time in flares["peak_time"]], dtype=TIME_DTYPE)
    flares = flares.astype({"noaa_ar": "Int64", "goes_class": "str", "satellite": "str"}).assign(
        catalogue=str(catalog),
        start_time=peak_times - 10 * MINUTE,
        peak_time=peak_times,
        end_time=peak_times + 10 * MINUTE,
        latitude=float("nan"),
        longitude=float("nan"),
        preferred=False,
    )
    interval = coverage and (to_utc(coverage[0]), to_utc(coverage[1]))
    if is_authoritative:
        metadata = CatalogMetadata(catalog, CatalogType.DAY, read_at=interval[1], window=interval)
        return Batch("test", flares=flares, catalog_metadata=metadata)
    claims = [CoverageClaim(catalog, kind, *interval)] if interval else []
    return Batch("test", flares=flares, claims=claims)


def make_summary_batch(day, *regions, origin="srs"):
    """Build the region summary of `day` from (noaa_ar, longitude, area) tuples."""
    region_days = pd.DataFrame(regions, columns=["noaa_ar", "longitude", "area"]).assign(
        date=to_utc(day), latitude=10.0, spot_class="Dai", mag_class="Beta", number_spots=8.0
    )
    summaries = pd.DataFrame({"date": [to_utc(day)], "origin": origin})
    return Batch("test", regions=region_days, summaries=summaries)


def simulate_recent_observations(now, days=40, **simulation_options):
    """Simulate high solar activity from `days` before `now` until three days after it."""
    start, end = now.floor("D") - days * DAY, now + 3 * DAY
    return simulate_sun(start, end, regions_per_day=2, seed=1, **simulation_options)


def truncate_observations(batch, as_of):
    """Return a copy of `batch` with only the observations that were available at `as_of`."""
    return replace(
        batch,
        flares=batch.flares[batch.flares["peak_time"] < as_of],
        regions=batch.regions[batch.regions["date"] <= as_of],
        summaries=batch.summaries[batch.summaries["date"] <= as_of],
        sharp=batch.sharp[batch.sharp["observed_at"] < as_of],
        background=batch.background[batch.background["date"] + DAY <= as_of],
        claims=[replace(claim, end=as_of) for claim in batch.claims],
    )


def write_import_files(batch, output_directory):
    """Write `batch` as CSV files for the `import` command, and return `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    flare_columns = ["start_time", "peak_time", "end_time", "goes_class", "noaa_ar", "satellite"]
    batch.flares[flare_columns].to_csv(output_directory / "simulated_flares.csv", index=False)
    batch.regions.to_csv(output_directory / "simulated_regions.csv", index=False)
    for year, records in batch.sharp.groupby(batch.sharp["observed_at"].dt.year):
        path = output_directory / f"simulated_sharp_{year}.csv"
        records.to_csv(path, index=False, float_format="%.7g")
    return output_directory


_DIGEST_QUERIES = {
    **{
        table: f"SELECT * FROM {table}"
        for table in (
            "flare_report",
            "flare",
            "summary",
            "region_day",
            "sharp",
            "region_history",
            "coverage",
            "xray_flux",
            "xray_background",
        )
    },
    "model": "SELECT digest, origin, status, data_until FROM model",
    "issue": "SELECT mode, schedule, moment, notices FROM issue",
    "issue_input": (
        "SELECT moment, noaa_ar, inputs, features, drivers FROM issue_input "
        "JOIN issue ON id = issue_id"
    ),
    "forecast": "SELECT forecaster, mode, schedule, noaa_ar, threshold, valid_from, window_hours, "
    "lead_day, probability, warning, observed FROM forecast_outcome",
    "score": "SELECT period, forecaster, mode, scope, threshold, window_hours, cases, events FROM score",
}


def compute_table_digests(database):
    """Return each table's (row count, MD5), excluding generated IDs and wall-clock timestamps."""
    template = "SELECT count(*), md5(string_agg(q::text, '' ORDER BY q::text)) FROM ({}) q"
    return {
        table: query_rows(database, template.format(query))[0]
        for table, query in _DIGEST_QUERIES.items()
    }


def is_unchanged_by_rebuild(database):
    """Return whether the incrementally updated derived tables equal a full rebuild."""
    digests_before = compute_table_digests(database)
    rebuild_derived_tables(database)
    return compute_table_digests(database) == digests_before


def rebuild_derived_tables(database):
    ((min_time, max_time),) = query_rows(
        database,
        "SELECT min(time), max(time) FROM (SELECT onset FROM flare_report "
        "UNION ALL SELECT date FROM summary UNION ALL SELECT observed_at FROM sharp "
        "UNION ALL SELECT observed_at FROM xray_flux UNION ALL SELECT date FROM background_report "
        "UNION ALL SELECT unnest(ARRAY[lower(spans + silences), upper(spans + silences)]) FROM claim"
        ") times (time)",
    )
    with open_observation_writer(database) as writer:
        execute_sql(writer.session, "TRUNCATE flare, region_history, coverage, xray_background")
        if min_time:
            writer.invalidate_interval((to_utc(min_time) - DAY, to_utc(max_time) + DAY))
