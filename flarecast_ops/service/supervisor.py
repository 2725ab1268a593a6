"""`serve`: keeps the database, the flux monitor and Prefect running, and reports their failures.

Each component has its own restart loop, so no failure of one stops another.
"""

import signal
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

from flarecast_ops.core.time import get_current_time
from flarecast_ops.db.cluster import Cluster
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UnavailableError
from flarecast_ops.monitoring.repository import (
    Job,
    register_job,
    save_process_errors,
    unregister_job,
)
from flarecast_ops.service import components
from flarecast_ops.service.prefect_environment import (
    build_child_environment,
    has_external_prefect_server,
)
from flarecast_ops.service.restart_loop import RestartLoop
from flarecast_ops.service.steps import StepContext, execute_step
from flarecast_ops.settings import Settings
from flarecast_ops.web.server import open_listener

#: The alert path is retried often. Prefect's restarts are expensive, so they back off further.
_ALERT_PATH_MAX_BACKOFF_SECONDS = 15
_PREFECT_MAX_BACKOFF_SECONDS = 300
#: Stored errors are refreshed this often, since health ignores those of a supervisor that has exited.
_REFRESH_INTERVAL_SECONDS = 30
#: The operator's mail normally comes from a flow. If a failure lasts this long, it is sent from here.
OPERATOR_MAIL_DELAY_SECONDS = 300


def run_supervisor(settings: Settings) -> None:
    """Run until SIGTERM, SIGINT or SIGHUP."""
    stop_event = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: stop_event.set())
    with ExitStack() as exit_stack:
        start_components(settings, exit_stack)
        stop_event.wait()


def start_components(settings: Settings, exit_stack: ExitStack) -> None:
    """Start every component. They stop in reverse order when `exit_stack` closes.

    Raises:
        UnavailableError: The web port is in use, probably by another `serve`.
        UsageError: The settings do not match the database, or it is from a newer release.
    """
    open_listener(settings.web_host, settings.web_port).close()  # raises if the port is in use
    environment = build_child_environment(settings)
    loops: list[RestartLoop] = []
    cluster = None if settings.database_url else Cluster(settings.home)
    if cluster and not cluster.is_running():
        exit_stack.callback(cluster.stop)  # a cluster that was already running is left running

    # Registration makes a missing heartbeat fail the health check. An unavailable database is no
    # reason to exit: the site is served without it, and the monitor waits for it.
    with (
        suppress(UnavailableError),
        Database(settings) as database,
        database.transaction() as session,
    ):
        register_job(session, Job.FLUX_MONITOR, get_current_time())
    exit_stack.callback(_unregister_components, settings)

    if cluster:
        run_cluster = partial(components.run_cluster, cluster)
        loops.append(RestartLoop("database server", run_cluster, _ALERT_PATH_MAX_BACKOFF_SECONDS))
    run_monitor = partial(components.run_flux_monitor, environment)
    loops.append(RestartLoop("flux monitor", run_monitor, _ALERT_PATH_MAX_BACKOFF_SECONDS))
    ready_event = None if has_external_prefect_server() else threading.Event()
    if ready_event:
        run_server = partial(components.run_prefect_server, settings, environment, ready_event)
        loops.append(RestartLoop("Prefect server", run_server, _PREFECT_MAX_BACKOFF_SECONDS))
    run_runner = partial(components.run_flow_runner, environment, ready_event)
    loops.append(RestartLoop("flow runner", run_runner, _PREFECT_MAX_BACKOFF_SECONDS))

    run_reporter = partial(_report_failures, settings, loops)
    reporter = RestartLoop("failure reporter", run_reporter, _ALERT_PATH_MAX_BACKOFF_SECONDS)
    for loop in (*loops, reporter):
        exit_stack.enter_context(loop)


def _report_failures(
    settings: Settings, loops: Sequence[RestartLoop], reporter: RestartLoop
) -> None:
    """Store the components' errors for the health check, and mail the operator if they last."""
    saved_errors: dict[str, str] | None = None
    saved_at = mail_timer_start = time.monotonic()
    with Database(settings) as database:
        while reporter.wait_for_next_poll():
            errors = {loop.name: error for loop in loops if (error := loop.error)}
            is_refresh_due = time.monotonic() - saved_at > _REFRESH_INTERVAL_SECONDS
            if errors != saved_errors or (errors and is_refresh_due):
                with database.transaction() as session:
                    save_process_errors(session, socket.gethostname(), errors, get_current_time())
                saved_errors, saved_at = errors, time.monotonic()
            if not errors:
                mail_timer_start = time.monotonic()
            elif time.monotonic() - mail_timer_start > OPERATOR_MAIL_DELAY_SECONDS:
                _send_health_alert(database, settings)
                mail_timer_start = time.monotonic()


def _send_health_alert(database: Database, settings: Settings) -> None:
    # Imported here, so that a supervisor with nothing to report does not load the site's libraries.
    from flarecast_ops.service.publish_steps import report_health

    execute_step(report_health(StepContext(database, settings, get_current_time)))


def _unregister_components(settings: Settings) -> None:
    """Record a clean shutdown, after which health expects no heartbeat."""
    with (
        suppress(UnavailableError),
        Database(settings) as database,
        database.transaction() as session,
    ):
        unregister_job(session, Job.FLUX_MONITOR)
        save_process_errors(session, socket.gethostname(), {}, get_current_time())
