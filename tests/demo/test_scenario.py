"""The `demo` command."""

import json
import re
from email import message_from_bytes, policy

import pytest

from flarecast_ops.db.cluster import Cluster
from flarecast_ops.db.database import Database, DatabaseNotFoundError
from flarecast_ops.demo.scenario import build_demo_settings, create_demo_database
from flarecast_ops.errors import UsageError
from tests.support.helpers import compute_table_digests, long_test, query_rows, run_cli
from tests.support.manual import run_api_example

UNUSED_WEB_URL = "http://127.0.0.1:9"


def read_subjects(mail_directory):
    return [
        str(message_from_bytes(file.read_bytes(), policy=policy.default)["Subject"])
        for file in mail_directory.iterdir()
    ]


@long_test
def test_demo_runs_end_to_end_in_isolation(
    database, upstream, mailbox, settings, tmp_path, monkeypatch
):
    """One test covers the whole scenario, because each run of the demo trains a model."""
    original_digests = compute_table_digests(database)
    site_directory = tmp_path / "site"
    demo_settings = build_demo_settings(settings(), site_directory, UNUSED_WEB_URL)

    earlier_page = site_directory / "events/1.html"
    earlier_page.parent.mkdir(parents=True)
    earlier_page.write_text("<title>SIMULATED: an earlier demo's flare</title>")

    stdout = run_cli("demo", "--out", site_directory).stdout

    assert "SIMULATED" in stdout
    assert not earlier_page.exists()
    assert str(site_directory / "index.html") in stdout
    assert "flare.started" in stdout
    assert {subject[:12] for subject in read_subjects(demo_settings.home / "mail")} == {
        "[SIMULATED] "
    }
    assert json.loads((site_directory / "latest.json").read_text())["simulated"] is True
    assert re.search(r"200 +/health", stdout)
    assert f"FLARECAST_HOME={demo_settings.home} flarecast-ops now" in stdout
    assert compute_table_digests(database) == original_digests
    assert upstream.requests == []
    assert mailbox.received == []
    assert not (demo_settings.home / "postgres/data/postmaster.pid").exists()

    # The manual's API example runs on the demo's database, and the next demo replaces it.
    monkeypatch.delenv("FLARECAST_DATABASE_URL")
    monkeypatch.setenv("FLARECAST_HOME", str(demo_settings.home))
    with Cluster(demo_settings.home).use_exclusively():
        run_api_example()
    with create_demo_database(demo_settings) as new_database:
        assert query_rows(new_database, "TABLE outbox") == []


def test_missing_database_error_names_demo_home(settings):
    demo_home = build_demo_settings(settings(), None, UNUSED_WEB_URL).home
    Cluster(demo_home).data_directory.mkdir(parents=True)
    with pytest.raises(DatabaseNotFoundError, match=re.escape(f"FLARECAST_HOME={demo_home}")):
        Database(settings(), create_if_missing=False)


def test_demo_refuses_to_replace_real_database(settings):
    demo_settings = build_demo_settings(settings(), None, UNUSED_WEB_URL)
    with Database(demo_settings):
        pass
    expected_path = re.escape(str(demo_settings.home))
    for _ in range(2):  # the second attempt shows that the first deleted nothing
        with pytest.raises(UsageError, match=expected_path), create_demo_database(demo_settings):
            pass
