"""Which flare messages are sent, and when. The subscriber's class is M5 unless a test says otherwise."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.flare_alerts import enqueue_flare_alerts
from tests.support.alerts import RECIPIENT, list_types, load_flare_messages
from tests.support.flux import (
    BACKGROUND_FLUX,
    make_flare_curve,
    make_flux_curve,
    store_flux_frame,
)
from tests.support.helpers import NOW, make_flare_batch, query_rows, run_sql, store_batches
from tests.support.mailbox import subscribe_target
from tests.support.nowcasts import build_nowcast, store_nowcasts

MINUTES_PER_DAY = 24 * 60
QUIET_START = ((0, BACKGROUND_FLUX), (30, BACKGROUND_FLUX))
#: Reaches M5 at minute 37, X1 at 39 and X10 at 44. It is below M1 from minute 76.
X12_FLARE = make_flux_curve(
    NOW, *QUIET_START, (37, 5e-5), (39, 1e-4), (44, 1.2e-3), (90, BACKGROUND_FLUX)
)
#: Reaches M5 at minute 38 and X2 at 40. It is half as high at 48, and below M1 from 74.
X2_FLARE = make_flare_curve(NOW)


def test_alert_is_sent_at_each_blackout_level(replay):
    messages = replay.run_checks(X12_FLARE, 36, 37, 38, 39, 40, 44)
    assert [(each.minute, each.type, each.data["blackout_level"]) for each in messages] == [
        (37, "started", 2),
        (39, "escalated", 3),
        (44, "escalated", 4),
    ]


def test_alert_gives_current_flux_and_nowcast(replay, database, monkeypatch):
    monkeypatch.setenv("FLARECAST_SITE_URL", "https://flares.example.org")
    store_nowcasts(database, build_nowcast(NOW + 40 * MINUTE, 2e-4, issued_at=NOW + 40 * MINUTE))
    (alert,) = replay.run_checks(X2_FLARE, 0, 40)
    current_class, median_peak, median_recovery = "X2.0", "X3.0", "13:00"
    for value in (current_class, median_peak, median_recovery):
        assert value in alert.subject
        assert value in alert.text
    assert f"https://flares.example.org/events/{alert.data['event_id']}.html" in alert.text
    assert "swpc.noaa.gov" in alert.text
    assert len(alert.subject + alert.text) < 1000  # the limit of Teams workflows


def test_nowcast_of_earlier_minute_is_not_used(replay, database):
    store_nowcasts(database, build_nowcast(NOW + 36 * MINUTE, 2.4e-5))
    (alert,) = replay.run_checks(X2_FLARE, 0, 40)
    assert alert.data["nowcast"] is None


def test_summary_gives_region_and_current_flux_and_blackout_over_follows(replay, database):
    replay.run_checks(X2_FLARE, 0, 40)
    store_batches(database, make_flare_batch((NOW + 40 * MINUTE, "X2.0", 14566)))
    summary, blackout_over = replay.run_checks(X2_FLARE, 59, 60, 75, 76, 77, 1500)
    assert (summary.type, summary.minute, summary.data["blackout_over"]) == ("ended", 59, False)
    assert "14566" in summary.subject
    assert "M3.7" in summary.subject
    assert (blackout_over.type, blackout_over.minute) == ("blackout_over", 76)
    assert "13:14" in blackout_over.subject


def test_summary_has_position_and_link_of_newly_listed_flare(replay, database, monkeypatch):
    monkeypatch.setenv("FLARECAST_SITE_URL", "https://flares.example.org")
    replay.run_checks(X2_FLARE, 0, 40)
    batch = make_flare_batch((NOW + 40 * MINUTE, "X2.0", 14566))
    batch.flares[["latitude", "longitude"]] = -17.0, 29.0
    store_batches(database, batch)
    (summary,) = replay.run_checks(X2_FLARE, 59)
    assert "S17W29" in summary.text
    assert f"https://flares.example.org/events/{summary.data['event_id']}.html" in summary.text


def test_summary_after_blackout_reports_both_in_one_message(replay):
    messages = replay.run_checks(X2_FLARE, 0, 40, 90, 91)
    assert list_types(messages) == ["started", "ended"]
    assert messages[-1].data["blackout_over"]


def test_blackout_is_not_reported_over_while_flux_is_missing(replay):
    assert list_types(replay.run_checks(X2_FLARE[:56], 0, 40, 55, 300)) == ["started", "ended"]


def test_blackout_end_that_proves_to_be_a_dip_is_corrected_without_second_alert(replay, database):
    subscribe_target(database, RECIPIENT, flares="M1")
    flux = make_flux_curve(NOW, *QUIET_START, (40, 1.8e-5), (80, 1.5e-5), (130, BACKGROUND_FLUX))
    flux.loc[55:66, "flux"] *= [0.93, 0.84, 0.73, 0.63, 0.55, 0.5, 0.5, 0.5, 0.55, 0.66, 0.8, 0.93]
    messages = replay.run_checks(flux, 0, 40, 62, 65, 70, 71, 110)
    assert [(each.minute, each.type, each.data["blackout_over"]) for each in messages] == [
        (40, "started", False),
        (62, "ended", True),
        (70, "escalated", False),
        (110, "blackout_over", True),
    ]


def test_flare_below_m1_has_no_blackout_over(replay, database):
    subscribe_target(database, RECIPIENT, flares="C5")
    assert list_types(replay.run_checks(make_flare_curve(NOW, 8e-6), 0, 40, 70, 100)) == [
        "started",
        "ended",
    ]


def test_alerts_start_at_each_subscribers_class(replay, database):
    subscribe_target(database, "c5@example.org", flares="C5")
    subscribe_target(database, "x1@example.org", flares="X1")
    replay.run_checks(make_flare_curve(NOW, 9.9e-5), 0, 34, 36, 40)
    assert {
        address: [message.minute for message in load_flare_messages(database, address)]
        for address in ("c5@example.org", RECIPIENT, "x1@example.org")
    } == {"c5@example.org": [34, 36, 40], RECIPIENT: [40], "x1@example.org": []}


def test_announcement_is_recorded_once_for_all_classes(replay, database):
    subscribe_target(database, "m1@example.org", flares="M1")
    (alert,) = replay.run_checks(X2_FLARE, 0, 40)
    assert query_rows(database, "SELECT flare_event_id FROM announcement") == [
        (alert.data["event_id"],)
    ]


def test_concurrent_checks_enqueue_one_alert(replay, database, settings):
    replay.run_checks(X2_FLARE, 0)
    store_flux_frame(database, X2_FLARE[:41])
    with ThreadPoolExecutor(4) as executor:
        counts = executor.map(
            lambda _: enqueue_flare_alerts(database, settings(), NOW + 40 * MINUTE), range(4)
        )
    assert sum(counts) == 1


def test_check_with_slow_clock_sends_no_duplicate(replay):
    assert len(replay.run_checks(X2_FLARE, 0, 40, 39, 20, 40)) == 1


def test_check_with_fast_clock_does_not_suppress_later_alerts(replay):
    replay.run_checks(X2_FLARE[:1], 20 * MINUTES_PER_DAY)
    assert list_types(replay.run_checks(X2_FLARE, 10, 40)) == ["started"]


def test_first_start_announces_only_flare_in_progress(replay):
    flux = pd.concat([make_flare_curve(NOW - days * DAY) for days in (6, 2, 0.25, 0)])
    assert list_types(replay.run_checks(flux, 41, 42)) == ["started"]


def test_old_flux_arriving_after_first_start_is_not_announced(replay):
    old_flare = make_flare_curve(NOW - 5 * HOUR)
    assert replay.run_checks(old_flare[:0], 0) == []
    assert replay.run_checks(old_flare[:41], 1) == []
    assert replay.run_checks(old_flare, 2) == []


def test_flares_during_downtime_are_sent_as_one_digest(replay):
    replay.run_checks(X2_FLARE, 0)
    restart_minute = 5 * MINUTES_PER_DAY
    # After a restart, the last six hours of flux arrive before the rest.
    recent_flux = make_flux_curve(NOW, (restart_minute - 360, 1e-6), (restart_minute, 9e-7))
    assert replay.run_checks(recent_flux, restart_minute) == []
    missed_flux = pd.concat(
        make_flare_curve(NOW + day * DAY, peak) for day, peak in {1: 6e-5, 2: 3e-5, 3: 5e-4}.items()
    )
    (digest,) = replay.run_checks(missed_flux, restart_minute + 1, restart_minute + 2)
    assert digest.type == "digest"
    assert [event["goes_class"] for event in digest.data["events"]] == ["M6.0", "X5.0"]


def test_flare_in_backfilled_gap_is_sent_as_digest(replay):
    assert replay.run_checks(X2_FLARE.drop(range(25, 110)), 0, 140) == []
    assert list_types(replay.run_checks(X2_FLARE, 141, 142)) == ["digest"]


@pytest.mark.parametrize(
    ("revised_peak_flux", "expected_types"),
    [
        (BACKGROUND_FLUX, ["retracted"]),
        (2e-5, ["retracted"]),
        (6e-5, ["corrected"]),
        (1.8e-4, []),  # within the satellites' disagreement
    ],
)
def test_overstated_alert_is_retracted_or_corrected(replay, revised_peak_flux, expected_types):
    replay.run_checks(X2_FLARE, 0, 40)
    revised_flux = make_flare_curve(NOW, revised_peak_flux)
    assert list_types(replay.run_checks(revised_flux, 41, 42)) == expected_types


def test_retracted_event_that_returns_is_announced_again(replay):
    replay.run_checks(X2_FLARE, 0, 40)
    replay.run_checks(make_flare_curve(NOW, BACKGROUND_FLUX), 41)
    assert list_types(replay.run_checks(X2_FLARE, 42, 43)) == ["started"]


def test_event_that_merges_into_another_is_neither_retracted_nor_repeated(replay, database):
    rise = (*QUIET_START, (38, 4e-5))
    with_dip = make_flux_curve(NOW, *rise, (44, 2.4e-5), (48, 7e-5))
    assert list_types(replay.run_checks(with_dip, 0, 48)) == ["started"]
    without_dip = make_flux_curve(NOW, *rise, (48, 7e-5), (100, BACKGROUND_FLUX))
    assert list_types(replay.run_checks(without_dip, 49, 50, 100, 101)) == ["ended"]
    assert query_rows(database, "SELECT count(merged_into) FROM flare_detection") == [(1,)]


def test_raising_the_class_during_a_flare_retracts_nothing(replay, database):
    replay.run_checks(X2_FLARE, 0, 40)
    subscribe_target(database, RECIPIENT, flares="X5")
    assert list_types(replay.run_checks(X2_FLARE, 41, 90)) == ["ended"]


def test_only_summary_is_sent_after_smtp_outage(replay, mailbox, database, settings):
    summary = replay.run_checks(X2_FLARE, 0, 38, 40, 90)[-1]
    send_queued_messages(database, settings(), lambda: NOW + 2 * HOUR)
    assert mailbox.subjects == [summary.subject]


def test_new_alert_supersedes_waiting_blackout_over(replay, database):
    flux = pd.concat([X2_FLARE[:100], make_flare_curve(NOW + 100 * MINUTE)])
    messages = replay.run_checks(flux, 0, 40, 60, 80, 140)
    assert [each.state for each in messages if each.type == "blackout_over"] == ["superseded"]


def test_failed_queries_for_nowcast_and_forecast_do_not_stop_alert(replay, database):
    run_sql(database, "ALTER TABLE nowcast RENAME TO broken; ALTER TABLE issue RENAME TO damaged")
    assert list_types(replay.run_checks(X2_FLARE, 0, 40)) == ["started"]
