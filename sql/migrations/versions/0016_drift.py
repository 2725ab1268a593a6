from flarecast_ops.db.migrations import run_migration_script

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    run_migration_script("0016_drift.sql")
