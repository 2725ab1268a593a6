from flarecast_ops.db.migrations import run_migration_script

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    run_migration_script("0006_imports.sql")
