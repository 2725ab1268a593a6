"""Faults in the flux, from the mock's HTTP responses to the mail that a subscriber receives.

Times are in minutes after NOW, and the flux is served with no delay.
"""

import gzip
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from flarecast_ops.core.time import MINUTE
from flarecast_ops.service import flux_monitor
from flarecast_ops.service.flux_monitor import check_flux
from flarecast_ops.site.front_page import write_front_page
from flarecast_ops.sources.http import RetryPolicy
from tests.support.alerts import RECIPIENT, list_types, load_flare_messages
from tests.support.flux import (
    apply_eclipse,
    make_constant_fault,
    make_flux_curve,
    make_frozen_file_fault,
)
from tests.support.helpers import (
    NOW,
    query_rows,
    simulate_recent_observations,
)
from tests.support.mailbox import subscribe_target
from tests.support.upstream import make_edited_event, make_fixed_response

RETRY_POLICY = RetryPolicy(timeout_seconds=3, max_attempts=1)


def make_noisy_curve(*knots):
    """Build a curve with 0.1% of noise, since a constant flux is a stuck sensor."""
    curve = make_flux_curve(NOW, *knots)
    return curve.assign(flux=curve["flux"] * np.random.default_rng(0).uniform(1, 1.001, len(curve)))


def to_time(minute):
    return NOW + minute * MINUTE


def make_scaling_fault(factors_by_minute):
    def apply_fault(readings):
        minutes = (readings["observed_at"] - NOW) // MINUTE
        flux = readings["flux"] * minutes.map(lambda minute: factors_by_minute.get(minute, 1.0))
        return readings.assign(flux=flux).dropna()

    return apply_fault


QUIET_START = ((-60, 1e-6), (30, 1e-6))
#: Passes M5 at minute 37 and X1 at 38, and peaks at 40.
X5_FLARE = make_noisy_curve(*QUIET_START, (40, 5e-4), (100, 1e-6), (150, 1e-6))
C4_BACKGROUND = make_noisy_curve((-60, 4e-6), (150, 4e-6))


@pytest.fixture(scope="module")
def sun_without_flares():
    sun = simulate_recent_observations(NOW, days=1)
    return replace(sun, flares=sun.flares[:0])


@pytest.fixture
def run_checks(database, settings, upstream, mailbox, sun_without_flares, monkeypatch):
    """Return a function that serves `flux`, checks at each minute, and returns all messages."""
    subscribe_target(database, RECIPIENT, flares="M5")
    upstream.flux_delay = 0 * MINUTE

    def run_checks(flux, *minutes, write_pages=False):
        """The pages take most of a check's time, so they are written only on request."""
        monkeypatch.setattr(
            flux_monitor, "write_front_page", write_front_page if write_pages else lambda *_: None
        )
        upstream.sun = replace(sun_without_flares, xray=flux)
        for minute in minutes:
            upstream.now = to_time(minute)
            check_flux(database, settings(), lambda: upstream.now, RETRY_POLICY)
        messages = load_flare_messages(database)
        assert sorted(mailbox.subjects) == sorted(message.subject for message in messages)
        return messages

    return run_checks


@pytest.fixture(params=["both satellites", "one satellite"])
def satellites(request, upstream):
    if request.param == "one satellite":
        upstream.faults["secondary"] = make_fixed_response("down", 503)


@pytest.mark.parametrize(
    "fault",
    [
        make_constant_fault(to_time(10), to_time(70), 1e-9),
        make_constant_fault(to_time(10), to_time(70), 0),
        make_constant_fault(to_time(10), to_time(70), 1.0005e-6),
        make_constant_fault(to_time(36), to_time(41), np.nan),
        make_frozen_file_fault(to_time(34)),
    ],
    ids=["dark", "eclipse", "stuck", "gap", "frozen file"],
)
def test_faulty_primary_does_not_delay_alerts(run_checks, upstream, fault):
    upstream.flux_faults["primary"] = fault
    messages = run_checks(X5_FLARE, 36, 37, 38)
    assert [(each.minute, each.data["blackout_level"]) for each in messages] == [(37, 2), (38, 3)]


