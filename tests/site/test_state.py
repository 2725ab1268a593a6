"""The state files that earlier releases wrote are ignored, so that every page is rewritten."""

import json

from flarecast_ops.site.front_page import FrontPageFragments
from flarecast_ops.site.state import SiteState

STORED_STATE = {
    "database": "2764abdee73c27bb06b0d054b052f8d5",
    "revision": "2026-12-01T00:31:00Z",
    "covered": [["2026-11-01T00:00:00Z", "2026-12-01T00:00:00Z"]],
    "days": {
        "2026-12-01": {
            "issue_id": 7,
            "neighbours": ["2026-11-30", None],
            "chance": 0.25,
            "risk": "moderate",
            "regions": [14530],
        }
    },
    "last_hourly": 9,
    "hourly_regions": [14530],
    "regions": {"14500": None, "14530": 14500},
}
STORED_FRAGMENTS = {
    "day": "2026-12-01",
    "tilt": 0.9,
    "title": "title",
    "whole": "<p>bulletin</p>",
    "outlook": "<p>outlook</p>",
    "background": "<p>background</p>",
}


def test_earlier_state_file_is_ignored(tmp_path):
    (tmp_path / ".state.json").write_text(json.dumps(STORED_STATE))
    assert SiteState.load(tmp_path) == SiteState()


def test_earlier_fragments_file_is_ignored(tmp_path):
    (tmp_path / ".front.json").write_text(json.dumps(STORED_FRAGMENTS))
    assert FrontPageFragments.load(tmp_path) is None
