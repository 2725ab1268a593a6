"""End-to-end tests on the real data, which are skipped if it is absent. No file is copied."""

from dataclasses import replace

import pandas as pd
import pytest

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import ALL_KEYWORDS
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.forecasting.replay import replay_forecasts
from flarecast_ops.paper.samples import SplitDates, load_samples
from flarecast_ops.service.jobs import Service
from flarecast_ops.sources.parsers.files import parse_file
from flarecast_ops.sources.parsers.tables import ImportOptions
from tests.support.helpers import (
    NOW,
    REAL_DATA_DIRECTORY,
    long_test,
    needs_real_data,
    query_frame,
    query_rows,
    query_scalar,
    run_cli,
    store_batches,
)

pytestmark = needs_real_data


def parse_data_file(path):
    return parse_file(REAL_DATA_DIRECTORY / path, ImportOptions(NOW))[0]


def test_archive_import_and_replay_forecast_x9_flare_and_outperform_noaa(new_database, tmp_path):
    database = new_database(flux_scale="reported")
    run_cli("import", REAL_DATA_DIRECTORY / "archive")
    ((rejection_reason,),) = query_rows(database, "SELECT reason FROM bad_row")
    assert "'A0.0'" in rejection_reason
    report_count, duplicate_count = 27_559, 33
    assert query_scalar(database, "SELECT count(*) FROM flare") == report_count - duplicate_count

    run_cli("import", REAL_DATA_DIRECTORY / "peers", "--peer", "swpc")
    run_cli("replay", "--from", "2016-01-01", "--to", "2017-12-31")
    (top_region, top_probability, has_flared), *other_regions = query_rows(
        database,
        "SELECT noaa_ar, probability, observed FROM forecast_outcome WHERE forecaster = 'flarecast' "
        "AND valid_from = '2017-09-06' AND scope = 'region' AND threshold = 'M' "
        "AND window_hours = 24 ORDER BY 2 DESC",
    )
    assert (top_region, has_flared) == (12673, True)
    assert top_probability > 0.6
    assert len(other_regions) == 5
    assert all(probability < 0.06 for _, probability, _ in other_regions)

    run_cli("bulletin", "--date", "2017-09-06", "--out", tmp_path)
    assert "mainly from region 12673" in (tmp_path / "bulletins/2017-09-06.html").read_text()

    ((case_count, skill, noaa_skill),) = query_rows(
        database,
        "SELECT cases, bss, rival_bss FROM head_to_head WHERE rival = 'NOAA' AND threshold = 'C'",
    )
    # Without the flux, five reporting gaps beside sunspots of 100 millionths or more are unknown.
    day_count, unknown_day_count = 731, 16
    assert case_count == day_count - unknown_day_count
    assert noaa_skill == pytest.approx(0.35, abs=0.015)  # Leka et al. 2019.
    assert skill > noaa_skill


@pytest.mark.parametrize(
    ("path", "attribute", "expected_row_count"),
    [
        ("jsoc/all_harps_with_noaa_ars.txt", "patches", 2323),
        ("jsoc/sharp_nrt_all_keywords.csv", "sharp", 106),
        ("saved_lists/goes-xrs-report_2016.txt", "flares", 1194),
        ("saved_lists/hek_export_2017.csv", "flares", 1156),
        ("saved_lists/ncei_flare_report_excerpt.csv", "flares", 4),
        ("saved_lists/swpc_flares_2024.csv", "flares", 3788),
        ("swpc_json/edited_events_excerpt.json", "flares", 5),
        ("swpc_json/solar_probabilities.json", "peers", 29 * 9),
        ("swpc_json/xray-flares-7-day.json", "flares", 78),
        ("swpc_json/xray-flares-latest_in_progress.json", "flares", 1),
        ("swpc_text/20131222daypre.txt", "peers", 6 + 7 * 3),
        ("swpc_text/20170906SRS.txt", "regions", 6),
        ("swpc_text/20260822SRS.txt", "regions", 4),
        ("swpc_text/20110215events.txt", "flares", 8),
        ("swpc_text/20260214events.txt", "flares", 6),
    ],
)
def test_sample_file_is_parsed_without_rejected_rows(path, attribute, expected_row_count):
    batch = parse_data_file(f"samples/{path}")
    assert len(getattr(batch, attribute)) == expected_row_count
    assert batch.rejected_rows == []


