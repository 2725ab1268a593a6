from flarecast_ops.db.migrations import run_migration_script

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    run_migration_script("0012_delivery.sql")
