from dataclasses import replace

import pytest

from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.db.backup import find_backup_error
from flarecast_ops.monitoring import checks
from flarecast_ops.monitoring.repository import Job, register_job
from flarecast_ops.service import backup_steps
from flarecast_ops.web.metrics import render_metrics
from tests.support.service import TODAY, get_status


@pytest.fixture
def backup_service(service):
    """A service that keeps two backups, with the daemon registered."""
    with service.database.transaction() as session:
        register_job(session, Job.FLUX_MONITOR, service.now())
    return replace(service, settings=service.settings.model_copy(update={"backup_count": 2}))


def back_up_days(service, upstream, day_offsets):
    for offset in day_offsets:
        upstream.now = TODAY + offset * DAY
        assert service.run_backup() == []


def get_backup_path(service, day_offset):
    return service.settings.backup_directory / f"daily-{TODAY + day_offset * DAY:%Y-%m-%d}.dump"


def list_files(service):
    return sorted(service.settings.backup_directory.iterdir())


def list_storage_problems(service):
    return [
        item.text for item in get_status(service).findings if item.part == "storage" and not item.ok
    ]


def test_rotation_keeps_the_newest_backups_and_foreign_files(backup_service, upstream):
    back_up_days(backup_service, upstream, [0])
    manual_backup = backup_service.settings.backup_directory / "manual.dump"
    manual_backup.write_text("mine")
    (manual_backup.parent / f".{get_backup_path(backup_service, 0).name}.killed").mkdir()
    back_up_days(backup_service, upstream, [1, 2, 2])
    expected_backups = [get_backup_path(backup_service, offset) for offset in (1, 2)]
    assert list_files(backup_service) == [*expected_backups, manual_backup]
    assert find_backup_error(backup_service.database.url, expected_backups[-1]) is None


def test_future_dated_backup_does_not_displace_a_current_one(backup_service, upstream):
    day_offsets = [400, 0, 1]
    back_up_days(backup_service, upstream, day_offsets)
    assert list_files(backup_service) == [
        get_backup_path(backup_service, offset) for offset in sorted(day_offsets)
    ]


def test_truncated_backup_does_not_displace_a_readable_one(backup_service, upstream):
    back_up_days(backup_service, upstream, [0, 1])
    damaged_path = get_backup_path(backup_service, 1)
    damaged_path.write_bytes(damaged_path.read_bytes()[:-200])
    back_up_days(backup_service, upstream, [2])
    assert list_files(backup_service) == [
        get_backup_path(backup_service, offset) for offset in (0, 1, 2)
    ]


@pytest.mark.parametrize("spare_bytes", [-1, 4096])
def test_backup_fails_instead_of_filling_the_disk(
    backup_service, upstream, monkeypatch, spare_bytes
):
    back_up_days(backup_service, upstream, [0])
    free_bytes = backup_steps.RESERVED_BYTES + spare_bytes
    monkeypatch.setattr(backup_steps, "measure_free_bytes", lambda _: free_bytes)
    upstream.now += DAY
    assert len(backup_service.run_backup()) == 1
    assert list_files(backup_service) == [get_backup_path(backup_service, 0)]
    assert len(list_storage_problems(backup_service)) == 1


def test_count_of_zero_disables_backups(service):
    service = replace(service, settings=service.settings.model_copy(update={"backup_count": 0}))
    assert service.run_backup() == []
    assert not service.settings.backup_directory.exists()


@pytest.mark.parametrize(("age_hours", "expected_problem_count"), [(49, 0), (51, 1)])
def test_health_and_metrics_follow_the_backup_age(
    backup_service, upstream, age_hours, expected_problem_count
):
    back_up_days(backup_service, upstream, [0])
    upstream.now += age_hours * HOUR
    assert len(list_storage_problems(backup_service)) == expected_problem_count
    with backup_service.database.read_transaction() as session:
        metrics = render_metrics(session, backup_service.settings, upstream.now).decode()
    assert f"flarecast_backup_age_seconds {age_hours * 3600}.0" in metrics


def test_low_free_space_is_unhealthy(service, monkeypatch):
    monkeypatch.setattr(checks, "MIN_FREE_BYTES", 2 * get_status(service).free_bytes)
    assert len(list_storage_problems(service)) == 1
