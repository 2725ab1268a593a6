"""Times the delivery of flare alerts to 2,000 subscribers, through a server that takes 100 ms each.

Run `python -m benchmarks.delivery`. It exits 1 if a target is missed.
"""

import argparse
import smtplib
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.support import create_installation
from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.time import HOUR, get_current_time
from flarecast_ops.db.database import Database
from flarecast_ops.notifications.messages import Message, MessageKind
from flarecast_ops.notifications.outbox import enqueue_message
from flarecast_ops.notifications.sender import MessageSender
from flarecast_ops.settings import Settings, load_settings
from tests.support.mailbox import Mailbox
from tests.support.outbox import make_addresses
from tests.support.waiting import wait_until

MESSAGE_SECONDS = 0.1
SUBSCRIBER_COUNT, TARGET_SECONDS = 2000, 75
X1_ADDRESS = "x1@example.org"
FLOOR_MESSAGES_PER_CONNECTION = 50
TEXT = "Simulated flare alert, of about the length of a real one.\n" * 20


def enqueue_alert(
    database: Database, settings: Settings, severity: Severity, addresses: list[str]
) -> None:
    now, subject = get_current_time(), severity.name
    message = Message(
        subject, MessageKind.FLARE_ALERT, subject, TEXT, now + HOUR, severity=severity
    )
    with database.write_transaction("queue") as session:
        enqueue_message(session, settings, message.encode_content(now, simulated=True), addresses)


def measure_floor_seconds(mailbox: Mailbox, connection_count: int) -> float:
    """Extrapolate the time that bare smtplib needs, with no database and no message building."""

    def send_batch(_: int) -> None:
        with smtplib.SMTP("127.0.0.1", mailbox.port) as client:
            for address in make_addresses(FLOOR_MESSAGES_PER_CONNECTION):
                client.sendmail("desk@example.org", [address], TEXT)

    started_at = time.monotonic()
    with ThreadPoolExecutor(connection_count) as executor:
        list(executor.map(send_batch, range(connection_count)))
    return (time.monotonic() - started_at) * SUBSCRIBER_COUNT / len(mailbox.received)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with (
        create_installation(FLARECAST_WEB_URL="http://127.0.0.1:8420") as (_, _, mailbox),
        Database(settings := load_settings()) as database,
        MessageSender(database, settings, get_current_time) as sender,
    ):
        mailbox.delay_seconds = MESSAGE_SECONDS
        floor_seconds = measure_floor_seconds(mailbox, settings.smtp_connections)
        mailbox.received.clear()

        def wait_for_count(count: int) -> None:
            wait_until(lambda: len(mailbox.received) >= count, 600, interval_seconds=0.05)

        started_at, cpu_started_at = time.monotonic(), time.process_time()
        enqueue_alert(database, settings, Severity.R1, make_addresses(SUBSCRIBER_COUNT))
        sender.wake()
        wait_for_count(SUBSCRIBER_COUNT // 2)
        enqueue_alert(database, settings, Severity.R3, [X1_ADDRESS])
        count_before_x1, x1_enqueued_at = len(mailbox.received), time.monotonic()
        sender.wake()
        wait_until(lambda: X1_ADDRESS in mailbox.recipients, interval_seconds=0.01)
        x1_seconds = time.monotonic() - x1_enqueued_at
        wait_for_count(SUBSCRIBER_COUNT + 1)
        total_seconds = time.monotonic() - started_at
        cpu_ms = 1000 * (time.process_time() - cpu_started_at) / SUBSCRIBER_COUNT
        recipients = mailbox.recipients

    overtaking_count = recipients.index(X1_ADDRESS) - count_before_x1
    duplicate_count = len(recipients) - len(set(recipients))
    print(f"All {SUBSCRIBER_COUNT} alerts: {total_seconds:.1f} s (target {TARGET_SECONDS} s)")
    print(f"Bare smtplib on {settings.smtp_connections} connections: {floor_seconds:.1f} s")
    print(f"CPU for each message, with the SMTP server but not PostgreSQL: {cpu_ms:.1f} ms")
    print(f"X1 alert: {x1_seconds:.2f} s, after {overtaking_count} M1 alerts")
    print(f"Duplicates: {duplicate_count}")
    # Those in progress when it was enqueued, and those that ran beside it on other connections.
    max_overtaking_count = 2 * settings.smtp_connections - 1
    if total_seconds > TARGET_SECONDS or overtaking_count > max_overtaking_count or duplicate_count:
        sys.exit(1)


if __name__ == "__main__":
    main()
