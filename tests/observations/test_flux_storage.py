"""Stored flare events under late data and revisions, and undoing imports of flux."""

import numpy as np
import pytest

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.time import DAY, MINUTE, to_utc
from flarecast_ops.ingestion.imports import import_files, undo_imports
from flarecast_ops.observations.flare_events import EndReason
from flarecast_ops.observations.flux_repository import find_flare_event, load_xray_channels
from flarecast_ops.site.current_conditions import load_current_conditions
from flarecast_ops.sources.parsers.tables import ImportOptions
from tests.support.flux import (
    make_flare_curve,
    make_flux_curve,
    make_readings,
    store_flux,
    store_flux_frame,
)
from tests.support.helpers import NOW, make_flare_batch, query_rows, query_scalar, store_batches

START = to_utc("2024-05-10")
X2_FLARE = make_flare_curve(START, 2e-4)


def load_event(database, event_id):
    with database.read_transaction() as session:
        return find_flare_event(session, event_id)


def import_parquet(database, path, readings):
    table = readings[["observed_at", "flux"]].set_axis(["time", "xrsb_flux_observed"], axis=1)
    table.assign(xrsa_flux_observed=readings["flux"] / 10).to_parquet(path, index=False)
    result = import_files(database, [path], ImportOptions(NOW))
    assert result.errors == []
    return result.files[0].import_id


def test_event_keeps_id_from_first_minute_to_end(database):
    ids = [
        [event.id for event in store_flux_frame(database, X2_FLARE[:stop])]
        for stop in (33, 41, 150)
    ]
    assert ids == [[202405100030]] * 3


def test_late_minutes_move_event_but_keep_id(database):
    (before,) = store_flux_frame(database, X2_FLARE.drop(range(25, 43)))
    (after,) = store_flux_frame(database, X2_FLARE.assign(satellite="G19"))
    assert before.has_gap
    assert (after.id, after.peak_flux, after.has_gap) == (before.id, 2e-4, False)


def test_revised_minutes_are_stored_and_detected(database):
    assert store_flux(database, START, [1e-6] * 151) == []
    (event,) = store_flux_frame(database, make_flare_curve(START, 5e-4))
    assert event.peak_flux == 5e-4
    assert query_scalar(database, "SELECT max(flux) FROM xray_flux") == 5e-4


def test_false_event_is_retracted_but_not_deleted(database):
    glitch = [4e-6] * 40 + [2e-4, 2.1e-4]
    (event,) = store_flux(database, START, glitch)
    assert store_flux(database, START, [*glitch, 4e-6]) == []
    retracted = load_event(database, event.id)
    assert (retracted.retracted, retracted.merged_into) == (True, None)
    assert query_rows(database, "TABLE flare_event") == []


def test_event_that_late_data_joins_to_another_is_merged(database):
    knots = [(0, 1e-6), (10, 6e-5), (30, 6.4e-5)]
    first, second = store_flux_frame(
        database, make_flux_curve(START, *sorted([*knots, (20, 3.5e-5)]))
    )
    (event,) = store_flux_frame(database, make_flux_curve(START, *knots))
    assert event.id == second.id
    assert load_event(database, first.id).merged_into == second.id


def test_open_event_ends_when_flux_resumes_days_later(database):
    (event,) = store_flux_frame(database, X2_FLARE[:41])
    store_flux(database, START + 5 * DAY, [1e-6] * 10)
    assert load_event(database, event.id).end_reason is EndReason.DATA_GAP


def test_spike_is_stored_as_invalid_and_affects_no_page_or_coverage(database):
    store_batches(database, make_flare_batch((START, "C2.0", 13664), coverage=(START, START + DAY)))
    coverage = query_rows(database, "TABLE coverage")
    spiked = make_readings(START + 300 * MINUTE, np.r_[[1e-6] * 60, 3e-4, [1e-6] * 60])
    store_batches(database, Batch("flux", xray=spiked))
    assert query_rows(database, "SELECT flux FROM xray_reading WHERE NOT valid") == [(3e-4,)]
    assert query_rows(database, "TABLE coverage") == coverage
    with database.read_transaction() as session:
        conditions = load_current_conditions(session, START + 420 * MINUTE, simulated=True)
    assert [flare.goes_class for flare in conditions.flares] == ["C2.0"]


def test_event_takes_region_from_catalog(database):
    (event,) = store_flux_frame(database, X2_FLARE)
    assert (event.listed, event.noaa_ar) == (False, None)
    store_batches(database, make_flare_batch((event.peak_time, "X2.0", 13664)))
    event = load_event(database, event.id)
    assert (event.listed, event.noaa_ar) == (True, 13664)


def test_parquet_import_stores_both_channels_and_satellite(database, tmp_path):
    import_parquet(database, tmp_path / "g16_2024.parquet", X2_FLARE)
    with database.read_transaction() as session:
        peak = load_xray_channels(session, START, START + DAY).iloc[40]
    assert peak["satellite"] == "G16"
    assert peak[["flux", "observed_flux", "short_observed_flux"]].tolist() == pytest.approx(
        [2e-4, 2e-4, 2e-5]
    )


def test_undo_retracts_imported_events_and_reimport_restores_them(database, tmp_path):
    readings = X2_FLARE.drop([5, 6, 100])
    import_id = import_parquet(database, tmp_path / "g16.parquet", readings)
    event_ids = query_rows(database, "SELECT id FROM flare_event")
    undo_imports(database, [import_id], NOW)
    assert query_rows(database, "TABLE xray_reading") == []
    assert query_rows(database, "SELECT id FROM flare_event_history WHERE retracted") == event_ids
    import_parquet(database, tmp_path / "g16.parquet", readings)
    assert query_rows(database, "SELECT id FROM flare_event") == event_ids == [(202405100030,)]


def test_undo_restores_overwritten_readings_and_keeps_those_a_feed_confirmed(database, tmp_path):
    store_flux_frame(database, X2_FLARE[:20].assign(satellite="G16"))
    before = query_rows(database, "SELECT * FROM xray_reading ORDER BY 1")
    import_id = import_parquet(database, tmp_path / "g16.parquet", X2_FLARE)
    store_flux_frame(database, X2_FLARE[140:].assign(satellite="G16"))
    undo_imports(database, [import_id], NOW)
    after = query_rows(database, "SELECT * FROM xray_reading ORDER BY 1")
    assert (after[:20], len(after)) == (before, 20 + 11)
