from flarecast_ops.db.migrations import run_migration_script

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    run_migration_script("0004_evidence.sql")
