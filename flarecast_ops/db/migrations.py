"""Schema upgrades: Alembic's revisions and then the views, in one transaction.

Alembic decides which revisions are pending. Each applied revision is also logged in the table
`migration`, because releases 0.1.0 and 0.2.0 detect a newer database only by an unknown name in that
table. Its row `views` holds the digest of sql/views, which are re-created whenever they change.
"""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

from alembic import command, op
from alembic.config import Config
from alembic.runtime.migration import MigrationContext, MigrationInfo
from alembic.script import Script, ScriptDirectory
from sqlalchemy import Column, Connection, MetaData, Table, Text, inspect, select
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import Session

from flarecast_ops.errors import UsageError

_SQL_DIRECTORY = Path(str(files("flarecast_ops.sql")))
MIGRATIONS_DIRECTORY = _SQL_DIRECTORY / "migrations"
_VIEWS_LOG_NAME = "views"
_MIGRATION_LOG = Table(
    "migration",
    MetaData(),
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False),
)


class NewerSchemaError(UsageError):
    """The database has a migration from a newer release."""


def list_migration_names() -> list[str]:
    """Return every name that this release can write to the table `migration`."""
    return _list_log_names(_load_scripts(MIGRATIONS_DIRECTORY))


def is_upgrade_needed(session: Session) -> bool:
    """Return whether an Alembic revision is pending, or the views have changed.

    Raises:
        NewerSchemaError: The database has a migration that this release does not know.
    """
    connection, scripts = session.connection(), _load_scripts(MIGRATIONS_DIRECTORY)
    current_revision = _get_current_revision(connection)
    log = _load_log(connection)
    unknown_names = log.keys() - _list_log_names(scripts)
    if current_revision and current_revision not in (
        script.revision for script in scripts.walk_revisions()
    ):
        unknown_names.add(current_revision)
    if unknown_names:
        raise NewerSchemaError(
            f"This database was written by a newer flarecast-ops (unknown migration "
            f"{max(unknown_names)}), and was not modified. Upgrade flarecast-ops to open it."
        )
    has_current_views = log.get(_VIEWS_LOG_NAME) == _compute_digest(_read_views())
    return current_revision != scripts.get_current_head() or not has_current_views


def upgrade_schema(session: Session) -> None:
    """Apply the pending revisions and re-create the views. The caller holds the write lock."""
    if not is_upgrade_needed(session):
        return
    connection = session.connection()
    _MIGRATION_LOG.create(connection, checkfirst=True)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    logged_scripts = _load_log(connection).keys() - {_VIEWS_LOG_NAME}
    if logged_scripts and _get_current_revision(connection) is None:
        command.stamp(config, max(logged_scripts)[:4])  # release 0.1.0 did not use Alembic
    command.upgrade(config, "head")
    views = _read_views()
    _execute_script(connection, views)
    _write_log_entry(connection, _VIEWS_LOG_NAME, views)


def run_migration_script(file_name: str) -> None:
    """Execute a SQL file of sql/migrations. Call it from an Alembic revision's `upgrade`."""
    _execute_script(op.get_bind(), (MIGRATIONS_DIRECTORY / file_name).read_text("utf-8"))


def log_applied_revision(ctx: MigrationContext, step: MigrationInfo, **_: object) -> None:
    """Log a revision in the table `migration`. This is Alembic's `on_version_apply` callback.

    Every revision is logged, even one without a SQL file, so that older releases refuse the database.
    """
    if step.is_stamp:
        return
    assert ctx.connection and isinstance(step.up_revision, Script)
    path = MIGRATIONS_DIRECTORY / _get_log_name(step.up_revision)
    _write_log_entry(ctx.connection, path.name, path.read_text("utf-8") if path.exists() else "")


@cache
def _load_scripts(directory: Path) -> ScriptDirectory:
    return ScriptDirectory(directory)


def _get_current_revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _get_log_name(revision: Script) -> str:
    return f"{Path(revision.path).stem}.sql"


def _list_log_names(scripts: ScriptDirectory) -> list[str]:
    return [*map(_get_log_name, scripts.walk_revisions()), _VIEWS_LOG_NAME]


def _load_log(connection: Connection) -> dict[str, str]:
    """Return the digest of each logged script, by name."""
    if not inspect(connection).has_table(_MIGRATION_LOG.name):
        return {}
    return {row.name: row.digest for row in connection.execute(select(_MIGRATION_LOG))}


def _write_log_entry(connection: Connection, name: str, script: str) -> None:
    digest = _compute_digest(script)
    connection.execute(
        insert(_MIGRATION_LOG)
        .values(name=name, digest=digest)
        .on_conflict_do_update(index_elements=["name"], set_={"digest": digest})
    )


def _execute_script(connection: Connection, script: str) -> None:
    connection.exec_driver_sql(script, execution_options={"no_parameters": True})


def _read_views() -> str:
    paths = sorted((_SQL_DIRECTORY / "views").glob("*.sql"))
    return "\n".join(path.read_text("utf-8") for path in paths)


def _compute_digest(script: str) -> str:
    return hashlib.sha256(script.encode()).hexdigest()
