from flarecast_ops.db.migrations import run_migration_script

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    run_migration_script("0002_ledger.sql")
