"""Small synthetic files in the formats that `import` reads, and helpers to parse them in memory."""

import io
import tarfile
import zipfile

import openpyxl
import pandas as pd

from flarecast_ops.sources.parsers.files import parse_file_bytes
from flarecast_ops.sources.parsers.tables import ImportOptions
from tests.support.helpers import NOW

FLARE_CSV_HEADER = "start_time,peak_time,end_time,goes_class,noaa_ar,satellite\n"
CSV_BY_KIND = {
    "flares": FLARE_CSV_HEADER
    + "2024-05-13 01:00:00,2024-05-13 01:10:00,2024-05-13 01:20:00,M1.2,13664,G16\n"
    + "2024-05-14 02:00:00,2024-05-14 02:10:00,2024-05-14 02:20:00,C3.4,,G18\n",
    "regions": "date,noaa_ar,location,area,spot_class,number_spots,mag_class\n"
    "2024-05-13,13664,S19W87,1170,Fkc,38,Beta-Gamma-Delta\n2024-05-14,13670,N17E05,30,Hsx,1,Alpha\n",
    "sharp": "HARPNUM,T_REC,NOAA_ARS,QUALITY,USFLUX,R_VALUE\n"
    '7,2024.05.13_00:00:00_TAI,"13664,13668",1024,1.5e+22,4.125\n'
    "8,2024.05.13_01:00:00_TAI,13670,0,2.25e+21,3.5\n",
    "xray": "time,satellite,flux\n2024-05-13 01:00:00,G16,1.5e-06\n2024-05-13 01:01:00,G16,2.5e-06\n",
    "peers": "valid_date,noaa_ar,p_m\n2024-05-13,13664,0.85\n2024-05-14,,0.125\n",
}
FLARE_CSV = CSV_BY_KIND["flares"]

EVENT_LINES = [
    "1000 +     2351   0004      0012  G15  5   XRA  1-8A      X1.3    1.1E00    2650",
    "1010      B0601   ////     A0630  G15  5   XRA  1-8A      C1.0    7.3E-04",
    "1020       0702   0703      0711  SVI  3   FLA  N05E12    SF      ERU       2650",
]
REGION_LINES = [
    "3664 S19W87   347  1170 Fkc  24   38 Beta-Gamma-Delta",
    "3670 N17E05   255  0030 Hsx  02   01 Alpha",
]
ACTIVITY_REPORT = """\
:Product: RSGA.txt
:Issued: 2021 Dec 31 2200 UTC
IA.  Analysis of Solar Active Regions: a synthetic day with one
Class M flare in it.
III.  Event probabilities 01 Jan-03 Jan
Class M    30/25/20
Class X    05/01/01
Proton     01/01/01
"""
SOLAR_DATA = """\
:Product: Daily Solar Data
:Issued: 1900 UT 07 Jan 2013
#  Date     10.7cm Number  Hemis. Regions Field  Flux   C  M  X  S  1  2  3
2012 03 01  101     20      100      0    -999   B2.5   1  0  0  0  0  0  0
2012 03 02  102     21      110      0    -999      *   0  0  0  0  0  0  0
2012 03 03  103     22      120      0    -999   A0.0   0  0  0  0  0  0  0
2012 03 04  104     23      130      0    -999    Unk   0  0  0  0  0  0  0
2012 03 05  105     24      140      1    -999   C1.0   4  1  0  2  0  0  0
"""
SCOREBOARD_XML = """\
<?xml version="1.0" encoding="UTF-8"?>
<message><forecast><method>MODEL_1</method><issuetime>2024-05-12T23-30-00Z</issuetime>
<predictionwindow><begin>2024-05-13T00:00:00Z</begin><end>2024-05-14T00:00:00Z</end></predictionwindow>
<group><forecasttype>Full Disk</forecasttype>
 <entry><fluxbin name="M"/><probability><value>0.5</value></probability></entry>
 <entry><fluxbin name="M+"/><probability><value>0.9</value></probability></entry></group>
<group><forecasttype>Region</forecasttype>
 <group><sourceregion><id scheme="Catania">86</id></sourceregion>
  <sourceregion><id scheme="NOAA_AR_numbering_scheme">3664</id></sourceregion>
  <entry><fluxbin name="M+"/><probability><value>0.8</value></probability></entry></group>
 <group><sourceregion><id scheme="Catania">87</id></sourceregion>
  <entry><fluxbin name="M+"/><probability><value>0.1</value></probability></entry></group></group>
</forecast></message>
"""
SCOREBOARD_TEXT = """\
Forecasting method: MODEL_1
Issue Time: 2024-05-12T23:30Z
Prediction Window Start Time: 2024-05-13T00:00Z
Prediction Window End Time: 2024-05-14T00:00Z
Probability Bins: M+
#Full Disk Forecast
---- ---- ---- ---- 0.9000 ---- ---- 3 ---- ---- ---- ----
#Region Forecast
1 2024-05-13T00:00Z S19W87 3664 ---- ---- ---- ---- 0.8000 ---- ---- 3 ---- ---- ---- ----
2 2024-05-13T00:00Z N10E40 ---- ---- ---- ---- ---- 0.1000 ---- ---- 1 ---- ---- ---- ----
"""


def parse_content(content, name="file", now=NOW, strict=False, **options):
    """Parse text or bytes as an import file, and return the `ParsedFile`."""
    data = content.encode() if isinstance(content, str) else content
    return parse_file_bytes(name, data, ImportOptions(now, **options), strict=strict)


def parse_batch(content, name="file", **options):
    """Return the file's only batch, or raise the error that rejects the file."""
    (batch,) = parse_content(content, name, strict=True, **options).batches
    return batch


def to_tuples(frame, *columns):
    """Convert `columns` to row tuples, with timestamps as strings and nulls as None."""
    values = frame[list(columns)].astype(object)
    for column in frame[list(columns)].select_dtypes("datetimetz"):
        values[column] = frame[column].dt.strftime("%Y-%m-%d %H:%M").astype(object)
    return [tuple(row) for row in values.where(values.notna(), None).to_numpy()]


def to_dataframe(csv_text):
    return pd.read_csv(io.StringIO(csv_text), dtype=str)


def to_typed_dataframe(csv_text):
    frame = pd.read_csv(io.StringIO(csv_text))
    for column in frame.filter(regex="time|date"):
        frame[column] = pd.to_datetime(frame[column])
    return frame


def build_yearly_report_line(date_and_times, goes_class, region=""):
    return f"{'31777' + date_and_times:59}{goes_class:8}G15  1.0E-03 {region:>5}"


def build_workbook(csv_text, **values_by_cell_address):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for line in csv_text.splitlines():
        workbook.active.append(line.split(","))
    for address, value in values_by_cell_address.items():
        workbook.active[address] = value
    workbook.save(buffer)
    return buffer.getvalue()


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()
