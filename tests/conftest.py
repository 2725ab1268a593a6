"""Every test gets a real PostgreSQL database of its own, and services only on loopback."""

import gc
import os
from contextlib import ExitStack
from itertools import count

import psycopg
import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from flarecast_ops.core.time import to_utc
from flarecast_ops.db.cluster import Cluster
from flarecast_ops.db.database import Database
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.forecasting.replay import replay_forecasts
from flarecast_ops.models.promotion import retrain_model
from flarecast_ops.settings import Settings, load_settings
from tests.support.helpers import NOW, run_sql, store_batches
from tests.support.mailbox import Mailbox
from tests.support.upstream import MockUpstream

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run the slowest tests first, so that the workers finish together."""
    slowest_modules = (
        "test_prefect.py",
        "test_real_data.py",
        "test_fault_recovery.py",
        "test_paper.py",
    )
    items.sort(key=lambda item: item.path.name not in slowest_modules)


def pytest_collection_finish():
    """Keep the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


class DatabaseServer:
    def __init__(self, cluster):
        self.cluster, self._database_numbers = cluster, count()

    def get_url(self, name):
        return self.cluster.url.replace("/flarecast?", f"/{name}?")

    def create_database(self, template="template0", name=None):
        name = name or f"test_{next(self._database_numbers)}"
        with psycopg.connect(self.cluster.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.get_url(name)

    def drop_database(self, url):
        # Only the superuser may terminate an autovacuum worker that is connected.
        with psycopg.connect(self.cluster.url, user="postgres", autocommit=True) as connection:
            connection.execute(
                f"DROP DATABASE {psycopg.conninfo.conninfo_to_dict(url)['dbname']} (FORCE)"
            )


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("FLARECAST_", "PREFECT_"))]:
            patch.delenv(name)
        patch.setenv("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
        patch.setenv("DO_NOT_TRACK", "1")
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield


@pytest.fixture(autouse=True)
def upstream(monkeypatch, tmp_path):
    """The mock services, which return 404 until a test sets `sun`. Stops any private cluster."""
    with MockUpstream() as mock_upstream:
        for name, value in (
            mock_upstream.environment | {"FLARECAST_HOME": tmp_path / "home"}
        ).items():
            monkeypatch.setenv(name, str(value))
        yield mock_upstream
    Cluster(tmp_path / "home").stop()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    cluster.start()
    with psycopg.connect(cluster.url, user="postgres", autocommit=True) as connection:
        for setting in ("fsync", "full_page_writes"):
            connection.execute(f"ALTER SYSTEM SET {setting} = off")
        connection.execute("SELECT pg_reload_conf()")
    server = DatabaseServer(cluster)
    # A template with the schema and no installation row, so that the migrations run once.
    with Database(Settings(database_url=server.create_database(name="migrated"))) as database:
        run_sql(database, "DELETE FROM installation")
    yield server
    cluster.stop()


@pytest.fixture
def new_database(server, monkeypatch):
    """A factory that opens a new database and points FLARECAST_DATABASE_URL at it."""
    with ExitStack() as exit_stack:

        def create_database(template="migrated", **settings):
            url = server.create_database(template)
            exit_stack.callback(server.drop_database, url)
            monkeypatch.setenv("FLARECAST_DATABASE_URL", url)
            return exit_stack.enter_context(Database(Settings(**settings)))

        yield create_database


@pytest.fixture
def database(new_database):
    return new_database()


@pytest.fixture(scope="session")
def sun():
    return simulate_sun(to_utc("2021-01-01"), to_utc("2022-07-01"), sharp_every_hours=6)


@pytest.fixture(scope="session")
def _replayed_template(server, sun):
    with Database(
        Settings(database_url=server.create_database(name="replayed")), simulated=True
    ) as database:
        store_batches(database, sun)
        retrain_model(database, to_utc("2021-11-01"), NOW)
        replay_forecasts(
            database, to_utc("2021-11-01"), to_utc("2022-03-31"), NOW, retrain_yearly=False
        )


@pytest.fixture
def replayed(_replayed_template, new_database):
    """The simulated Sun, a model trained until November 2021, and five months of its forecasts."""
    return new_database("replayed")


@pytest.fixture
def mailbox(monkeypatch):
    with Mailbox() as smtp_server:
        for name, value in smtp_server.environment.items():
            monkeypatch.setenv(name, value)
        yield smtp_server


@pytest.fixture
def settings():
    """A loader, since fixtures and tests change the settings."""
    return load_settings
