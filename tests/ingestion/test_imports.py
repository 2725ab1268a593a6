"""Importing files and undoing imports."""

import random

import pytest

from flarecast_ops.core.time import to_utc
from flarecast_ops.db.query import execute_sql
from flarecast_ops.errors import UsageError
from flarecast_ops.ingestion.imports import import_files, undo_imports
from flarecast_ops.sources.parsers.tables import ImportOptions
from tests.support.files import (
    CSV_BY_KIND,
    EVENT_LINES,
    REGION_LINES,
    SOLAR_DATA,
    build_tar,
    parse_batch,
)
from tests.support.helpers import (
    NOW,
    compute_table_digests,
    is_unchanged_by_rebuild,
    query_rows,
    query_scalar,
    store_batches,
)
from tests.support.pages import publish_bulletin
from tests.support.upstream import make_daypre_text, make_events_text, make_srs_text

FLARES = CSV_BY_KIND["flares"]
EVENTS = make_events_text("2024-05-13", [line.replace("2650", "3664") for line in EVENT_LINES])
SUMMARY = make_srs_text("2024-05-13", REGION_LINES)
DAYPRE = make_daypre_text("2024-05-13", ["  3664  70  45  5  1"])

#: Files that overwrite each other in every way: whole rows, some columns, priority and omission.
OVERLAPPING_FILES = {
    "flares": FLARES,
    "flares revised": FLARES.replace("M1.2,13664", "M1.3,")
    + "2024-05-15 01:00,,,C1.0,13670,\nx,,,M1,,\n",
    "events": EVENTS,
    "events with omission": EVENTS.replace(EVENT_LINES[1] + "\n", ""),
    "regions": CSV_BY_KIND["regions"].replace("1170", "900"),
    "summary": SUMMARY,
    "summary with omission": make_srs_text("2024-05-13", REGION_LINES[1:]),
    "sharp": CSV_BY_KIND["sharp"],
    "lorentz": "HARPNUM,T_REC,TOTFZ\n7,2024.05.13_00:00:00_TAI,5\n7,2024.05.13_02:00:00_TAI,6\n",
    "patches": "HARPNUM NOAA_ARS\n7 13670\n",
    "flux": CSV_BY_KIND["xray"],
    "flux revised": CSV_BY_KIND["xray"].replace("2.5e-06", "9e-06"),
    "background": SOLAR_DATA.replace("2012 03", "2024 05"),
    "forecasts": CSV_BY_KIND["peers"],
    "daypre": DAYPRE,
}


