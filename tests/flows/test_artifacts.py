"""The artifact that a step's task leaves in Prefect."""

from unittest.mock import Mock

from flarecast_ops.flows import tasks
from prefect.states import Failed

from flarecast_ops.service.ingest_steps import fetch_feed
from flarecast_ops.service.steps import StepContext, StepError, execute_step
from flarecast_ops.sources.registry import LIVE_FEEDS
from tests.support.feeds import EDITED_EVENTS_PATH, FAST_RETRY_POLICY
from tests.support.helpers import NOW
from tests.support.service import UNAVAILABLE_RESPONSE


def test_artifact_of_failed_fetch_has_its_error(database, settings, upstream, monkeypatch):
    create_table_artifact = Mock()
    monkeypatch.setattr(tasks, "create_table_artifact", create_table_artifact)
    upstream.now = NOW
    upstream.faults = {EDITED_EVENTS_PATH: UNAVAILABLE_RESPONSE}
    (feed,) = (feed for feed in LIVE_FEEDS if feed.name == "edited-events")
    step = fetch_feed(StepContext(database, settings(), lambda: NOW, FAST_RETRY_POLICY), feed)
    task = tasks.create_task(step)

    (failure_hook,) = task.on_failure_hooks
    failure_hook(task, None, Failed(data=StepError(execute_step(step))))

    (row,) = create_table_artifact.call_args.args[0]
    assert "503" in row["Error"]
    assert "0 rows" not in create_table_artifact.call_args.kwargs["description"]
