"""Tests the configured database without creating, starting or migrating it."""

from sqlmodel import Session

from flarecast_ops.db.cluster import Cluster
from flarecast_ops.db.database import open_connection, resolve_database_url
from flarecast_ops.db.migrations import is_upgrade_needed
from flarecast_ops.db.query import create_driver_engine, execute_sql
from flarecast_ops.errors import UsageError
from flarecast_ops.settings import Settings

_FACTS_QUERY = """
SELECT current_setting('server_version'), to_regclass('installation') IS NOT NULL,
       current_setting('transaction_read_only') = 'off'
           AND coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)
"""


def probe_database(settings: Settings) -> str:
    """Return a description of a usable database.

    Raises:
        FlarecastError: The service could not use it. The message has the cause.
    """
    if not settings.database_url:
        cluster = Cluster(settings.home)
        bin_directory = cluster.find_bin_directory()
        if not cluster.data_directory.exists():
            return f"The first run will create the private cluster, with {bin_directory}."
        if not cluster.is_running():
            return "The private cluster is stopped. Any other command starts it."
    url = resolve_database_url(settings, create_if_missing=False)
    engine = create_driver_engine(lambda: open_connection(url))
    try:
        with Session(engine) as session:
            ((version, has_schema, is_writable),) = execute_sql(session, _FACTS_QUERY)
            if not is_writable:
                raise UsageError(
                    "The role cannot create tables. FLARECAST_DATABASE_URL must name a writable "
                    "database and its owner."
                )
            if not has_schema:
                return f"PostgreSQL {version}. The first run will create the tables."
            schema_state = "will be migrated" if is_upgrade_needed(session) else "is current"
            return f"PostgreSQL {version}. The schema {schema_state}."
    finally:
        engine.dispose()
