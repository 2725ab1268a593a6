"""Tables for observations as reported, and for the data derived from them."""

import datetime as dt

from sqlalchemy import ARRAY, BigInteger, Index, Integer, Text
from sqlmodel import Field, SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_column,
    define_foreign_key,
    define_primary_key,
    define_timestamp,
)


class _FlareFields(SQLModel):
    reference_time: dt.datetime = define_timestamp(key=True)
    start_time: dt.datetime | None = define_timestamp()
    peak_time: dt.datetime | None = define_timestamp()
    end_time: dt.datetime | None = define_timestamp()
    goes_class: str | None
    noaa_ar: int | None
    latitude: float | None
    longitude: float | None


class FlareReport(_FlareFields, table=True):
    __tablename__ = "flare_report"
    onset: dt.datetime = define_timestamp(key=True)
    catalogue: str = define_primary_key()
    satellite: str = define_primary_key()
    preferred: bool
    #: When the catalog stopped listing this report. Reset to null if it is listed again.
    withdrawn_at: dt.datetime | None = define_timestamp()
    #: Whether it arrived after later flares of its catalog. If so, it can be withdrawn at any age.
    added_late: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})

    __table_args__ = define_checks(
        "reference_time = coalesce(peak_time, start_time)",
        "onset = coalesce(start_time, peak_time)",
        "catalogue IN ('swpc', 'list', 'ncei', 'goes', 'hek', 'ssw', 'detector')",
        "peak_time >= start_time",
        r"goes_class ~ '^[ABCMX][0-9]+\.[0-9]+$'",
        "noaa_ar BETWEEN 1 AND 99999",
        "abs(latitude) <= 90",
        "abs(longitude) <= 180",
    )


class FlareRow(_FlareFields, table=True):
    __tablename__ = "flare"
    onset: dt.datetime = define_timestamp()
    peak_flux: float | None
    catalogue: str
    satellite: str

    __table_args__ = (
        *define_checks(
            "onset = coalesce(start_time, peak_time)",
            "peak_flux > 0",
            "(goes_class IS NULL) = (peak_flux IS NULL)",
        ),
        Index("flare_onset", "onset", postgresql_include=["noaa_ar", "peak_flux"]),
        Index("flare_region", "noaa_ar"),
    )


class Summary(SQLModel, table=True):
    date: dt.date = define_primary_key()
    origin: str

    __table_args__ = define_checks("origin IN ('srs', 'json', 'table')")


class SpotFields(SQLModel):
    latitude: float | None
    longitude: float | None
    area: float | None
    spot_class: str | None
    mag_class: str | None


class RegionDay(SpotFields, table=True):
    __tablename__ = "region_day"
    date: dt.date = define_foreign_key("summary.date", key=True)
    noaa_ar: int = define_primary_key()
    carrington_longitude: float | None
    extent: float | None
    number_spots: float | None

    __table_args__ = (
        *define_checks(
            "noaa_ar BETWEEN 1 AND 99999",
            "abs(latitude) <= 90",
            "abs(longitude) <= 180",
            "area >= 0",
            "extent >= 0",
            "number_spots >= 0",
        ),
        Index("region_day_region", "noaa_ar", "date"),
    )


class Sharp(SQLModel, table=True):
    harpnum: int = define_primary_key()
    observed_at: dt.datetime = define_timestamp(key=True)
    series: str = define_column(Text(collation="C"), key=True)
    quality: int | None = define_column(BigInteger)
    usable: bool = Field(sa_column_kwargs={"server_default": "true"})
    noaa_ars: list[int] | None = define_column(ARRAY(Integer))
    lat_fwt: float | None
    lon_fwt: float | None
    usflux: float | None
    area_acr: float | None
    r_value: float | None
    totusjh: float | None
    totusjz: float | None
    absnjzh: float | None
    savncpp: float | None
    totpot: float | None
    meanpot: float | None
    meanshr: float | None
    shrgt45: float | None
    meangam: float | None
    meangbt: float | None
    meangbz: float | None
    meangbh: float | None
    meanjzd: float | None
    meanjzh: float | None
    meanalp: float | None
    totbsq: float | None
    totfx: float | None
    totfy: float | None
    totfz: float | None
    epsx: float | None
    epsy: float | None
    epsz: float | None

    __table_args__ = (
        *define_checks(
            "series IN ('hmi.sharp_cea_720s', 'hmi.sharp_cea_720s_nrt')",
            "harpnum > 0",
            "quality BETWEEN 0 AND 4294967295",
        ),
        Index("sharp_time", "observed_at"),
    )


class Patch(SQLModel, table=True):
    harpnum: int = define_primary_key()
    noaa_ars: list[int] = define_column(ARRAY(Integer))


class BackgroundReport(SQLModel, table=True):
    """A day's X-ray background as NOAA published it."""

    __tablename__ = "background_report"
    date: dt.date = define_primary_key()
    true_scale: bool = define_primary_key()
    flux: float

    __table_args__ = define_checks("flux > 0")


class XrayBackground(SQLModel, table=True):
    """A day's background: NOAA's value if one is stored, and otherwise computed from `xray_flux`."""

    __tablename__ = "xray_background"
    date: dt.date = define_primary_key()
    flux: float

    __table_args__ = define_checks("flux > 0")


class RejectedRowRecord(SQLModel, table=True):
    __tablename__ = "bad_row"
    origin: str = define_primary_key()
    line: int = define_primary_key()
    digest: str = define_primary_key()
    reason: str
    content: str
