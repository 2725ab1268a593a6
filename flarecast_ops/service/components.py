"""The components of `serve`: how each is started, and how its failure or hang is detected.

Each `run_*` function is the body of a `RestartLoop`.
"""

import threading
import time
from collections.abc import Mapping

import httpx

from flarecast_ops.db.cluster import Cluster
from flarecast_ops.errors import UnavailableError
from flarecast_ops.service.child_process import ChildProcess
from flarecast_ops.service.prefect_environment import get_configured_password, get_password_path
from flarecast_ops.service.restart_loop import RestartLoop
from flarecast_ops.settings import Settings
from flarecast_ops.web.server import open_listener

MONITOR_MODULE = "flarecast_ops.service.watch_process"
RUNNER_MODULE = "flarecast_ops.flows.deployments"
PREFECT_MODULE = "prefect"

#: The time allowed for the monitor's first heartbeat, and between later ones.
MONITOR_START_TIMEOUT_SECONDS = 180
HEARTBEAT_TIMEOUT_SECONDS = 12
#: A Prefect server that does not respond is reported after the first time, and restarted after the
#: second. Its start may include a migration of its own database, so it is allowed longer.
PREFECT_REPORT_DELAY_SECONDS = 60
PREFECT_HANG_TIMEOUT_SECONDS = 120
PREFECT_START_TIMEOUT_SECONDS = 900
_PREFECT_PROBE_INTERVAL_SECONDS = 2
_PREFECT_PROBE_TIMEOUT_SECONDS = 5
#: The runner has no readiness probe. It exits within this time if it cannot use the server.
_RUNNER_START_SECONDS = 30
_CLUSTER_PROBE_INTERVAL_SECONDS = 2


def run_cluster(cluster: Cluster, loop: RestartLoop) -> None:
    cluster.start()
    loop.error = None
    while loop.wait_for_next_poll(_CLUSTER_PROBE_INTERVAL_SECONDS):
        if not cluster.is_running():
            raise UnavailableError("it does not accept connections.")


def run_flux_monitor(environment: Mapping[str, str], loop: RestartLoop) -> None:
    with ChildProcess([MONITOR_MODULE], environment, has_heartbeat=True) as child:
        timeout_seconds, last_heartbeat_at = MONITOR_START_TIMEOUT_SECONDS, time.monotonic()
        while loop.wait_for_next_poll():
            child.require_running()
            if child.read_heartbeat():
                timeout_seconds, last_heartbeat_at = HEARTBEAT_TIMEOUT_SECONDS, time.monotonic()
                loop.error = None
            elif time.monotonic() - last_heartbeat_at > timeout_seconds:
                raise UnavailableError(f"it sent no heartbeat for {timeout_seconds} s.")


def run_prefect_server(
    settings: Settings,
    environment: Mapping[str, str],
    ready_event: threading.Event,
    loop: RestartLoop,
) -> None:
    """Run Prefect's server. `ready_event` is set from its first response until it fails."""
    port = settings.prefect_port
    open_listener("127.0.0.1", port, "FLARECAST_PREFECT_PORT").close()  # raises if it is in use
    options = ["--host", "127.0.0.1", "--port", str(port), "--analytics-off"]
    try:
        with (
            ChildProcess([PREFECT_MODULE, "server", "start", *options], environment) as child,
            httpx.Client(timeout=_PREFECT_PROBE_TIMEOUT_SECONDS, trust_env=False) as client,
        ):
            timeout_seconds, last_response_at = PREFECT_START_TIMEOUT_SECONDS, time.monotonic()
            while loop.wait_for_next_poll(_PREFECT_PROBE_INTERVAL_SECONDS):
                child.require_running()
                if _is_prefect_responding(client, environment["PREFECT_API_URL"]):
                    if not ready_event.is_set():
                        _print_prefect_address(settings)
                        ready_event.set()
                    loop.error = None
                    timeout_seconds = PREFECT_HANG_TIMEOUT_SECONDS
                    last_response_at = time.monotonic()
                    continue
                elapsed_seconds = time.monotonic() - last_response_at
                error = f"it has not responded for {elapsed_seconds:.0f} s."
                if elapsed_seconds > timeout_seconds:
                    raise UnavailableError(error)
                if elapsed_seconds > PREFECT_REPORT_DELAY_SECONDS:
                    loop.error = error
    finally:
        ready_event.clear()


def run_flow_runner(
    environment: Mapping[str, str], server_ready_event: threading.Event | None, loop: RestartLoop
) -> None:
    """Run the flow runner once Prefect's server is ready. The event is None for an external server."""
    while server_ready_event and not server_ready_event.is_set():
        if not loop.wait_for_next_poll():
            return
    options = ["--own-server"] if server_ready_event else []
    with ChildProcess([RUNNER_MODULE, *options], environment) as child:
        while loop.wait_for_next_poll():
            child.require_running()
            if server_ready_event and not server_ready_event.is_set():
                # A new runner marks the interrupted runs as Crashed, and starts the overdue ones.
                raise UnavailableError("the Prefect server stopped.")
            if child.uptime_seconds > _RUNNER_START_SECONDS:
                loop.error = None


def _is_prefect_responding(client: httpx.Client, api_url: str) -> bool:
    try:
        return client.get(f"{api_url}/health").is_success
    except httpx.HTTPError:
        return False


def _print_prefect_address(settings: Settings) -> None:
    print(f"Prefect's UI: http://127.0.0.1:{settings.prefect_port}", flush=True)
    if not get_configured_password():
        print(f"To see its password: cat {get_password_path(settings)}", flush=True)
