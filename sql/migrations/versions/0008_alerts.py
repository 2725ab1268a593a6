from flarecast_ops.db.migrations import run_migration_script

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    run_migration_script("0008_alerts.sql")
