"""An upgrade from release 0.2.0 repeats no flare message, and loses none that is owed."""

import psycopg
import pytest

from flarecast_ops.core.time import DAY, MINUTE
from flarecast_ops.db.database import Database
from tests.db.test_release_0_2 import BACKUP_PATH  # noqa: F401
from tests.support.alerts import RECIPIENT, AlertReplay, list_types
from tests.support.flux import make_flux_curve
from tests.support.helpers import NOW

#: Two peaks, at minutes 40 and 50, which release 0.2.0 took for one flare.
FLUX = make_flux_curve(
    NOW, (0, 1e-6), (30, 1e-6), (40, 2e-4), (46, 1.2e-4), (50, 1.8e-4), (110, 1e-6)
)


@pytest.mark.parametrize(
    ("upgrade_minute", "has_ended", "expected_types"), [(51, False, ["ended"]), (70, True, [])]
)
def test_upgrade_sends_only_what_is_owed(
    restored_url, mailbox, settings, upgrade_minute, has_ended, expected_types
):
    checkpoint = NOW + upgrade_minute * MINUTE
    with psycopg.connect(restored_url) as connection:
        connection.execute("DELETE FROM subscriber WHERE address = %s", [RECIPIENT])
        connection.execute(
            "INSERT INTO subscriber (address, daily, flare_flux, flares_since) VALUES (%s, false, 5e-5, %s)",
            [RECIPIENT, NOW - DAY],
        )
        connection.execute(
            "INSERT INTO flare_notice VALUES (%(to)s, %(first)s, 7e-5, false), "
            "(%(to)s, %(peak)s, 2e-4, %(ended)s)",
            {
                "to": RECIPIENT,
                "first": NOW + 38 * MINUTE,
                "peak": NOW + 40 * MINUTE,
                "ended": has_ended,
            },
        )
        connection.execute("DELETE FROM watch")
        connection.execute("INSERT INTO watch VALUES (true, %s)", [checkpoint])
        connection.cursor().executemany(
            "INSERT INTO xray_flux (observed_at, satellite, flux) VALUES (%s, %s, %s)",
            FLUX[: upgrade_minute + 1].itertuples(index=False),
        )
    with Database(settings()) as database:
        messages = AlertReplay(database, settings).run_checks(FLUX, upgrade_minute + 1, 110)
    assert list_types(messages) == expected_types
