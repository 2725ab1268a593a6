from flarecast_ops.db.migrations import run_migration_script

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    run_migration_script("0010_scores.sql")
