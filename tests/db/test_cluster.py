import os
import stat
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from flarecast_ops.db.cluster import Cluster
from flarecast_ops.errors import UnavailableError
from tests.support.helpers import run_cli


def test_concurrent_commands_create_one_private_cluster_under_a_long_path(tmp_path, monkeypatch):
    home = tmp_path / ("long path with spaces " * 5)
    monkeypatch.setenv("FLARECAST_HOME", str(home))
    cluster = Cluster(home)
    expected_settings = {"listen_addresses": "", "fsync": "on", "is_superuser": "off"}
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: run_cli("subscribers", "add", "a@example.org"), range(2)))
        with psycopg.connect(run_cli("db", "url").stdout.strip()) as connection:
            server_settings = {
                name: connection.execute(f"SHOW {name}").fetchone()[0] for name in expected_settings
            }
        assert server_settings == expected_settings
        assert stat.S_IMODE((home / "postgres").stat().st_mode) == 0o700
        assert (home / "postgres").stat().st_uid == os.geteuid()
        run_cli("db", "stop")
        assert not cluster.is_running()
    finally:
        cluster.stop()


def test_cluster_of_an_uninstalled_major_version_is_not_modified(tmp_path):
    cluster = Cluster(tmp_path)
    cluster.data_directory.mkdir(parents=True)
    (cluster.data_directory / "PG_VERSION").write_text("99\n")
    with pytest.raises(UnavailableError, match="PostgreSQL 99"):
        cluster.start()
    assert [path.name for path in cluster.data_directory.iterdir()] == ["PG_VERSION"]
