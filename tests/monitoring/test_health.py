"""The overall health check, on a running service."""

import shutil
import subprocess
import sys

import pytest

from flarecast_ops.core.time import HOUR, MINUTE
from flarecast_ops.forecasting.issue import issue_hourly_update
from flarecast_ops.monitoring.checks import HealthComponent
from flarecast_ops.monitoring.repository import (
    Job,
    record_job_attempt,
    register_job,
    unregister_job,
)
from tests.support.helpers import long_test, run_sql
from tests.support.mailbox import subscribe_target
from tests.support.service import TODAY, UNAVAILABLE_RESPONSE, get_problem_text, get_status


def get_failed_components(service):
    return {result.part for result in get_status(service).findings if not result.ok}


def get_flux_monitor_result(service):
    results = get_status(service).findings
    return next(result for result in results if result.part == HealthComponent.FLUX_MONITOR)


def test_import_loads_no_heavy_libraries():
    script = "import sys, flarecast_ops.monitoring.health; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not modules & {"lightgbm", "matplotlib", "prefect", "sunpy", "scipy"}


def test_components_become_healthy_as_their_jobs_succeed(service, upstream):
    output_components = {HealthComponent.FORECASTS, HealthComponent.PAGES}
    assert get_failed_components(service) == {
        HealthComponent.CLOCK,
        HealthComponent.INPUTS,
        *output_components,
    }
    upstream.now = TODAY + 5 * HOUR
    service.run_ingest()
    assert get_failed_components(service) == output_components
    service.run_hourly_update()
    status = get_status(service)
    assert status.healthy
    assert {result.part for result in status.findings} == set(HealthComponent)


def test_components_become_unhealthy_as_their_data_ages(service, upstream):
    upstream.now = TODAY + 5 * HOUR
    service.run_hourly_update()
    upstream.now += HOUR
    issue_hourly_update(service.database, upstream.now)
    assert get_status(service).healthy  # within the grace period for writing the pages
    upstream.now += 11 * MINUTE
    assert get_failed_components(service) == {HealthComponent.PAGES}
    upstream.now += 4 * HOUR
    assert get_failed_components(service) >= {HealthComponent.INPUTS, HealthComponent.FORECASTS}


def test_deleted_site_is_unhealthy_until_next_update(service):
    service.run_hourly_update()
    shutil.rmtree(service.settings.site_directory)
    assert get_failed_components(service) == {HealthComponent.PAGES}
    assert service.run_hourly_update() == []


def test_one_failed_ingestion_is_healthy_and_mails_nobody(service, upstream, mailbox):
    upstream.now = TODAY + 5 * HOUR
    service.run_hourly_update()
    upstream.faults["/"] = lambda handler: None  # no response, so no Date header
    upstream.now += HOUR
    service.run_hourly_update()
    assert get_status(service).healthy
    assert mailbox.received == []


@pytest.mark.parametrize(
    ("path", "is_required"), [("jsoc", True), pytest.param("/hek/", False, marks=long_test)]
)
def test_lasting_failure_is_unhealthy_only_for_a_required_feed(
    service, upstream, path, is_required
):
    service.run_hourly_update()
    upstream.faults[path] = UNAVAILABLE_RESPONSE
    upstream.now += 9 * HOUR
    service.run_hourly_update()
    assert get_failed_components(service) == ({HealthComponent.INPUTS} if is_required else set())


@pytest.mark.parametrize(
    ("corrupt_hours", "expected_components"), [(4, set()), (12, {HealthComponent.INPUTS})]
)
def test_implausible_sharp_is_reported_and_fails_only_if_it_persists(
    service, upstream, corrupt_hours, expected_components
):
    service.run_hourly_update()
    clean_findings = get_status(service).findings
    start = upstream.now - corrupt_hours * HOUR
    run_sql(service.database, f"UPDATE sharp SET totusjh = 0 WHERE observed_at > '{start}'")
    assert get_failed_components(service) == expected_components
    assert get_status(service).findings != clean_findings


def test_unhealthy_service_fails_hourly_flow_but_not_live_cycle(service, upstream, mailbox):
    upstream.sharp_delay = 10 * HOUR
    assert service.run_live_cycle() == []
    (problem,) = get_status(service).problems
    assert "SHARP" in problem
    (failure,) = service.run_hourly_update()
    assert problem in failure
    (operator_message,) = mailbox.messages
    assert problem in operator_message.get_content()


@pytest.mark.parametrize("smtp_error", [pytest.param("refused", marks=long_test), "554 5.7.1"])
def test_delivery_failure_is_unhealthy_until_retry_succeeds(service, upstream, mailbox, smtp_error):
    subscribe_target(service.database, "duty@example.org")
    if smtp_error == "refused":
        mailbox.stop()
    mailbox.on_message = lambda: "554 5.7.1 Rejected by policy"
    (failure,) = service.run_live_cycle()
    assert smtp_error in failure and smtp_error in get_problem_text(service)
    assert get_failed_components(service) == {HealthComponent.MESSAGES}

    if smtp_error == "refused":
        mailbox.start()
    mailbox.on_message = lambda: None
    upstream.now += HOUR
    assert service.run_hourly_update() == []
    assert len(mailbox.received) == 1


def test_flux_monitor_is_checked_only_while_registered(service, upstream):
    with service.database.transaction() as session:
        register_job(session, Job.FLUX_MONITOR, upstream.now)
    assert not get_flux_monitor_result(service).ok
    with service.database.transaction() as session:
        unregister_job(session, Job.FLUX_MONITOR)
    assert get_flux_monitor_result(service).ok


def test_flux_monitor_result_has_the_error_of_a_lasting_failure(service, upstream):
    with service.database.transaction() as session:
        record_job_attempt(session, Job.FLUX_MONITOR, upstream.now)
    assert get_flux_monitor_result(service).ok
    upstream.now += 6 * MINUTE
    with service.database.transaction() as session:
        record_job_attempt(session, Job.FLUX_MONITOR, upstream.now, "injected error")
    result = get_flux_monitor_result(service)
    assert not result.ok and "injected error" in result.text


def test_flux_monitor_restart_does_not_count_as_check(service, upstream):
    with service.database.transaction() as session:
        record_job_attempt(session, Job.FLUX_MONITOR, upstream.now - 6 * MINUTE)
        register_job(session, Job.FLUX_MONITOR, upstream.now)
    assert not get_flux_monitor_result(service).ok
