"""Alembic's entry point. The caller provides the connection and owns its transaction."""

from alembic import context

from flarecast_ops.db.migrations import log_applied_revision

context.configure(
    connection=context.config.attributes["connection"], on_version_apply=log_applied_revision
)
context.run_migrations()