@pytest.fixture
def import_content(tmp_path):
    """Return a function that imports text or bytes as a file, and returns the import's ID."""

    def write_and_import(database, content, name="file", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        result = import_files(database, [tmp_path / name], ImportOptions(NOW, **options))
        assert result.errors == []
        return result.files[0].import_id

    return write_and_import


def capture_snapshot(database):
    """Return a comparable snapshot of every table that an import can change."""
    rows_by_table = {
        table: sorted(query_rows(database, f"SELECT t::text FROM {table} t"))
        for table in ("claim", "patch", "bad_row", "background_report")
    }
    series_count = query_scalar(database, "SELECT count(*) FROM track")
    return compute_table_digests(database) | rows_by_table | {"track": series_count}


@pytest.mark.parametrize("seed", range(2))
def test_undo_in_any_order_equals_importing_only_remaining_files(
    new_database, import_content, seed
):
    rng = random.Random(seed)
    names = rng.sample(sorted(OVERLAPPING_FILES), k=len(OVERLAPPING_FILES))
    database, expected_database = new_database(), new_database()
    empty_snapshot = capture_snapshot(database)
    import_ids = {
        name: import_content(database, OVERLAPPING_FILES[name], name, peer="swpc") for name in names
    }
    for name in rng.sample(names, k=6):
        undo_imports(database, [import_ids.pop(name)], NOW)
    for name in import_ids:
        import_content(expected_database, OVERLAPPING_FILES[name], name, peer="swpc")
    assert capture_snapshot(database) == capture_snapshot(expected_database)
    undo_imports(database, import_ids.values(), NOW)
    assert capture_snapshot(database) == empty_snapshot


def test_undo_preserves_rows_later_written_by_feed(new_database, import_content):
    database, expected_database = new_database(), new_database()
    sharp, xray = CSV_BY_KIND["sharp"], CSV_BY_KIND["xray"]
    extended_sharp = sharp + "9,2024.05.13_00:30:00_TAI,13664,0,1e+21,3\n"
    import_ids = [
        import_content(database, text) for text in (EVENTS, SUMMARY, DAYPRE, extended_sharp, xray)
    ]
    for target_database in (database, expected_database):
        store_batches(target_database, *map(parse_batch, (EVENTS, SUMMARY, DAYPRE, sharp, xray)))
    undo_imports(database, import_ids, NOW)
    assert capture_snapshot(database) == capture_snapshot(expected_database)
    assert query_scalar(database, "SELECT count(*) FROM feed_write") == 0


def test_reapplied_import_does_not_overwrite_feed_revision(database, import_content):
    first_id = import_content(database, CSV_BY_KIND["regions"])
    import_content(database, SUMMARY)
    revised_summary = make_srs_text("2024-05-13", [REGION_LINES[0].replace("1170", "1200")])
    store_batches(database, parse_batch(revised_summary))
    undo_imports(database, [first_id], NOW)
    assert query_rows(database, "SELECT noaa_ar, area FROM region_day") == [(13664, 1200)]
    assert is_unchanged_by_rebuild(database)


def test_undo_restores_overwritten_feed_rows(database, import_content):
    forecast = parse_batch('[{"date": "2024-05-12", "m_class_1_day": 40}]')
    store_batches(database, parse_batch(EVENTS), parse_batch(SUMMARY), forecast)
    expected_snapshot = capture_snapshot(database)
    import_ids = [
        import_content(database, OVERLAPPING_FILES["events with omission"]),
        import_content(database, OVERLAPPING_FILES["summary with omission"]),
        import_content(database, "valid_date,p_m\n2024-05-13,0.99\n", peer="swpc"),
    ]
    store_batches(database, forecast)  # insert-only, so the imported value remains
    assert capture_snapshot(database) != expected_snapshot
    undo_imports(database, import_ids, NOW)
    assert capture_snapshot(database) == expected_snapshot


def test_duplicate_import_changes_nothing(database, import_content):
    first_id = import_content(database, FLARES)
    expected_snapshot = capture_snapshot(database)
    assert import_content(database, FLARES) == first_id
    assert capture_snapshot(database) == expected_snapshot


def test_import_with_different_options_replaces_previous_import(database, import_content):
    import_content(database, FLARES)
    empty_interval = (to_utc("1970-01-01"), to_utc("1970-01-01"))
    second_id = import_content(database, FLARES, covers=empty_interval)
    assert query_rows(database, "SELECT id FROM imported_file") == [(second_id,)]
    assert query_scalar(database, "SELECT count(*) FROM coverage") == 0
    assert query_scalar(database, "SELECT count(*) FROM flare") == 2


def test_undo_rejects_unknown_import_id(database):
    with pytest.raises(UsageError, match="42"):
        undo_imports(database, [42], NOW)


def test_content_is_saved_only_if_import_overlaps_earlier_import(database, import_content):
    for text in (FLARES, FLARES.replace("2024", "2023"), CSV_BY_KIND["regions"]):
        import_content(database, text)
    overlapping_id = import_content(database, EVENTS)
    rows = query_rows(database, "SELECT id FROM imported_file WHERE content IS NOT NULL")
    assert rows == [(overlapping_id,)]


def test_summary_with_rejected_row_removes_no_region(database, import_content):
    import_content(database, SUMMARY)
    import_content(database, SUMMARY.replace("3664", "36?4"))
    assert query_rows(database, "SELECT noaa_ar FROM region_day ORDER BY 1") == [(13664,), (13670,)]


def test_covers_option_excludes_days_missing_from_archive(database, import_content):
    members = {day: make_events_text(day, EVENT_LINES) for day in ("2017-09-10", "2017-09-12")}
    import_content(
        database, build_tar(members), covers=(to_utc("2017-01-01"), to_utc("2018-01-01"))
    )
    query = "SELECT sum(upper(s) - lower(s)) FROM coverage, unnest(spans) s"
    assert query_scalar(database, query).days == len(members)


def test_detector_catalog_adds_no_flare_within_regional_coverage(database, import_content):
    import_content(database, FLARES)
    detections = ["00:50,01:05,01:40,M1.2", "00:50,01:16,01:40,M1.2", "09:00,09:05,09:10,B8.0"]
    lines = ["date,start,peak,end,class", *(f"2024-05-13,{detection}" for detection in detections)]
    import_content(database, "\n".join(lines) + "\n")
    rows = query_rows(database, "SELECT goes_class FROM flare ORDER BY onset")
    assert rows == [("M1.2",), ("C3.4",)]


def test_scoreboard_export_round_trips_as_peer_forecast(replayed, import_content):
    page_path = publish_bulletin(replayed, to_utc("2022-03-10"))
    import_content(replayed, page_path.with_suffix(".ccmc.json").read_text(), peer="copy")
    query = (
        "SELECT noaa_ar, threshold, window_hours, probability, observed FROM forecast_outcome WHERE "
        "valid_from = '2022-03-10' AND lead_day = 1 AND threshold <> 'M5' AND forecaster = '{}'"
    )
    expected_cases = set(query_rows(replayed, query.format("flarecast")))
    assert len(expected_cases) > 9
    assert set(query_rows(replayed, query.format("copy"))) == expected_cases


OPERATIONAL_FLUX = "time,satellite,flux\n13/05/12 01:00,15,7e-6\n"


def test_import_with_another_flux_scale_replaces_the_first(database, import_content):
    for scale in ("true", "reported"):
        import_content(database, OPERATIONAL_FLUX, date_orders=("dmy",), flux_scale=scale)
    assert query_scalar(database, "SELECT array_agg(flux) FROM xray_flux") == [1e-5]


@pytest.mark.parametrize("is_from_release_0_2", [False, True])
def test_undo_reapplies_a_file_with_its_scale_and_date_order(
    database, import_content, is_from_release_0_2
):
    options = {"date_orders": ("dmy",), "flux_scale": "true"}
    first_id = import_content(database, OPERATIONAL_FLUX.replace("7e", "5e"), **options)
    import_content(database, OPERATIONAL_FLUX, **options)
    if is_from_release_0_2:
        with database.transaction() as session:
            statement = "UPDATE imported_file SET options = options - 'date_orders' - 'flux_scale'"
            execute_sql(session, statement)
    assert undo_imports(database, [first_id], NOW).errors == []
    rows = query_rows(database, "SELECT observed_at, flux FROM xray_flux")
    assert rows == [(to_utc("2012-05-13 01:00"), 7e-6)]
