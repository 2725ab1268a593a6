"""A `Service` that uses the mock upstream services and their clock."""

import pandas as pd
import pytest

from flarecast_ops.core.time import MINUTE
from flarecast_ops.monitoring.health import check_health
from flarecast_ops.service.jobs import Service
from flarecast_ops.sources.http import RetryPolicy
from tests.support.helpers import NOW, simulate_recent_observations
from tests.support.upstream import make_fixed_response

NO_RETRY_POLICY = RetryPolicy(timeout_seconds=20, max_attempts=1)
TODAY = NOW.floor("D")
DAILY_FORECAST_TIME = 35 * MINUTE
UNAVAILABLE_RESPONSE = make_fixed_response("down", 503)


@pytest.fixture
def service(database, settings, upstream, mailbox, monkeypatch):
    """The service at 00:35 on the mock clock. Sleeping advances that clock."""
    monkeypatch.setenv("FLARECAST_OPERATOR_EMAIL", "operator@example.org")
    upstream.sun, upstream.now = (
        simulate_recent_observations(NOW, days=10),
        TODAY + DAILY_FORECAST_TIME,
    )

    def advance_clock(seconds):
        upstream.now += pd.Timedelta(seconds=seconds)

    return Service(database, settings(), lambda: upstream.now, advance_clock, NO_RETRY_POLICY)


def get_status(service):
    with service.database.read_transaction() as session:
        return check_health(session, service.settings, service.now())


def get_problem_text(service):
    return " ".join(get_status(service).problems)
