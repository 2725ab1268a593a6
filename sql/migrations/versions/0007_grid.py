from flarecast_ops.db.migrations import run_migration_script

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    run_migration_script("0007_grid.sql")
