import email
import email.policy
from dataclasses import replace

import pytest

from flarecast_ops.notifications.email import EmailHeaders, build_email, encode_email_body
from flarecast_ops.notifications.unsubscribe import UnsubscribeInfo
from tests.support.helpers import NOW
from tests.support.mailbox import get_html, get_plain_text

HEADERS = EmailHeaders("Météo <desk@example.org>", "a@example.org", "Test", NOW, "<1@example.org>")
URL = f"https://example.org/unsubscribe/{'x' * 150}"
UNSUBSCRIBE = UnsubscribeInfo(URL, f'<a href="{URL}">é</a>', {"List-Unsubscribe": f"<{URL}>"})
#: A bulletin's body as the releases store it. Release 0.1.0 has no footer placeholders.
STORED_BODY = """\
MIME-Version: 1.0
Content-Type: multipart/alternative; boundary="outer"

--outer
Content-Type: text/plain; charset="utf-8"
Content-Transfer-Encoding: quoted-printable

=E2=89=A5M 40%
{text_placeholder}
--outer
Content-Type: multipart/related; boundary="inner"

--inner
Content-Type: text/html; charset="utf-8"
Content-Transfer-Encoding: quoted-printable

<img src=3D"cid:disk@flarecast-ops">
{html_placeholder}
--inner
Content-Type: image/png
Content-Transfer-Encoding: base64
Content-ID: <disk@flarecast-ops>

iVBORw==

--inner--

--outer--
""".replace("\n", "\r\n")


def parse_email(content):
    return email.message_from_bytes(content, policy=email.policy.default)


@pytest.mark.parametrize(
    ("text_placeholder", "html_placeholder", "expected_text_footer", "expected_html_footer"),
    [
        pytest.param("", "", "", "", id="0.1.0"),
        pytest.param(
            "[[text footer]]", "[[html footer]]", UNSUBSCRIBE.text, UNSUBSCRIBE.html, id="0.2.0"
        ),
    ],
)
def test_body_stored_by_released_version_keeps_every_part(
    text_placeholder, html_placeholder, expected_text_footer, expected_html_footer
):
    body = STORED_BODY.format(text_placeholder=text_placeholder, html_placeholder=html_placeholder)
    message = parse_email(build_email(HEADERS, body.encode(), UNSUBSCRIBE))

    assert get_plain_text(message) == f"≥M 40%\r\n{expected_text_footer}"
    assert get_html(message) == f'<img src="cid:disk@flarecast-ops">\r\n{expected_html_footer}'
    assert list(message.walk())[-1].get_content() == b"\x89PNG"


def test_recipient_data_does_not_leak_into_next_email():
    body = encode_email_body("text", "<body></body>")
    build_email(HEADERS, body, UNSUBSCRIBE)
    message = parse_email(build_email(replace(HEADERS, recipient="b@example.org"), body, None))

    assert message.get_all("To") == ["b@example.org"]
    assert "List-Unsubscribe" not in message
    assert URL not in get_plain_text(message) + get_html(message)


def test_long_message_id_and_url_are_not_folded_or_encoded():
    headers = replace(HEADERS, message_id=f"<{'1' * 90}@example.org>")
    lines = build_email(headers, encode_email_body("text"), UNSUBSCRIBE).split(b"\r\n")

    assert f"Message-ID: {headers.message_id}".encode() in lines
    assert f"List-Unsubscribe: <{URL}>".encode() in lines


@pytest.mark.parametrize(
    "subject", ["x" * 35 + " " + "y" * 35, "≥M 60% " * 15 + "end"], ids=["ascii", "utf-8"]
)
def test_long_subject_round_trips(subject):
    message = build_email(replace(HEADERS, subject=subject), encode_email_body("text"), None)
    assert parse_email(message)["Subject"] == subject


def test_serialized_email_is_ascii_with_crlf_line_endings():
    content = build_email(HEADERS, encode_email_body("≥M", "<body>≥M</body>"), UNSUBSCRIBE)
    assert content.isascii()
    assert content.count(b"\n") == content.count(b"\r") == content.count(b"\r\n")
