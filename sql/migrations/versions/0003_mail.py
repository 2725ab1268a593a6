from flarecast_ops.db.migrations import run_migration_script

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    run_migration_script("0003_mail.sql")
