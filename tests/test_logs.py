import json
import logging
import subprocess
import sys

import pytest

from flarecast_ops.logs import configure_logging
from flarecast_ops.service.prefect_environment import build_child_environment

logger = logging.getLogger("flarecast_ops.example")


@pytest.fixture
def read_log(settings, monkeypatch, capsys):
    """A function that configures logging from the given settings, runs `emit`, and returns the log."""
    monkeypatch.setattr(logging.root, "handlers", [])
    original_factory = logging.getLogRecordFactory()

    def capture_log(emit, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"FLARECAST_{name.upper()}", value)
        configure_logging(settings())
        emit()
        return capsys.readouterr().err

    yield capture_log
    logging.setLogRecordFactory(original_factory)
    logging.getLogger("flarecast_ops").setLevel(logging.NOTSET)


@pytest.mark.parametrize(
    ("level", "expected_line_count"), [("debug", 3), ("INFO", 2), ("", 1), ("error", 0)]
)
def test_level_selects_the_records(read_log, level, expected_line_count):
    def emit_each_level():
        for record_level in (logging.DEBUG, logging.INFO, logging.WARNING):
            logger.log(record_level, "text")
        logging.getLogger("some_library").debug("a URL")

    assert len(read_log(emit_each_level, log_level=level).splitlines()) == expected_line_count


def test_json_record_is_one_line(read_log):
    (line,) = read_log(lambda: logger.warning("two\n%s", "lines"), log_format="json").splitlines()
    record = json.loads(line)
    assert record.pop("time").endswith("+00:00")
    assert record == {"level": "WARNING", "logger": logger.name, "message": "two\nlines"}


@pytest.mark.parametrize("log_format", ["text", "json"])
@pytest.mark.parametrize(
    "text",
    [
        "login failed for p@ss-hunter2",
        "login failed for p%40ss-hunter2",
        "https://other:hunter2@example.org/path",
        "host=db password=hunter2 user=me",
        "whsec_hunter2+/=",
        "POST /unsubscribe/abc.hunter2",
    ],
)
def test_secret_is_removed_from_messages_and_tracebacks(read_log, log_format, text):
    def emit_exception():
        try:
            raise ValueError(text)
        except ValueError:
            logger.exception("Failed: %s", text)

    log = read_log(
        emit_exception,
        log_format=log_format,
        smtp_url="smtp://me:p%40ss-hunter2@127.0.0.1",
        mail_from="me@example.org",
    )
    assert "ValueError" in log and log.count("***") == 2
    assert "hunter2" not in log


def test_prefect_processes_log_json_at_the_configured_level(settings, monkeypatch):
    monkeypatch.setenv("FLARECAST_LOG_FORMAT", "json")
    script = (
        "import prefect.logging, prefect.logging.configuration as c; c.setup_logging(); "
        "log = prefect.logging.get_logger('runner'); log.info('hidden'); log.warning('[b]shown' * 40)"
    )
    environment = build_child_environment(settings())
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert [json.loads(line)["message"] for line in result.stderr.splitlines()] == ["[b]shown" * 40]
