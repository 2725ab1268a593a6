"""A backfill whose chunks are distributed over the workers."""

from datetime import date

from flarecast_ops.flows.tasks import execute_steps_as_tasks
from prefect import flow, task
from prefect.artifacts import create_table_artifact
from prefect.client.schemas.objects import State
from prefect.deployments import run_deployment
from prefect.futures import PrefectFuture, wait
from prefect.states import Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner

from flarecast_ops.core.text import format_count
from flarecast_ops.core.time import DAY, get_current_time, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UnavailableError
from flarecast_ops.ingestion.backfill import (
    ARCHIVE_FEEDS_BY_NAME,
    BackfillChunk,
    plan_backfill,
)
from flarecast_ops.logs import configure_log_records
from flarecast_ops.service.ingest_steps import fetch_archive_chunk
from flarecast_ops.service.steps import StepContext
from flarecast_ops.settings import load_settings


@flow(flow_run_name="backfill {first_day} to {last_day}")
def backfill(first_day: date, last_day: date, at_once: int = 2) -> State[None]:
    """Fetch missing data from `first_day` to `last_day`. At most `at_once` chunks run concurrently."""
    interval = to_utc(first_day), to_utc(last_day) + DAY
    with Database(load_settings()) as database, database.read_transaction() as session:
        chunks = plan_backfill(
            session, dict.fromkeys(ARCHIVE_FEEDS_BY_NAME, interval), get_current_time()
        )
    if not chunks:
        return Completed(message="Nothing is missing.")

    runner: ThreadPoolTaskRunner[None] = ThreadPoolTaskRunner(max_workers=at_once)
    with runner:
        futures: list[PrefectFuture[None]] = [
            runner.submit(
                run_chunk_deployment,
                {"product": chunk.product, "start": chunk.start.date(), "end": chunk.end.date()},
            )
            for chunk in chunks
        ]
        wait(futures)
    errors = {
        str(chunk): future.state.message
        for chunk, future in zip(chunks, futures, strict=True)
        if not future.state.is_completed()
    }
    table = [{"Chunk": str(chunk), "Result": errors.get(str(chunk), "fetched")} for chunk in chunks]
    create_table_artifact(table, key="backfill")
    if not errors:
        return Completed()
    return Failed(
        message=f"{len(errors)} of {format_count(len(chunks), 'chunk')} failed; run it again to resume. "
        f"First error: {next(iter(errors.values()))}"
    )


@task(task_run_name="{product} from {start}")
def run_chunk_deployment(product: str, start: date, end: date) -> None:
    """Run the `backfill-chunk` deployment on a worker, and wait for its final state."""
    parameters = {"product": product, "start": start, "end": end}
    run = run_deployment("backfill-chunk/backfill-chunk", parameters=parameters, poll_interval=2)
    state = run.state  # type: ignore[union-attr]
    if not (state and state.is_completed()):
        raise UnavailableError(str(state and state.message))


@flow(flow_run_name="{product} from {start}", timeout_seconds=3600)
def backfill_chunk(product: str, start: date, end: date) -> State[None]:
    """Fetch and store the days from `start` up to `end` of one archive."""
    chunk = BackfillChunk(product, to_utc(start), to_utc(end))
    settings = load_settings()
    configure_log_records(settings)
    with Database(settings) as database:
        context = StepContext(database, settings, get_current_time)
        (result,) = execute_steps_as_tasks([fetch_archive_chunk(context, chunk)])
    return Failed(message=result.error) if result.error else Completed()
