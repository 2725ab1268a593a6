from flarecast_ops.db.migrations import run_migration_script

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    run_migration_script("0014_nowcasts.sql")
