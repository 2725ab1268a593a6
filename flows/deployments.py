"""The deployments in prefect.yaml. Run as a module, this serves them in one process."""

import asyncio
import sys
from importlib import import_module
from importlib.resources import files
from typing import Any

import yaml
from prefect import get_client, serve
from prefect.client.schemas import filters
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, StateType
from prefect.deployments import run_deployment
from prefect.deployments.runner import RunnerDeployment
from prefect.deployments.steps.core import run_steps
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

#: Run once at startup, so that a new or restarted service does not wait for their schedules.
_STARTUP_DEPLOYMENTS = ("daily-forecast", "hourly-update", "catch-up", "backup")
_MAX_CONCURRENT_RUNS = 6
_INTERRUPTED_MESSAGE = "The service stopped during this run."


def read_prefect_yaml() -> dict[str, Any]:
    return yaml.safe_load(files("flarecast_ops.flows").joinpath("prefect.yaml").read_text("utf-8"))


def build_deployment(entry: dict[str, Any]) -> RunnerDeployment:
    """Build a deployment from a prefect.yaml entry. Prefect rejects any unknown key."""
    options = dict(entry)
    options.pop("work_pool", None)  # the runner replaces the pool and its workers
    module_name, _, function_name = options.pop("entrypoint").rpartition(".")
    options["schedules"] = [_build_schedule(schedule) for schedule in options.get("schedules", [])]
    if isinstance(options.get("concurrency_limit"), dict):
        options["concurrency_limit"] = ConcurrencyLimitConfig(**options["concurrency_limit"])
    flow = getattr(import_module(module_name), function_name)
    return flow.to_deployment(**options, entrypoint_type=EntrypointType.MODULE_PATH)


def _build_schedule(entry: dict[str, Any]) -> DeploymentScheduleCreate:
    """Build a schedule from an entry that mixes timing (cron, interval or rrule) with options."""
    options = {
        key: value for key, value in entry.items() if key in DeploymentScheduleCreate.model_fields
    }
    timing = {key: value for key, value in entry.items() if key not in options}
    return DeploymentScheduleCreate.model_validate({"schedule": timing, **options})


def _mark_interrupted_runs() -> None:
    """Mark as Crashed the runs that a killed `serve` left in the Pending or Running state."""
    active_states = filters.FlowRunFilterStateType(any_=[StateType.PENDING, StateType.RUNNING])
    run_filter = filters.FlowRunFilter(state=filters.FlowRunFilterState(type=active_states))
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=run_filter):
            client.set_flow_run_state(run.id, Crashed(message=_INTERRUPTED_MESSAGE), force=True)


def main() -> None:
    project = read_prefect_yaml()
    asyncio.run(run_steps(project["pull"]))
    deployments = [build_deployment(entry) for entry in project["deployments"]]
    if "--own-server" in sys.argv:  # on a shared server, another machine may be running them
        _mark_interrupted_runs()
    for deployment in deployments:
        deployment.apply()
        if deployment.name in _STARTUP_DEPLOYMENTS and not deployment.paused:
            run_deployment(deployment.full_name, timeout=0)
    print("Serving the deployments.", flush=True)
    serve(
        *deployments,
        limit=_MAX_CONCURRENT_RUNS,
        print_starting_message=False,
        pause_on_shutdown=False,
    )


if __name__ == "__main__":
    main()
