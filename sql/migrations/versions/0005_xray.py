from flarecast_ops.db.migrations import run_migration_script

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    run_migration_script("0005_xray.sql")
