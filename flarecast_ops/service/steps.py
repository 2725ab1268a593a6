"""Job steps: named functions that `run` calls directly and the flows call as Prefect tasks."""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec

from flarecast_ops.core.time import Clock
from flarecast_ops.db.database import Database
from flarecast_ops.errors import FlarecastError, UnavailableError
from flarecast_ops.monitoring.repository import Job, record_job_attempt
from flarecast_ops.settings import Settings
from flarecast_ops.sources.http import RetryPolicy

log = logging.getLogger(__name__)
P = ParamSpec("P")


@dataclass(frozen=True)
class StepContext:
    """The dependencies of a step."""

    database: Database
    settings: Settings
    now: Clock
    #: Overrides each feed's own retry policy.
    retry_policy: RetryPolicy | None = None


@dataclass(frozen=True)
class StepResult:
    """The outcome of a step. A step with an `error` failed, but may have done part of its work."""

    summary: str = ""
    table: Sequence[Mapping[str, object]] = ()
    error: str | None = None
    #: A value for later steps of the job. None if the step raised an exception.
    output: Any = None


class StepError(UnavailableError):
    """A step failed. The message is safe to show; `result` has any partial output."""

    def __init__(self, result: StepResult) -> None:
        super().__init__(result.error or "")
        self.result = result


@dataclass(frozen=True)
class Step:
    """A step function with its arguments bound."""

    #: Returns the result, or raises `StepError`.
    function: Callable[..., StepResult]
    arguments: dict[str, Any]
    #: An imperative phrase with the argument values, such as "fetch sharp-nrt".
    name: str
    #: Whether a retry after a short delay could succeed.
    retryable: bool


def define_step(
    name_template: str, *, retryable: bool = True
) -> Callable[[Callable[P, StepResult]], Callable[P, Step]]:
    """Decorate a function so that calling it returns a `Step` for an executor to run.

    Args:
        name_template: Formatted with the function's arguments to give `Step.name`.
        retryable: False if the step retries by itself, or if a retry cannot help.
    """

    def decorate_function(function: Callable[P, StepResult]) -> Callable[P, Step]:
        @wraps(function)
        def run_function(*args: P.args, **kwargs: P.kwargs) -> StepResult:
            try:
                result = function(*args, **kwargs)
            except Exception as error:
                if not isinstance(error, FlarecastError | OSError):
                    log.exception("Step %s failed", function.__name__)
                result = StepResult(error=describe_error(error))
            log.info("Step %s: %s", function.__name__, result.error or result.summary)
            if result.error:
                raise StepError(result)
            return result

        @wraps(function)
        def bind_arguments(*args: P.args, **kwargs: P.kwargs) -> Step:
            arguments = inspect.signature(function).bind(*args, **kwargs).arguments
            return Step(run_function, arguments, name_template.format(**arguments), retryable)

        return bind_arguments

    return decorate_function


#: Runs steps concurrently, and returns their results in order. A failed step does not raise.
StepExecutor = Callable[[Sequence[Step]], list[StepResult]]


def execute_step(step: Step) -> StepResult:
    try:
        return step.function(**step.arguments)
    except StepError as error:
        return error.result


def execute_steps_directly(steps: Sequence[Step]) -> list[StepResult]:
    if len(steps) == 1:  # in the calling thread, so that Ctrl-C interrupts it
        return [execute_step(steps[0])]
    with ThreadPoolExecutor(len(steps)) as pool:
        return list(pool.map(execute_step, steps))


@contextmanager
def record_job_outcome(context: StepContext, job: Job) -> Iterator[None]:
    """Record the block's success or error in `job_state`, for the health check."""
    try:
        yield
    except Exception as error:
        with context.database.transaction() as session:
            record_job_attempt(session, job, context.now(), describe_error(error))
        raise
    with context.database.transaction() as session:
        record_job_attempt(session, job, context.now())


def describe_error(error: Exception) -> str:
    """Return one line for the operator. An unexpected error's text may hold a secret, so it is omitted."""
    if isinstance(error, FlarecastError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    return f"unexpected {type(error).__name__}; see the log for the traceback."
