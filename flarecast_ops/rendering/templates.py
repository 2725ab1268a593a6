"""The Jinja environment and its filters."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from flarecast_ops.core.text import format_count, format_goes_class, format_location, format_percent
from flarecast_ops.rendering.formatting import (
    capitalize_first,
    format_age,
    format_blackout,
    format_day,
    format_score,
    format_signed,
)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("flarecast_ops.templates", ""),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters["percent"] = format_percent
    environment.filters["score"] = format_score
    environment.filters["signed"] = format_signed
    environment.filters["age"] = format_age
    environment.filters["blackout"] = format_blackout
    environment.filters["counted"] = format_count
    environment.filters["capitalize_first"] = capitalize_first
    environment.filters["goes_class"] = format_goes_class
    environment.filters["location"] = format_location
    environment.filters["day"] = format_day
    return environment


def render_template(template: str, **values: Any) -> str:
    """Render `template`, a path under templates/. An undefined variable raises an error."""
    return _get_environment().get_template(template).render(**values)
