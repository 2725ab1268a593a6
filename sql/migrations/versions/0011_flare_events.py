from flarecast_ops.db.migrations import run_migration_script

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    run_migration_script("0011_flare_events.sql")
