"""A mock server on loopback for JSOC, SWPC, HEK and NOAA's archive.

It serves the Batch in `sun` (simulated, or parsed from real files) in each service's format, as of
`now`. `faults` maps a path substring to a handler that replaces the normal response.
`flux_faults` maps "primary" or "secondary" to a function that alters that satellite's readings, such
as those of `tests.support.flux`.
"""

import hashlib
import json
import re
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import DEFINITIVE_SERIES, NRT_SERIES
from flarecast_ops.core.text import format_location
from flarecast_ops.core.time import DAY, HOUR, get_current_time, to_utc
from flarecast_ops.demo.simulation import simulate_flux
from tests.support.upstream_requests import find_request_error

TAI_OFFSET = pd.Timedelta(seconds=37)


def make_fixed_response(body, status=200, **headers):
    """Return a handler that sends `body`, JSON-encoded unless it is a string."""
    text = body if isinstance(body, str) else json.dumps(body, default=int)
    return lambda handler: handler.send_body(text, status, headers)


def hang_without_response(handler):
    handler.server.closing.wait(10)


def send_slow_response(handler):
    handler.send_response(200)
    handler.send_header("Connection", "close")
    handler.end_headers()
    for _ in range(200):
        handler.wfile.write(b" ")
        if handler.server.closing.wait(0.05):
            return


def send_slow_headers(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Padding: ")
    while not handler.server.closing.wait(0.05):
        handler.wfile.write(b"x")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.upstream.now.timestamp())

    def send_body(self, text, status=200, headers=None):
        body = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        upstream = self.server.upstream
        upstream.requests.append(self.path)
        try:
            if error := find_request_error(*self.path_and_query):
                return self.send_body(error, 400)
            for path_substring, fault in list(upstream.faults.items()):
                if path_substring in self.path:
                    return fault(self)
            return self.send_product()
        except (BrokenPipeError, ConnectionResetError):
            return None

    @property
    def path_and_query(self):
        parts = urlsplit(self.path)
        return parts.path, {name: values[0] for name, values in parse_qs(parts.query).items()}

    def send_product(self):
        body = self.server.upstream.build_body(*self.path_and_query)
        if body is None:
            self.send_body("Not found", 404)
            return
        text = body if isinstance(body, str) else json.dumps(body, default=int)
        etag = f'"{hashlib.sha256(text.encode()).hexdigest()[:16]}"'
        if self.headers["If-None-Match"] == etag:
            self.server.upstream.not_modified_count += 1
            self.send_body("", 304, {"ETag": etag})
        else:
            self.send_body(text, 200, {"ETag": etag})


