"""Runs the service's steps as Prefect tasks.

Each step function in `flarecast_ops.service` becomes a task with the same name, docstring and typed
parameters. The task run's name has the argument values, and its artifact has the result.
"""

from collections.abc import Callable, Sequence
from typing import Any

from prefect import Task
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.futures import wait
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from flarecast_ops.db.database import Database
from flarecast_ops.logs import configure_log_records
from flarecast_ops.service.jobs import Service
from flarecast_ops.service.steps import Step, StepError, StepResult
from flarecast_ops.settings import load_settings

#: Short, because later steps wait for the retry. The next scheduled run covers longer outages.
_RETRY_DELAY_SECONDS = 10


def get_flow_run_name() -> str:
    """Return a name such as "ingest 2024-05-10 08:05"."""
    return f"{flow_run.flow_name} {flow_run.scheduled_start_time:%Y-%m-%d %H:%M}"


def run_job(job: Callable[[Service], list[str]]) -> State[None]:
    """Run `job`, unless another run of the current flow is in progress on any machine."""
    settings = load_settings()
    configure_log_records(settings)
    with (
        Database(settings) as database,
        database.acquire_job_lock(f"flow {flow_run.flow_name}", wait=False) as is_acquired,
    ):
        if not is_acquired:
            return Completed(name="Skipped", message="Another run of this flow is in progress.")
        failures = job(Service(database, settings, executor=execute_steps_as_tasks))
    return Failed(message=" ".join(failures)) if failures else Completed()


def execute_steps_as_tasks(steps: Sequence[Step]) -> list[StepResult]:
    if len(steps) == 1:  # in the flow's thread, so that the flow's timeout interrupts it
        states = [create_task(steps[0])(**steps[0].arguments, return_state=True)]
    else:
        futures = [create_task(step).submit(**step.arguments) for step in steps]
        wait(futures)
        states = [future.state for future in futures]
    return [_get_step_result(state) for state in states]


def create_task(step: Step) -> Task[..., StepResult]:
    return Task(
        step.function,
        task_run_name=lambda: step.name,
        retries=1 if step.retryable else 0,
        retry_delay_seconds=_RETRY_DELAY_SECONDS,
        cache_policy=NO_CACHE,
        persist_result=False,
        # Prefect logs a hook's exception, so a failed artifact cannot fail or repeat the step.
        on_completion=[_create_artifact],
        on_failure=[_create_artifact],
    )


def _get_step_result(state: State[Any]) -> StepResult:
    value = state.result(raise_on_failure=False) if state.is_final() else None
    if isinstance(value, StepError):
        return value.result
    if isinstance(value, StepResult):
        return value
    return StepResult(error=f"its task ended in state {state.name}.")


def _create_artifact(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> None:
    result = _get_step_result(state)
    key = task.name.replace("_", "-")
    table = [dict(row) for row in result.table]
    if result.error and not table:
        # Errors quote external text, so they go in a table, which is not rendered as Markdown.
        table = [{"Error": result.error}]
    if table:
        create_table_artifact(table, key=key, description=result.summary)
    else:
        create_markdown_artifact(result.summary, key=key, description=result.summary)
