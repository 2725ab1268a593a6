import logging
import re

import pytest

from flarecast_ops.core.time import HOUR
from flarecast_ops.notifications.repository.subscribers import ensure_signing_key
from flarecast_ops.notifications.unsubscribe import create_unsubscribe_token
from tests.support.helpers import query_rows
from tests.support.mailbox import get_html, get_plain_text, subscribe_target

RECIPIENT = "o'duty+flares@example.org"
OTHER_RECIPIENT = "other@example.org"
ONE_CLICK_FORM = {"List-Unsubscribe": "One-Click"}


@pytest.fixture
def recipients(service):
    subscribe_target(service.database, RECIPIENT, "C:1", daily=False)
    subscribe_target(service.database, OTHER_RECIPIENT)


@pytest.fixture
def token(service, recipients):
    with service.database.transaction() as session:
        return create_unsubscribe_token(RECIPIENT, ensure_signing_key(session))


@pytest.fixture
def emails(service, recipients, mailbox, upstream):
    """Run the 08:00 cycle, and return its emails by recipient: one alert and one bulletin."""
    upstream.now += 8 * HOUR
    service.run_live_cycle()
    return {str(message["To"]): message for message in mailbox.messages}


def load_addresses(service):
    return {
        address for (address,) in query_rows(service.database, "SELECT address FROM subscriber")
    }


def test_alert_links_to_permanent_page_of_its_run(client, emails, service, upstream):
    text = get_plain_text(emails[RECIPIENT])
    page_url, _ = re.findall(r"http://\S+", text)
    assert "/hourly/2026-12-01T08" in page_url
    html = client.get(page_url).text
    assert re.search(r"≥M (\S+),", text)[1].replace(">", "&gt;") in html
    upstream.now += HOUR
    service.run_live_cycle()
    assert client.get(page_url).text == html


def test_each_email_has_its_recipients_one_click_link(client, emails, service):
    alert, bulletin = emails[RECIPIENT], emails[OTHER_RECIPIENT]
    _, alert_url = re.findall(r"http://\S+", get_plain_text(alert))
    assert alert["List-Unsubscribe"] == f"<{alert_url}>"
    assert alert["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    bulletin_url = bulletin["List-Unsubscribe"].strip("<>")
    assert bulletin_url != alert_url
    assert bulletin_url in get_html(bulletin)
    client.post(alert_url, data=ONE_CLICK_FORM)
    assert load_addresses(service) == {OTHER_RECIPIENT}


def test_invalid_token_is_rejected(client, token, service):
    for invalid_token in (create_unsubscribe_token(RECIPIENT, "another key"), token[:-3]):
        assert client.post(f"/unsubscribe/{invalid_token}").status_code == 404
    assert load_addresses(service) == {RECIPIENT, OTHER_RECIPIENT}


def test_get_and_head_do_not_unsubscribe(client, token, service):
    assert client.head(f"/unsubscribe/{token}").is_success
    html = client.get(f"/unsubscribe/{token}").text
    assert "o&#39;duty" in html
    assert "<form" in html
    assert load_addresses(service) == {RECIPIENT, OTHER_RECIPIENT}


def test_post_unsubscribes_idempotently(client, token, service):
    for _ in range(2):
        response = client.post(f"/unsubscribe/{token}", data=ONE_CLICK_FORM)
        assert response.status_code == 200
        assert "o&#39;duty" in response.text
        assert "<form" not in response.text
    assert load_addresses(service) == {OTHER_RECIPIENT}


def test_token_is_not_logged(client, token, caplog):
    caplog.set_level(logging.DEBUG, "uvicorn")
    client.get(f"/unsubscribe/{token}")
    client.post(f"/unsubscribe/{token}")
    server_log = [record.getMessage() for record in caplog.records if record.name != "httpx"]
    assert token not in str(server_log)
