"""The daily X-ray background."""

import pandas as pd
import pytest

from flarecast_ops.observations.xray import compute_daily_background

HOURS = pd.date_range("2024-05-10", periods=24, freq="h", tz="UTC")


def make_hourly_flux(block_fluxes, reading_count=60):
    mean_fluxes = [flux for flux in block_fluxes for _ in range(8)]
    return pd.DataFrame({"mean_flux": mean_fluxes, "reading_count": reading_count}, index=HOURS)


@pytest.mark.parametrize(
    ("block_fluxes", "expected_background"),
    [((1e-6, 5e-6, 3e-6), 2e-6), ((4e-6, 1e-6, 4e-6), 1e-6)],
)
def test_background_is_lower_of_middle_block_and_mean_of_outer_blocks(
    block_fluxes, expected_background
):
    backgrounds = compute_daily_background(make_hourly_flux(block_fluxes))
    assert backgrounds.tolist() == pytest.approx([expected_background])


def test_five_minute_readings_give_a_background():
    backgrounds = compute_daily_background(make_hourly_flux([4e-7] * 3, reading_count=12))
    assert backgrounds.tolist() == pytest.approx([4e-7])


def test_day_with_too_few_readings_has_no_background():
    assert compute_daily_background(make_hourly_flux([1e-6] * 3, reading_count=5)).empty
