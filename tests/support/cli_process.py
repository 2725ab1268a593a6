"""Runs the CLI in a process of its own, forked from a server that has imported the libraries.

This saves over a second for each command. The product's own modules are imported afresh each time.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_TIMEOUT_SECONDS = 400
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        __name__,
        "alembic.command",
        "astropy.coordinates",
        "httpx",
        "jinja2",
        "lightgbm",
        "matplotlib.figure",
        "pandas",
        "psycopg",
        "pydantic_settings",
        "scipy.stats",
        "sqlalchemy.dialects.postgresql",
        "sqlmodel",
        "typer",
    ]
)


def run_cli_process(arguments):
    """Run `flarecast-ops ARGUMENTS` with this process's environment, and return a CompletedProcess."""
    with tempfile.TemporaryDirectory() as directory:
        output_paths = [Path(directory, name) for name in ("stdout", "stderr")]
        process = _context.Process(
            target=_run_main, args=(arguments, dict(os.environ), output_paths)
        )
        process.start()
        process.join(_TIMEOUT_SECONDS)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, _TIMEOUT_SECONDS)
        outputs = (path.read_text() for path in output_paths)
        return subprocess.CompletedProcess(arguments, process.exitcode, *outputs)


def _run_main(arguments, environment, output_paths):
    for stream, path in zip((sys.stdout, sys.stderr), output_paths, strict=True):
        with path.open("w") as output_file:
            os.dup2(output_file.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.argv = ["flarecast-ops", *arguments]
    runpy.run_module("flarecast_ops", run_name="__main__")
