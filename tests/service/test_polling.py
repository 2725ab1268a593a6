import pandas as pd
import pytest

from flarecast_ops.service.polling import is_flux_rising_fast
from tests.support.flux import make_readings
from tests.support.helpers import NOW


@pytest.mark.parametrize(
    ("fluxes", "is_fast"),
    [
        ([5e-6, 5.1e-6, 5.2e-6], True),
        ([2e-5, 3e-5, 2.9e-5], True),  # a pause in a rise
        ([1e-6, 1.2e-6, 2e-6], True),  # at this rate it passes C5 in two minutes
        ([1e-6, 1.1e-6, 1.2e-6], False),
        ([3e-5, 2.9e-5, 2.8e-5], False),
        ([3e-5, 3e-5, 3e-5], False),
        ([0, 0, 1e-6], False),
        ([], False),
    ],
)
def test_polling_is_fast_only_during_rise_towards_c5(fluxes, is_fast):
    assert is_flux_rising_fast(make_readings(NOW, fluxes)) == is_fast


def test_rise_on_one_satellite_suffices():
    dark, rising = make_readings(NOW, [1e-9] * 3), make_readings(NOW, [4e-6, 6e-6, 9e-6], "G19")
    assert is_flux_rising_fast(pd.concat([dark, rising]))
