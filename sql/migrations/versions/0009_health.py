from flarecast_ops.db.migrations import run_migration_script

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_migration_script("0009_health.sql")
