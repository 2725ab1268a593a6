import json
from datetime import timedelta

import numpy as np
import pytest
from hapiclient import hapi, hapitime2datetime

from flarecast_ops.core.time import MINUTE, to_utc
from flarecast_ops.queries.time_series import TIME_SERIES
from flarecast_ops.web import hapi as hapi_server
from flarecast_ops.web.hapi import HapiError, Status, parse_hapi_time
from tests.support.helpers import query_rows
from tests.support.web import ARCHIVE_TIME, FLARE_FLUXES

FLUX_REQUEST = "/hapi/data?dataset=xray_flux&start=2022-03-31Z&stop=2022-04-01Z"


@pytest.fixture
def read_with_hapiclient(archive_client, tmp_path):
    server_url = str(archive_client.base_url.join("/hapi"))
    return lambda *arguments: hapi(server_url, *arguments, cachedir=str(tmp_path), usecache=False)


def test_hapiclient_reads_the_catalog(read_with_hapiclient):
    assert [entry["id"] for entry in read_with_hapiclient()["catalog"]] == list(TIME_SERIES)


def test_hapiclient_reads_the_flux(read_with_hapiclient):
    records, _ = read_with_hapiclient("xray_flux", "flux", "2022-03-31Z", "2022-04-01Z")
    np.testing.assert_allclose(records["flux"], FLARE_FLUXES)
    assert hapitime2datetime(records["Time"])[1] == ARCHIVE_TIME + MINUTE


def test_hapiclient_reads_the_disk_forecast(read_with_hapiclient, archive):
    records, _ = read_with_hapiclient("disk_forecast", "", "2022-01-01Z", "2022-02-01Z")
    expected_rows = query_rows(
        archive[0],
        "SELECT probability FROM forecast_outcome WHERE forecaster = 'flarecast' AND scope = 'disk' "
        "AND threshold = 'M' AND window_hours = 24 AND schedule = 'daily' "
        "AND valid_from BETWEEN '2022-01-01' AND '2022-01-31' ORDER BY valid_from",
    )
    assert len(records) == 31
    np.testing.assert_allclose(records["p_m"], np.ravel(expected_rows))


@pytest.mark.parametrize("dataset", TIME_SERIES)
def test_sample_interval_of_each_dataset_has_records(read_with_hapiclient, dataset):
    info = read_with_hapiclient(dataset)
    records, _ = read_with_hapiclient(dataset, "", info["sampleStartDate"], info["sampleStopDate"])
    assert len(records) > 0
    assert records.dtype.names == tuple(parameter["name"] for parameter in info["parameters"])


@pytest.mark.parametrize("output_format", ["csv", "json"])
def test_chunk_size_does_not_change_the_stream(archive_client, monkeypatch, output_format):
    expected_text = archive_client.get(f"{FLUX_REQUEST}&format={output_format}").text
    monkeypatch.setattr(hapi_server, "CHUNK_DURATION", timedelta(minutes=17))
    assert archive_client.get(f"{FLUX_REQUEST}&format={output_format}").text == expected_text


def test_json_has_the_header_and_the_records(archive_client):
    body = archive_client.get(f"{FLUX_REQUEST}&format=json&parameters=Time,satellite").json()
    assert [parameter["name"] for parameter in body["parameters"]] == ["Time", "satellite"]
    assert (body["data"][0], len(body["data"])) == (
        ["2022-03-31T06:00:00Z", "G18"],
        len(FLARE_FLUXES),
    )


def test_included_header_equals_info(archive_client):
    header_line = archive_client.get(f"{FLUX_REQUEST}&include=header").text.splitlines()[0]
    info = archive_client.get("/hapi/info?dataset=xray_flux").json()
    assert json.loads(header_line.removeprefix("#")) == info | {"format": "csv"}


def test_version_2_names_select_a_half_open_interval(archive_client):
    query = "id=xray_flux&time.min=2022-090T06:01Z&time.max=2022-090T06:03Z&parameters=Time"
    expected_text = "2022-03-31T06:01:00Z\n2022-03-31T06:02:00Z\n"
    assert archive_client.get(f"/hapi/data?{query}").text == expected_text


@pytest.mark.parametrize("dataset", TIME_SERIES)
def test_empty_database_gives_an_empty_stream(client, dataset):
    response = client.get(f"/hapi/data?dataset={dataset}&start=1700Z&stop=2100Z")
    assert (response.status_code, response.text) == (200, "")


@pytest.mark.parametrize("path", ["/hapi", "/hapi/", "/hapi/about", FLUX_REQUEST])
@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_endpoint_answers_get_and_head(archive_client, method, path):
    assert archive_client.request(method, path).status_code == 200


@pytest.mark.parametrize(
    ("path", "expected_http_status", "expected_hapi_status"),
    [
        ("/hapi/echo", 400, 1400),
        ("/hapi/info", 400, 1400),
        ("/hapi/catalog?echo=1", 400, 1401),
        (f"{FLUX_REQUEST}&echo=5s", 400, 1401),
        (f"{FLUX_REQUEST}&id=echo", 400, 1400),
        ("/hapi/data?dataset=xray_flux&start=echo&stop=2022Z", 400, 1402),
        ("/hapi/data?dataset=xray_flux&start=2022Z", 400, 1403),
        ("/hapi/data?dataset=xray_flux&start=2022Z&stop=2022Z", 400, 1404),
        ("/hapi/info?dataset=echo", 404, 1406),
        (f"{FLUX_REQUEST}&parameters=echo", 404, 1407),
        (f"{FLUX_REQUEST}&format=echo", 400, 1409),
        (f"{FLUX_REQUEST}&include=echo", 400, 1410),
        (f"{FLUX_REQUEST}&parameters=satellite,flux", 400, 1411),
    ],
)
def test_error_has_its_code_and_no_echo(
    archive_client, path, expected_http_status, expected_hapi_status
):
    response = archive_client.get(path)
    assert response.status_code == expected_http_status
    assert response.json()["status"]["code"] == expected_hapi_status
    assert "echo" not in response.text


@pytest.mark.parametrize(
    ("text", "expected_time"),
    [
        ("2024Z", "2024-01-01"),
        ("2024-05", "2024-05-01"),
        ("2024-366Z", "2024-12-31"),
        ("2024-05-10T06Z", "2024-05-10 06:00"),
        ("2024-05-10T24:00Z", "2024-05-11"),
        ("2024-131T06:30:15.250000000000Z", "2024-05-10 06:30:15.25"),
    ],
)
def test_truncated_and_ordinal_times_are_parsed(text, expected_time):
    assert parse_hapi_time(text, "start", Status.BAD_START) == to_utc(expected_time)


@pytest.mark.parametrize(
    "text", ["", "2023-366Z", "2024-02-30", "2024-05-10T06:00+02:00", "9999-365T24Z"]
)
def test_invalid_time_is_rejected(text):
    with pytest.raises(HapiError):
        parse_hapi_time(text, "start", Status.BAD_START)
