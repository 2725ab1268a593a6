from flarecast_ops.db.migrations import run_migration_script

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    run_migration_script("0013_flare_alerts.sql")
