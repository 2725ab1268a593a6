"""Execution of the example in docs/api.md."""

import re

from tests.support.helpers import REPOSITORY_ROOT


def execute_api_example():
    """Run the example of docs/api.md on the configured database, and return its variables."""
    manual = (REPOSITORY_ROOT / "docs/api.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", manual, re.S)
    namespace = {}
    exec(code, namespace)
    return namespace


def run_api_example():
    """Run the example, and check its scores."""
    (row,) = execute_api_example()["scores"].itertuples()
    assert row.cases > 300
    assert row.bss > 0.05
    assert row.rival_bss > 0.05
    assert row.bss_difference_low < row.bss - row.rival_bss < row.bss_difference_high
