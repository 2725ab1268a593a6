"""A client for Prefect's REST API, and a runner for its processes."""

import os
import signal
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.waiting import wait_until


class PrefectApi:
    def __init__(self, port, password):
        self.port, self.url, self.auth = port, f"http://127.0.0.1:{port}/api", password.split(":")
        self._client = httpx.Client(base_url=self.url, auth=tuple(self.auth), timeout=60)

    def send_request(self, method, path, **options):
        """Retry a 503, which the server returns while its SQLite file is busy."""

        def try_request():
            response = self._client.request(method, path, **options)
            return response.status_code != 503 and response

        return wait_until(try_request, 90).raise_for_status().json()

    def post_json(self, path, **body):
        return self.send_request("POST", path, json=body)

    def list_deployments(self):
        return {
            deployment["name"]: deployment for deployment in self.post_json("deployments/filter")
        }

    def list_runs(self, name, **run_filter):
        deployment_filter = {"name": {"any_": [name]}}
        return self.post_json(
            "flow_runs/filter",
            deployments=deployment_filter,
            flow_runs=run_filter,
            sort="EXPECTED_START_TIME_ASC",
        )

    def find_startup_run(self, name):
        """Return the run that `serve` created at its last start, ignoring scheduled runs."""
        return wait_until(
            lambda: [run for run in self.list_runs(name) if not run["auto_scheduled"]]
        )[-1]

    def start_run(self, name, **parameters):
        return self.post_json(
            f"deployments/{self.list_deployments()[name]['id']}/create_flow_run",
            parameters=parameters,
        )

    def wait_for_final_state(self, run, timeout_seconds=240):
        def get_state():
            return self.send_request("GET", f"flow_runs/{run['id']}")["state"]

        try:
            wait_until(
                lambda: get_state()["type"] in ("COMPLETED", "FAILED", "CRASHED"),
                timeout_seconds,
                interval_seconds=1,
            )
        except TimeoutError:
            raise TimeoutError(f"The run {run['name']} has no final state: {get_state()}") from None
        state = get_state()
        return f"{state['name']}: {state['message']}" if state["message"] else state["name"]

    def list_run_records(self, kind, run):
        return self.post_json(f"{kind}/filter", flow_runs={"id": {"any_": [run["id"]]}})


@contextmanager
def run_process(command, stop_timeout_seconds=60, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(stop_timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