class MockUpstream:
    def __init__(self, sun=None, now=None):
        self.sun, self._now = sun, now
        self.faults, self.requests = {}, []
        self.flux_faults, self.not_modified_count = {}, 0
        self.sharp_delay, self.summary_delay, self.max_query_duration = 2 * HOUR, 0 * HOUR, 31 * DAY
        self.flux_delay = pd.Timedelta(minutes=3)
        #: Limits the flux that is simulated from flares, since a week of it takes seconds to ingest.
        self.max_simulated_flux_age = 25 * HOUR
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.upstream, self._server.closing = self, threading.Event()
        self._server.socket.listen(64)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.closing.set()
        with suppress(OSError):  # on Linux, this ends the server's wait for a connection at once
            self._server.socket.shutdown(socket.SHUT_RDWR)
        self._server.shutdown()
        self._server.server_close()

    @property
    def now(self):
        return self._now or get_current_time()

    @now.setter
    def now(self, value):
        self._now = value

    @property
    def environment(self):
        paths = {"JSOC": "jsoc/", "SWPC": "swpc/", "HEK": "hek/her", "NOAA_ARCHIVE": "archive/"}
        return {f"FLARECAST_{name}_URL": f"{self.url}/{path}" for name, path in paths.items()}

    def build_body(self, path, query):
        if self.sun is None:
            return None
        if archive_match := re.fullmatch(r"/archive/\w+/\d{4}/\d\d/(\d{8})(\w+)\.txt", path):
            day = to_utc(archive_match[1])
            product = {
                "events": self.build_events_text,
                "SRS": self.build_srs_text,
                "daypre": self.build_daypre_text,
            }[archive_match[2]]
            exists = self.sun.summaries["date"].min() <= day <= self.now - DAY
            exists &= archive_match[2] != "SRS" or (self.sun.summaries["date"] == day).any()
            return product(day) if exists else None
        if xray_match := re.fullmatch(r"/swpc/json/goes/(\w+)/xrays-(\d)-(hour|day)\.json", path):
            return self.build_xray_flux(
                xray_match[1], pd.Timedelta(f"{xray_match[2]} {xray_match[3]}")
            )
        routes = {
            "/jsoc/jsoc_info": lambda: self.build_jsoc_response(query),
            "/hek/her": lambda: self.build_hek_response(query),
            "/swpc/json/edited_events.json": self.build_edited_events,
            "/swpc/json/goes/primary/xray-flares-7-day.json": self.build_goes_flares,
            "/swpc/json/solar_regions.json": self.build_solar_regions,
            "/swpc/json/solar_probabilities.json": self.build_disk_probabilities,
            "/swpc/text/3-day-solar-geomag-predictions.txt": lambda: self.build_daypre_text(
                (self.now - 22 * HOUR).floor("D")
            ),
            "/swpc/text/srs.txt": lambda: self.build_srs_text(self.summary_day),
        }
        return routes[path]() if path in routes else None

    @property
    def summary_day(self):
        days = self.sun.summaries["date"]
        return days[days <= self.now - self.summary_delay].max()

    def iter_flares(self, start, end=None):
        flares = self.sun.flares
        is_visible = flares["start_time"].between(start, end or self.now, inclusive="left")
        flares = flares[is_visible & (flares["peak_time"] <= self.now)]
        return flares.assign(region=(flares["noaa_ar"] % 10_000).fillna(0)).itertuples()

    def iter_regions(self, first_day, last_day):
        return self.sun.regions[self.sun.regions["date"].between(first_day, last_day)].itertuples()

    def build_jsoc_response(self, query):
        series, *bounds = re.fullmatch(
            r"([\w.]+)\[\]\[(\S+)_TAI-(\S+)_TAI@1h\]", query["ds"]
        ).groups()
        start, end = (
            pd.to_datetime(bound, format="%Y.%m.%d_%H:%M:%S", utc=True) for bound in bounds
        )
        if end - start > self.max_query_duration:
            return {"status": 6, "error": "Too many records"}
        records = self.sun.sharp
        tai = records["observed_at"] + TAI_OFFSET
        delay = self.sharp_delay if series == NRT_SERIES else 35 * DAY
        records = records.assign(t_rec=tai)[tai.between(start, min(end, self.now - delay))]
        records = records[records["t_rec"].dt.minute == 0]
        if records.empty:
            return {"status": 0, "count": 0}
        is_lorentz = series not in (NRT_SERIES, DEFINITIVE_SERIES)
        cells = records.assign(
            t_rec=records["t_rec"].dt.strftime("%Y.%m.%d_%H:%M:%S_TAI"),
            quality="0x00000400" if series == NRT_SERIES else "0x00000000",
        ).reindex(columns=query["key"].lower().split(","), fill_value="1.5" if is_lorentz else None)
        columns = cells.astype("str").fillna("MISSING").to_dict("list")
        keywords = [{"name": name.upper(), "values": values} for name, values in columns.items()]
        return {"status": 0, "count": len(records), "keywords": keywords}

    def build_edited_events(self):
        return [
            make_edited_event(
                flare.start_time,
                flare.peak_time,
                flare.goes_class,
                flare.region or None,
                end=flare.end_time,
            )
            for flare in self.iter_flares(self.now - 31 * DAY)
        ][::-1]

    def build_goes_flares(self):
        return [
            make_goes_flare(flare.start_time, flare.peak_time, flare.goes_class)
            for flare in self.iter_flares(self.now - 7 * DAY)
        ]

    def build_xray_flux(self, satellite, duration):
        """Return `sun.xray`, or simulate the flux from the flares if that is empty."""
        start, end = self.now - duration, self.now - self.flux_delay
        if self.sun.xray.empty:
            start = max(start, self.now - self.max_simulated_flux_age)
            minutes = simulate_flux(self.sun, start, end + pd.Timedelta(seconds=1))
        else:
            minutes = self.sun.xray[self.sun.xray["observed_at"].between(start, end)]
        if fault := self.flux_faults.get(satellite):
            minutes = fault(minutes.reset_index(drop=True))
        return make_xray_rows(minutes, 18 if satellite == "primary" else 19)

    def build_hek_response(self, query):
        flares = self.iter_flares(to_utc(query["event_starttime"]))
        if (query.get("param0", "").lower(), query.get("value0")) != ("frm_name", "SWPC"):
            flares = []
        events = [
            make_hek_event(flare.start_time, flare.peak_time, flare.goes_class, flare.region)
            for flare in flares
        ]
        page = int(query["page"])
        return {"result": events[(page - 1) * 20 : page * 20], "overmax": page * 20 < len(events)}

    def build_solar_regions(self):
        return [
            {
                "observed_date": f"{region.date - DAY:%Y-%m-%d}",
                "region": region.noaa_ar % 10_000,
                "latitude": region.latitude,
                "longitude": -region.longitude,
                "location": format_location(region.latitude, region.longitude),
                "carrington_longitude": region.carrington_longitude,
                "area": region.area,
                "spot_class": region.spot_class,
                "extent": region.extent,
                "number_spots": region.number_spots,
                "mag_class": "".join(word[0] for word in region.mag_class.split("-")),
                "c_flare_probability": 40,
                "m_flare_probability": 10,
                "x_flare_probability": 1,
            }
            for region in self.iter_regions(self.now - 31 * DAY, self.summary_day)
        ]

    def build_disk_probabilities(self):
        """Return one row per day. Each is a draft until 22:00, and is for the next three days."""
        percent_by_class = {"c": 90, "m": 35, "x": 5}
        return [
            {"date": f"{day:%Y-%m-%dT00:00:00}"}
            | {
                f"{letter}_class_{lead_day}_day": percent
                for letter, percent in percent_by_class.items()
                for lead_day in (1, 2, 3)
            }
            for day in pd.date_range(end=self.now.floor("D"), periods=29)
        ]

    def build_srs_text(self, day):
        rows = [
            f"{region.noaa_ar % 10_000:04} {format_location(region.latitude, region.longitude)}   "
            f"{region.carrington_longitude:03.0f}  {region.area:04.0f} {region.spot_class}  "
            f"{region.extent:02.0f}   {region.number_spots:02.0f} {region.mag_class}"
            for region in self.iter_regions(day, day)
        ]
        return make_srs_text(day, rows)

    def build_events_text(self, day):
        rows = [
            f"{index:04} +     {flare.start_time:%H%M}   {flare.peak_time:%H%M}      "
            f"{flare.end_time:%H%M}  G18  5   XRA  1-8A      {flare.goes_class}    1.0E-03   "
            + (f"{flare.region:04}" if flare.region else "")
            for index, flare in enumerate(self.iter_flares(day, day + DAY))
        ]
        return make_events_text(day, rows)

    def build_daypre_text(self, day):
        rows = [
            f"  {region.noaa_ar % 10_000}  40  10  1  1"
            for region in self.iter_regions(day + DAY, day + DAY)
        ]
        return make_daypre_text(day + DAY, rows)


