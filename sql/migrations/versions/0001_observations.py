from flarecast_ops.db.migrations import run_migration_script

revision = "0001"
down_revision = None


def upgrade() -> None:
    run_migration_script("0001_observations.sql")
