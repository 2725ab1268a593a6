"""Rendering of templates with the context that all site pages share."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.solar import classify_blackout_level
from flarecast_ops.core.time import HOUR
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.site import narrative, paths, risk
from flarecast_ops.site.disk_layout import COMPASS_POSITIONS
from flarecast_ops.site.paths import RegionLinker

_SHARED_CONTEXT = {
    "narrative": narrative,
    "paths": paths,
    "risk": risk,
    "compass_positions": COMPASS_POSITIONS,
    "hour": HOUR,
    #: The radio blackout level of a flare at each threshold.
    "blackout_levels": {
        name: classify_blackout_level(flux) for name, flux in THRESHOLD_FLUX.items()
    },
}


@cache
def compute_renderer_digest() -> str:
    """Digest the release's version and its page templates. Pages of another digest are stale."""
    digest = hashlib.sha256(version("flarecast-ops").encode())
    for directory in ("site", "reports"):
        templates = (files("flarecast_ops.templates") / directory).iterdir()
        for template in sorted(templates, key=lambda template: template.name):
            digest.update(template.read_bytes())
    return digest.hexdigest()[:16]


def render_site_template(
    template: str, linker: RegionLinker, *, simulated: bool, **context: Any
) -> str:
    """Render `template` with `context`, the shared context, and `linker` as `link`."""
    return render_template(
        template, link=linker, root=linker.root, simulated=simulated, **_SHARED_CONTEXT, **context
    )
