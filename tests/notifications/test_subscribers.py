import io
import logging
import sys

import psycopg
import pytest
import typer

from flarecast_ops.cli.subscribers import commands
from flarecast_ops.core.time import HOUR
from flarecast_ops.db.backup import create_backup, restore_backup
from flarecast_ops.errors import FlarecastError, UnavailableError, UsageError
from flarecast_ops.notifications import subscribers
from flarecast_ops.notifications.delivery import TEST_MESSAGE_SUBJECT
from flarecast_ops.notifications.messages import Message, MessageKind
from flarecast_ops.notifications.outbox import enqueue_message
from flarecast_ops.notifications.repository.subscribers import ensure_signing_key
from flarecast_ops.notifications.subscribers import parse_alert_rule, parse_flare_alert_class
from tests.support.helpers import NOW, query_rows, query_scalar
from tests.support.mailbox import subscribe_target
from tests.support.outbox import make_addresses
from tests.support.webhook import SECRET

RECIPIENT = "duty@example.org"


@pytest.fixture
def run_command(capsys):
    """Return a function that runs `subscribers ...` in this process, and returns its stdout."""

    def run_command(*arguments):
        typer.main.get_command(commands)(list(arguments), standalone_mode=False)
        return capsys.readouterr().out

    return run_command


def find_recipient_row(output):
    """Return the table row of RECIPIENT, with its whitespace normalized."""
    (row,) = (line for line in output.splitlines() if RECIPIENT in line)
    return " ".join(row.split())


def test_add_prints_alert_rules_with_escalations(database, run_command):
    output = run_command("add", RECIPIENT, "--alert", "M:50", "--alert", "X:10")
    assert "≥M at 50% (escalating at 75%, 90%); ≥X at 10%" in output


def test_add_merges_with_existing_subscription(database, run_command):
    run_command("add", RECIPIENT, "--alert", "M:50", "--alert", "X:10", "--no-daily")
    output = run_command("add", RECIPIENT.upper(), "--alert", "M:85", "--on-flare", "m5")
    row = find_recipient_row(output)
    assert row.startswith(f"{RECIPIENT} no ≥M at 50%, 85%; ≥X at 10%")
    assert row.endswith("from M5")
    assert find_recipient_row(run_command("list")) == row


def test_replace_resets_omitted_options(database, run_command):
    run_command(
        "add", RECIPIENT, "--alert", "M:50", "--alert", "X:10", "--no-daily", "--on-flare", "M5"
    )
    output = run_command("add", RECIPIENT, "--alert", "X:95", "--replace")
    assert find_recipient_row(output) == f"{RECIPIENT} yes ≥X at 95% none"


@pytest.mark.parametrize(
    ("text", "expected_rule"),
    [
        ("X:0.5", ("X", 0.005)),
        ("M:1", ("M", 0.01)),
        ("≥m5 = 12.5%", ("M5", 0.125)),
        (">=C:99", ("C", 0.99)),
    ],
)
def test_alert_rule_number_is_a_percentage(text, expected_rule):
    assert parse_alert_rule(text) == expected_rule


@pytest.mark.parametrize("text", ["M", "M50", "M:0", "M:100", "B:5", "M2:5", "M:-1", "M:nan", ""])
def test_invalid_alert_rule_is_rejected(text):
    with pytest.raises(UsageError, match=repr(text)):
        parse_alert_rule(text)


@pytest.mark.parametrize(
    ("text", "expected_flux"),
    [("M5", 5e-5), ("x", 1e-4), ("M2.5", 2.5e-5), ("X10", 1e-3), ("≥C7", 7e-6)],
)
def test_flare_class_parses_to_exact_flux(text, expected_flux):
    assert parse_flare_alert_class(text) == expected_flux


@pytest.mark.parametrize("text", ["", "B5", "M0.5", "5", "M5:50"])
def test_invalid_flare_class_is_rejected(text):
    with pytest.raises(UsageError, match=repr(text)):
        parse_flare_alert_class(text)


@pytest.mark.parametrize(
    "address", ["nobody", "a@b.org\nBcc: c@d.org", "a@b.org, c@d.org", "A <a@b.org>", "é@b.org"]
)
def test_invalid_address_rolls_back_add(database, run_command, address):
    with pytest.raises(UsageError) as error:
        run_command("add", RECIPIENT, address)
    assert repr(address) in str(error.value)
    assert query_rows(database, "SELECT * FROM subscriber") == []


def test_invalid_address_in_later_batch_adds_nobody(database, run_command):
    with pytest.raises(UsageError):
        run_command("add", *make_addresses(25), "nobody")
    assert query_rows(database, "SELECT * FROM subscriber") == []


def test_unknown_address_in_later_batch_removes_nobody(database, run_command, monkeypatch):
    monkeypatch.setattr(subscribers, "_BATCH_SIZE", 2)
    run_command("add", *make_addresses(3))
    with pytest.raises(UsageError):
        run_command("remove", *make_addresses(3), RECIPIENT)
    assert query_scalar(database, "SELECT count(*) FROM subscriber") == 3


