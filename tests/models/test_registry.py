"""A model stored by a released version keeps its digest and its forecasts in later versions."""

import gzip
import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import NRT_SERIES
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.models.registry import (
    compute_model_digest,
    deserialize_model,
    read_shipped_model,
    write_shipped_model,
)
from tests.support.flux import store_flux
from tests.support.helpers import NOW, make_flare_batch, make_summary_batch, store_batches

TODAY = NOW.floor("D")
SHARP_RECORD = {
    "series": NRT_SERIES,
    "harpnum": 1,
    "observed_at": TODAY - 4 * HOUR,
    "noaa_ars": "14566",
    "usflux": 4e22,
    "totusjh": 3e3,
    "absnjzh": 6e2,
    "savncpp": 2e13,
    "totpot": 9e23,
    "r_value": 4.6,
}


def read_model_json(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def read_fixture_body(file_name):
    return read_model_json(Path(__file__).with_name(file_name))["body"]


@pytest.fixture
def cases(database):
    store_batches(
        database,
        make_summary_batch(TODAY, (14566, 10, 400), (14567, -60, 30)),
        make_flare_batch(
            (TODAY - HOUR, "M1.0", 14566),
            (TODAY - DAY, "C4.0", None),
            coverage=(TODAY - 40 * DAY, NOW),
        ),
        Batch("test", sharp=pd.DataFrame([SHARP_RECORD])),
    )
    with database.read_transaction() as session:
        return load_cases(session, pd.DatetimeIndex([TODAY]))


def test_format_1_model_reproduces_its_released_forecasts(cases):
    expected_24h_by_region = [[0.83, 0.29, 0.012], [0.29, 0.026, 0.00079]]  # ≥C, ≥M, ≥X
    expected_disk_m = [0.33, 0.49, 0.59]  # 24, 48 and 72 h
    prediction = deserialize_model(read_fixture_body("format_1.json.gz")).predict(cases)
    assert prediction.regions[:, :, 0].tolist() == expected_24h_by_region
    assert prediction.disk[0, 1].tolist() == expected_disk_m


def test_format_2_model_reproduces_its_released_forecasts(cases):
    """This model was trained on simulated data."""
    # ≥C, ≥M, ≥M5 and ≥X.
    expected_24h_by_region = [[0.76, 0.093, 0.02, 0.012], [0.33, 0.03, 0.009, 0.0062]]
    # 1, 3, 6, 12, 24, 48 and 72 h, then days 2 and 3.
    expected_disk_m = [0.007, 0.017, 0.027, 0.052, 0.15, 0.19, 0.29, 0.17, 0.17]
    prediction = deserialize_model(read_fixture_body("format_2.json.gz")).predict(cases)
    assert prediction.regions[:, :, 0].tolist() == expected_24h_by_region
    assert prediction.disk[0, 1].tolist() == expected_disk_m


def test_format_3_model_reproduces_its_released_forecasts(database, cases):
    """This is the format 2 fixture with the shipped flux model."""
    store_flux(database, TODAY - 4 * DAY, 2e-6 * np.exp(np.sin(np.arange(4 * 1440) / 50)))
    with database.read_transaction() as session:
        cases_with_flux = load_cases(session, cases.as_of_times)
    # 1, 3, 6, 12, 24, 48 and 72 h, then days 2 and 3.
    expected_disk_m = [0.012, 0.026, 0.044, 0.08, 0.19, 0.25, 0.38, 0.19, 0.2]
    prediction = deserialize_model(read_fixture_body("format_3.json.gz")).predict(cases_with_flux)
    assert prediction.disk[0, 1].tolist() == expected_disk_m


def test_reserialized_shipped_model_keeps_its_digest():
    shipped_model = read_shipped_model()
    body = deserialize_model(shipped_model.body).model_dump(mode="json")
    assert compute_model_digest(body) == shipped_model.digest


def test_rewritten_shipped_model_file_is_unchanged(tmp_path):
    write_shipped_model(read_shipped_model(), tmp_path / "model.json.gz")
    expected = read_model_json(files("flarecast_ops.models") / "shipped.json.gz")
    assert read_model_json(tmp_path / "model.json.gz") == expected