def test_latest_json_has_secondary_flux_while_primary_is_dark(run_checks, upstream, settings):
    upstream.flux_faults["primary"] = make_constant_fault(to_time(10), to_time(70), 1e-9)
    run_checks(X5_FLARE, 40, write_pages=True)
    latest = json.loads((settings().site_directory / "latest.json").read_text())
    assert latest["xray"]["flux"] == pytest.approx(5e-4, rel=0.01)


def test_eclipse_edge_sends_nothing_at_c1(run_checks, upstream, database, satellites):
    subscribe_target(database, RECIPIENT, flares="C1")
    transmissions = [0.8, 0.5, 0.2, 0.05, 0.01]
    factors = dict(enumerate([*transmissions, *[0] * 14, *transmissions[::-1]], start=10))
    upstream.flux_faults["primary"] = make_scaling_fault(factors)
    assert (
        run_checks(make_noisy_curve((-60, 1.3e-6), (60, 1.3e-6)), 0, 12, 31, 33, 34, 36, 45) == []
    )


def test_grazing_eclipse_neither_splits_flare_nor_merges_later_ones(
    run_checks, upstream, satellites
):
    flux = make_noisy_curve(
        *QUIET_START, (40, 9e-5), (160, 6e-6), (170, 6e-5), (200, 5e-6), (210, 7e-5), (240, 4e-6)
    )
    dip = [0.9, 0.7, 0.45, 0.25, 0.15, 0.1, 0.1, 0.15, 0.25, 0.45, 0.7, 0.9]
    upstream.flux_faults["primary"] = make_scaling_fault(dict(enumerate(dip, start=45)))
    assert list_types(run_checks(flux, 0, 40, 48, 52, 56, 58)) == ["started"]
    messages = run_checks(flux, 160, 170, 200, 210, 240)
    assert list_types(messages) == ["started", "ended"] * 3


def test_total_eclipse_does_not_split_flare(run_checks, upstream):
    flux = make_noisy_curve(*QUIET_START, (45, 4e-4), (345, 2e-5))
    first_index = 60 + 55  # the curve starts at minute -60
    messages = run_checks(
        apply_eclipse(flux, first_index, first_index + 45), 0, 45, 54, 60, 102, 105, 125
    )
    assert list_types(messages) == ["started", "ended"]


@pytest.mark.parametrize(
    "factors",
    [{20: 27}, {19: np.nan, 20: 3000}, {20: 75}],
    ids=["27 times", "3,000 times after a gap", "X3"],
)
def test_spike_leaves_no_trace(run_checks, upstream, database, settings, satellites, factors):
    upstream.flux_faults["primary"] = make_scaling_fault(factors)
    assert run_checks(C4_BACKGROUND, 20, 21) == []
    assert run_checks(C4_BACKGROUND, 25, write_pages=True) == []
    assert query_rows(database, "SELECT id FROM flare_detection") == []
    assert not re.search(r'"X\d+\.\d"', (settings().site_directory / "latest.json").read_text())


def test_alert_on_glitch_is_retracted_when_later_readings_refute_it(run_checks, upstream):
    upstream.faults["secondary"] = make_fixed_response("down", 503)
    upstream.flux_faults["primary"] = make_scaling_fault({21: 27, 22: 28})
    assert list_types(run_checks(C4_BACKGROUND, 18, 22)) == ["started"]
    upstream.faults.clear()
    assert list_types(run_checks(C4_BACKGROUND, 23, 24, 30)) == ["started", "retracted"]


def test_long_glitch_sends_nothing_while_secondary_is_valid(run_checks, upstream):
    upstream.flux_faults["primary"] = make_scaling_fault(dict.fromkeys(range(21, 26), 27))
    assert run_checks(C4_BACKGROUND, 18, 22, 25, 28) == []


