from flarecast_ops.db.migrations import run_migration_script

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    run_migration_script("0015_data_repairs.sql")