def _format_iso_time(time):
    return f"{to_utc(time):%Y-%m-%dT%H:%M:%S}" if time else None


def make_edited_event(start, peak, goes_class, region=None, *, end=None, **overrides):
    return {
        "begin_datetime": _format_iso_time(start),
        "max_datetime": _format_iso_time(peak),
        "end_datetime": _format_iso_time(end),
        "observatory": "G18",
        "type": "XRA",
        "location": "",
        "particulars1": goes_class,
        "region": region,
        "bin": 1,
        "status_text": "",
    } | overrides


def make_goes_flare(start, peak, goes_class):
    return {
        "begin_time": f"{_format_iso_time(start)}Z",
        "max_time": f"{_format_iso_time(peak)}Z" if peak else "Unk",
        "max_class": goes_class,
        "max_xrlong": None,
        "end_time": None,
        "satellite": 18,
    }


def make_xray_rows(minutes, satellite=18):
    """Return SWPC's two rows for each minute. The channels that `minutes` lacks are simulated."""
    times = np.datetime_as_string(minutes["observed_at"].dt.tz_localize(None), "s", "UTC")
    flux = minutes["flux"]
    short_flux = minutes.get("short_flux", flux * (flux / 1e-2) ** 0.35)
    channels = {
        "0.05-0.4nm": (short_flux, minutes.get("short_observed_flux", short_flux)),
        "0.1-0.8nm": (flux, minutes.get("observed_flux", flux)),
    }
    rows = [
        {"time_tag": time, "satellite": satellite, "flux": corrected, "observed_flux": observed}
        | {"energy": energy}
        for energy, columns in channels.items()
        for time, corrected, observed in zip(times.tolist(), *columns, strict=True)
    ]
    return sorted(rows, key=lambda row: row["time_tag"])


def make_hek_event(start, peak, goes_class, region=0, **overrides):
    return {
        "event_starttime": _format_iso_time(start),
        "event_peaktime": _format_iso_time(peak) or "",
        "event_endtime": _format_iso_time(peak),
        "fl_goescls": goes_class,
        "ar_noaanum": region,
        "frm_name": "SWPC",
        "event_coord1": 0,
        "event_coord2": 0,
        "hgs_x": 0,
        "hgs_y": 0,
    } | overrides


def make_events_text(day, rows):
    day = to_utc(day)
    header = (
        f":Product: events.txt\n:Created: {day + 3 * DAY:%Y %b %d} 0357 UT\n:Date: {day:%Y %m %d}\n"
    )
    return (
        header + "# Edited Events (simulated)\n" + "\n".join(rows or ["NO EVENT REPORTS."]) + "\n"
    )


def make_srs_text(day, rows):
    header = f":Product: SRS.txt\n:Issued: {to_utc(day):%Y %b %d} 0030 UTC\n# Simulated\n"
    region_section = "\n".join(["I.  Regions with Sunspots.", "Nmbr Location", *(rows or ["None"])])
    return f"{header}{region_section}\nIA. H-alpha Plages without Spots.\n9990  N01W02   003\n"


def make_daypre_text(first_day, rows):
    return (
        f":Product: daypre.txt\n# Simulated\n:Prediction_dates:   {to_utc(first_day):%Y %b %d}\n"
        ":Whole_Disk_Flare_Prob:\nClass_M   35   30   25\nClass_X   5   5   5\n:Reg_Prob:\n"
        + "\n".join(rows)
    )