def test_long_glitch_of_single_satellite_is_retracted_when_it_ends(run_checks, upstream):
    upstream.faults["secondary"] = make_fixed_response("down", 503)
    upstream.flux_faults["primary"] = make_scaling_fault(dict.fromkeys(range(21, 61), 27))
    assert list_types(run_checks(C4_BACKGROUND, 22, 61, 62)) == ["started", "retracted"]


def test_higher_peak_after_dip_is_announced_at_once(run_checks):
    flux = make_noisy_curve(*QUIET_START, (40, 1.1e-4), (46, 6.6e-5), (52, 9.3e-4), (110, 1e-6))
    messages = run_checks(flux, 0, 40, 46, 48, 52, 110)
    assert [(each.minute, each.type, each.data["goes_class"]) for each in messages] == [
        (40, "started", "X1.1"),
        (48, "started", "X1.5"),
        (52, "escalated", "X9.3"),
        (110, "ended", "X9.3"),
    ]
    assert [event["goes_class"] for event in messages[-1].data["events"]] == ["X1.1", "X9.3"]


def test_lower_peak_after_flare_is_announced_and_listed_at_once(run_checks, settings):
    flux = make_noisy_curve(*QUIET_START, (40, 1.2e-4), (44, 5e-5), (47, 8e-5), (110, 1e-6))
    run_checks(flux, 0, 40, 44)
    last_message = [
        each for each in run_checks(flux, 47, write_pages=True) if each.type == "started"
    ][-1]
    assert (last_message.minute, last_message.data["goes_class"]) == (47, "M8.0")
    assert "M8.0" in (settings().site_directory / "index.html").read_text()


def test_small_rise_through_subscribers_class_is_announced(run_checks):
    flux = make_noisy_curve((-200, 4e-5), (30, 4e-5), (40, 5.5e-5))
    assert list_types(run_checks(flux, 30, 40)) == ["started"]


def test_minutes_revised_upwards_are_announced(run_checks):
    assert run_checks(make_noisy_curve(*QUIET_START, (60, 1e-6)), 0, 40) == []
    (alert,) = run_checks(X5_FLARE, 41)
    assert alert.data["goes_class"] == "X5.0"


def send_trickling_headers(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n")
    while not handler.server.closing.wait(0.1):
        handler.wfile.write(b"X-Padding: 1\r\n")


def send_doubly_compressed_body(handler):
    body = gzip.compress(gzip.compress(b" " * 2**25, 1))
    handler.send_response(200)
    handler.send_header("Content-Encoding", "gzip, gzip")
    handler.send_header("Content-Length", str(len(body)))
    handler.end_headers()
    handler.wfile.write(body)


def send_oversized_body(handler):
    handler.send_body("[" + "{}," * (21 * 2**20) + "{}]")


@pytest.mark.parametrize(
    "fault", [send_trickling_headers, send_oversized_body, send_doubly_compressed_body]
)
def test_broken_primary_response_does_not_stop_alert(run_checks, upstream, fault):
    upstream.faults["primary"] = fault
    assert list_types(run_checks(X5_FLARE, 40)) == ["started"]


def test_summary_has_region_and_position_that_noaa_has_just_listed(run_checks, upstream):
    (alert,) = run_checks(X5_FLARE, 0, 40)
    times = (to_time(31), to_time(40))
    upstream.faults["edited_events"] = make_fixed_response(
        [
            make_edited_event(*times, "X5.0", 4566, end=to_time(47)),
            make_edited_event(*times, "2B", 4566, end=to_time(60), type="FLA", location="S17W29"),
        ]
    )
    _, summary = run_checks(X5_FLARE, 55)
    assert (alert.data["noaa_ar"], summary.data["noaa_ar"]) == (None, 14566)
    assert "S17W29" in summary.text