def test_queue_lock_is_free_between_batches(database, monkeypatch):
    monkeypatch.setattr(subscribers, "_BATCH_SIZE", 2)
    results = subscribers.apply_to_targets(database, make_addresses(5), subscribers.add_subscriber)
    next(results)
    with database.acquire_job_lock("queue", wait=False) as is_acquired:
        assert is_acquired
        assert query_scalar(database, "SELECT count(*) FROM subscriber") == 2
    list(results)
    assert query_scalar(database, "SELECT count(*) FROM subscriber") == 5


def test_empty_subscription_is_rejected(database, run_command):
    with pytest.raises(UsageError, match="--no-daily"):
        run_command("add", RECIPIENT, "--no-daily")


def test_channel_url_from_stdin_identifies_same_subscriber(
    database, run_command, webhook, monkeypatch
):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{webhook.url}\r\n\n"))
    run_command("add", "-")
    run_command("add", webhook.url, "--on-flare", "X1")
    assert query_rows(database, "SELECT flare_flux FROM subscriber") == [(1e-4,)]


def test_commands_print_channel_name_and_never_url(database, run_command, webhook):
    outputs = [run_command("add", webhook.url), run_command("list")]
    channel_name = query_scalar(database, "SELECT address FROM subscriber")
    outputs.append(run_command("test", channel_name))
    assert channel_name.startswith("json-")
    assert all(channel_name in output for output in outputs)
    outputs.append(run_command("test", webhook.url))
    assert not any(SECRET in output or webhook.host in output for output in outputs)


def test_test_command_accepts_channel_name_or_url(database, run_command, webhook):
    run_command("test", subscribe_target(database, webhook.url).address, webhook.url)
    assert webhook.titles == [TEST_MESSAGE_SUBJECT] * 2


def test_remove_deletes_channel_url(database, run_command, webhook):
    subscribe_target(database, webhook.url)
    run_command("remove", webhook.url)
    assert query_rows(database, "SELECT * FROM channel") == []


def test_test_command_posts_to_ntfy(run_command, webhook):
    run_command("test", f"ntfy://{webhook.host}/flares?mode=private")
    (payload,) = webhook.received
    assert (payload["topic"], payload["title"]) == ("flares", TEST_MESSAGE_SUBJECT)
    assert payload["message"]


def test_test_command_sends_email_without_footer_placeholder(run_command, mailbox):
    assert RECIPIENT in run_command("test", RECIPIENT)
    (message,) = mailbox.messages
    assert "footer" not in message.get_content()


def test_test_command_reports_smtp_rejection(run_command, mailbox):
    reply = mailbox.rcpt_replies[RECIPIENT] = "550 5.1.1 No such user"
    with pytest.raises(UnavailableError, match=reply):
        run_command("test", RECIPIENT)


@pytest.mark.parametrize("action", ["add", "remove", "test"])
@pytest.mark.parametrize(
    "url_template",
    ["nosuch://127.0.0.1/{}", "json:/127.0.0.1/{}", "127.0.0.1/{}", "json://a:{}@[::1"],
)
def test_malformed_url_is_redacted_from_errors_and_logs(
    database, run_command, caplog, action, url_template
):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(FlarecastError) as error:
        run_command(action, url_template.format(SECRET))
    assert SECRET not in str(error.value) + caplog.text


def dump_readable_data(url, **connection_options):
    """Return every row and column statistic that the connection's role can read, as text."""
    with psycopg.connect(url, **connection_options) as connection:
        table_names = connection.execute(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'"
        ).fetchall()
        tables = [connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in table_names]
        return str([tables, connection.execute("SELECT s::text FROM pg_stats s").fetchall()])


def test_role_with_default_privileges_cannot_read_secrets(database, settings, webhook, tmp_path):
    """Default privileges apply to a restored table, as they do to one that a migration adds."""
    channel_name = subscribe_target(database, webhook.url).address
    subscribe_target(database, RECIPIENT, "M:50")
    message = Message("flare", MessageKind.FLARE_ALERT, "flare", "text", NOW + HOUR)
    with database.write_transaction("queue") as session:
        enqueue_message(
            session, settings(), message.encode_content(NOW, simulated=False), [channel_name]
        )
        signing_key = ensure_signing_key(session)
    with psycopg.connect(database.url, autocommit=True) as connection:
        connection.execute(
            """
            CREATE ROLE early_analyst LOGIN;
            GRANT SELECT ON ALL TABLES IN SCHEMA public TO early_analyst;
            ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO early_analyst;
            REVOKE SELECT ON subscriber, outbox, mailing FROM early_analyst;
            """
        )
    create_backup(database.url, tmp_path / "backup")
    restore_backup(database.url, tmp_path / "backup", now=NOW, replace=True)

    secrets = [SECRET, signing_key, RECIPIENT]
    owner_dump = dump_readable_data(database.url)
    analyst_dump = dump_readable_data(database.url, user="early_analyst")
    assert [secret for secret in secrets if secret in owner_dump] == secrets
    assert [secret for secret in secrets if secret in analyst_dump] == []
