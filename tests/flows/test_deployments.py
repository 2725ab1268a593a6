from datetime import timedelta

import pytest
import yaml
from flarecast_ops.flows.deployments import build_deployment

ENTRY = """
name: ingest
entrypoint: flarecast_ops.flows.service.ingest
work_pool: {name: flarecast}
description: Ours
tags: [sun]
paused: true
concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
schedules:
  - {interval: 600, active: false, slug: often}
  - {cron: "5 * * * *", timezone: Europe/Oslo}
"""


def test_deployment_has_every_key_of_its_entry():
    entry = yaml.safe_load(ENTRY)
    deployment = build_deployment(entry)
    assert (deployment.description, deployment.tags, deployment.paused) == ("Ours", ["sun"], True)
    assert (deployment.concurrency_limit, deployment.concurrency_options.collision_strategy) == (
        1,
        "CANCEL_NEW",
    )
    interval_schedule, cron_schedule = deployment.schedules
    assert (
        interval_schedule.schedule.interval,
        interval_schedule.active,
        interval_schedule.slug,
    ) == (
        timedelta(minutes=10),
        False,
        "often",
    )
    assert (cron_schedule.schedule.cron, cron_schedule.schedule.timezone) == (
        "5 * * * *",
        "Europe/Oslo",
    )


def test_unknown_key_is_rejected():
    with pytest.raises(TypeError, match="tagz"):
        build_deployment(yaml.safe_load(ENTRY) | {"tagz": []})