@long_test
def test_importing_same_days_in_other_formats_leaves_flares_and_regions_unchanged(database):
    store_batches(
        database, parse_data_file("archive/flares.csv"), parse_data_file("archive/regions.csv")
    )
    flare_query = (
        "SELECT peak_time, goes_class, noaa_ar FROM flare WHERE peak_flux >= 1e-5 ORDER BY 1"
    )
    region_query = "SELECT * FROM region_day WHERE date <= '2024-12-31' ORDER BY 1, 2"
    expected = query_rows(database, flare_query), query_rows(database, region_query)
    paths = [
        *(REAL_DATA_DIRECTORY / "samples/swpc_text").glob("201*"),
        REAL_DATA_DIRECTORY / "samples/saved_lists/hek_export_2017.csv",
    ]
    store_batches(database, *map(parse_data_file, paths))
    assert (query_rows(database, flare_query), query_rows(database, region_query)) == expected


def test_swpc_json_probabilities_match_peer_csv():
    json_forecasts = parse_data_file("samples/swpc_json/solar_regions_2020.json").peers.set_index(
        ["valid_from", "noaa_ar", "threshold"]
    )
    csv_forecasts = parse_file(
        REAL_DATA_DIRECTORY / "peers/swpc_region.csv", ImportOptions(NOW, peer="swpc")
    )[0].peers.set_index(json_forecasts.index.names)
    paired = json_forecasts.join(csv_forecasts.add_suffix("_csv"), how="inner")
    assert len(paired) > 200
    assert (paired["probability"] == paired["probability_csv"]).all()


def test_lorentz_records_provide_all_paper_keywords(database):
    store_batches(
        database,
        parse_data_file("archive/flares.csv"),
        parse_data_file("lorentz/sharp_lorentz_daily.csv.gz"),
    )
    with database.read_transaction() as session:
        assert load_samples(session, SplitDates()).keywords == list(ALL_KEYWORDS)


@long_test
def test_live_forecasts_from_feeds_equal_replay_of_imported_week(
    database, new_database, upstream, settings
):
    batches = [
        parse_data_file(f"nrt_week/{name}")
        for name in ("flares.csv", "regions.csv", "sharp_nrt.csv.gz")
    ]
    upstream.sun = replace(batches[1], flares=batches[0].flares, sharp=batches[2].sharp)
    service = Service(database, settings(), lambda: upstream.now)
    first_day, last_day = to_utc("2026-04-16"), to_utc("2026-04-23")
    upstream.now = first_day + 0.6 * HOUR
    service.run_ingest()
    service.run_catch_up()
    for hour in pd.date_range(first_day, last_day, freq="12h"):
        upstream.now = hour + 0.6 * HOUR
        assert service.run_ingest() == []
        if hour.hour == 0:
            issue_forecast(database, hour, upstream.now)

    replay_database = new_database()
    # One summary is missing that week, and regions of origin `table` are extrapolated differently.
    batches[1].summaries["origin"] = "srs"
    # The mock server synthesizes flux from the flares; reuse that flux and its backgrounds.
    flux = query_frame(database, "SELECT * FROM xray_flux")
    background = query_frame(database, "SELECT * FROM xray_background").assign(true_scale=True)
    store_batches(replay_database, *batches, Batch("test", xray=flux, background=background))
    replay_forecasts(replay_database, first_day, last_day, last_day + 9 * DAY, retrain_yearly=False)
    query = (
        "SELECT valid_from, noaa_ar, threshold, window_hours, probability, inputs FROM "
        "forecast_outcome JOIN (SELECT issue_id, coalesce(noaa_ar, 0) AS n, inputs FROM "
        "issue_input) i USING (issue_id) WHERE n = coalesce(noaa_ar, 0) AND forecaster = "
        "'flarecast' AND schedule = 'daily' ORDER BY 1, 2, 3, 4"
    )
    live_forecasts = query_rows(database, query)
    assert live_forecasts == query_rows(replay_database, query)
    sharp_forecast_count = sum("sharp" in inputs for *_, inputs in live_forecasts)
    assert sharp_forecast_count > 90
