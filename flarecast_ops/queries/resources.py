"""The resources that can be listed: the fields of their items, their filters and their order.

Fields and filters are named as the SQL columns are.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

DEFAULT_PAGE_SIZE = 2_000
MAX_PAGE_SIZE = 50_000
_MAX_FILTER_VALUES = 50


def parse_iso_time(value: object) -> datetime:
    """Parse an ISO 8601 date or time, in UTC unless it has an offset.

    Pydantic's own parser would read a year such as 2024 as Unix time.
    """
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("must be an ISO 8601 time, such as 2024-05-10T06:00:00Z") from None
    if not 1900 <= time.year <= 2999:
        raise ValueError("must be in the years 1900 to 2999")
    return time


IsoTime = Annotated[datetime, BeforeValidator(parse_iso_time)]
#: Printable text. PostgreSQL rejects NUL.
Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]
SmallInteger = Annotated[int, Field(ge=0, le=99_999)]
EventId = Annotated[int, Field(ge=0, le=2**53)]
Mode = Literal["live", "replay"]
Schedule = Literal["daily", "hourly", "outlook"]
Scope = Literal["disk", "region"]
Threshold = Literal["C", "M", "M5", "X"]
Flux = Annotated[float, Field(description="W/m², in the 0.1-0.8 nm channel")]
MinFlux = Annotated[
    float | None,
    Field(ge=0, le=1, allow_inf_nan=False, description="The lowest `peak_flux`, in W/m²"),
]
#: A filter matches any of its values. To give several, repeat the parameter.
_ANY_OF: Any = Field(default=[], max_length=_MAX_FILTER_VALUES)


class ListQuery(BaseModel):
    """The parameters that every resource accepts. Subclasses add filters."""

    model_config = ConfigDict(extra="forbid")

    start: IsoTime | None = Field(None, description="The first time, inclusive")
    end: IsoTime | None = Field(None, description="The last time, exclusive")
    order: Literal["asc", "desc"] = Field("asc", description="`desc` lists the newest first")
    limit: int | None = Field(
        None,
        ge=1,
        le=MAX_PAGE_SIZE,
        description=f"The page size. The default is {DEFAULT_PAGE_SIZE} in JSON, and all rows in CSV",
    )
    cursor: str | None = Field(None, max_length=2_000, description="From the `next` URL")
    format: Literal["json", "csv"] = "json"

    @field_validator("end")
    @classmethod
    def require_end_after_start(cls, end: datetime | None, info: ValidationInfo) -> datetime | None:
        if end and (start := info.data.get("start")) and end <= start:
            raise ValueError("must be after start")
        return end


class SeriesQuery(ListQuery):
    forecaster: list[Text] = _ANY_OF
    mode: list[Mode] = _ANY_OF
    schedule: list[Schedule] = _ANY_OF
    scope: list[Scope] = _ANY_OF
    threshold: list[Threshold] = _ANY_OF
    window_hours: list[SmallInteger] = _ANY_OF
    lead_day: list[SmallInteger] = _ANY_OF


class ForecastQuery(SeriesQuery):
    noaa_ar: list[SmallInteger] = _ANY_OF


class NowcastQuery(ListQuery):
    mode: list[Mode] = _ANY_OF


class FluxQuery(ListQuery):
    satellite: list[Text] = _ANY_OF


class RegionQuery(ListQuery):
    noaa_ar: list[SmallInteger] = _ANY_OF


class FlareQuery(RegionQuery):
    goes_class: list[Text] = _ANY_OF
    min_peak_flux: MinFlux = None


class FlareEventQuery(RegionQuery):
    id: list[EventId] = _ANY_OF
    min_peak_flux: MinFlux = None


class MessageQuery(ListQuery):
    kind: list[Text] = _ANY_OF
    event_type: list[Text] = _ANY_OF
    flare_event_id: list[EventId] = _ANY_OF


class WindowQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: IsoTime = Field(description="Now or later")
    end: IsoTime = Field(description="At most 72 h from now")
    format: Literal["json", "csv"] = "json"


class ForecastSeries(BaseModel):
    forecaster: str
    mode: Mode
    schedule: Schedule
    scope: Scope
    threshold: Threshold
    window_hours: int
    lead_day: int


class Forecast(ForecastSeries):
    noaa_ar: int | None = Field(description="Null for the full disk")
    issued_at: datetime | None
    valid_from: datetime
    valid_to: datetime
    probability: float
    warning: bool | None
    observed: bool | None = Field(description="Null until a catalog covers the whole window")
    issue_id: int | None


class Score(ForecastSeries):
    cases: int
    events: int
    enough_events: bool = Field(description="If false, the skill scores are null")
    hits: int | None
    misses: int | None
    false_alarms: int | None
    correct_negatives: int | None
    mean_probability: float
    brier: float
    bss: float | None
    roc_area: float | None
    pod: float | None
    far: float | None
    precision: float | None
    accuracy: float | None
    balanced_accuracy: float | None
    tss: float | None
    hss: float | None
    best_tss: float | None


class Nowcast(BaseModel):
    mode: Mode
    observed_at: datetime
    flux: Flux
    p_m1: float | None
    p_m5: float | None
    p_x1: float | None
    peak_flux_p10: Flux | None
    peak_flux_p50: Flux | None
    peak_flux_p90: Flux | None
    recovery_minutes_p10: float | None
    recovery_minutes_p50: float | None
    recovery_minutes_p90: float | None
    observed_peak_flux: Flux | None
    observed_recovery_minutes: float | None


class FluxReading(BaseModel):
    observed_at: datetime
    satellite: str
    flux: Flux


class Flare(BaseModel):
    reference_time: datetime
    onset: datetime
    start_time: datetime | None
    peak_time: datetime | None
    end_time: datetime | None
    goes_class: str | None
    peak_flux: Flux | None
    noaa_ar: int | None
    latitude: float | None
    longitude: float | None
    catalogue: str
    satellite: str


class FlareEvent(BaseModel):
    id: int
    start_time: datetime
    peak_time: datetime
    end_time: datetime | None = Field(description="Null while the flare is in progress")
    peak_flux: Flux
    noaa_ar: int | None
    latitude: float | None
    longitude: float | None
    has_gap: bool = Field(description="Flux is missing, so the true peak may be higher")


class RegionDay(BaseModel):
    date: date
    noaa_ar: int
    latitude: float | None
    longitude: float | None
    carrington_longitude: float | None
    area: float | None
    spot_class: str | None
    extent: float | None
    number_spots: float | None
    mag_class: str | None


class Message(BaseModel):
    id: int
    announced_at: datetime
    kind: str
    event_type: str
    severity: int = Field(description="Higher is more severe")
    subject: str
    text: str
    flare_event_id: int | None


class WindowProbability(BaseModel):
    threshold: Threshold
    probability: float


class WindowPage(BaseModel):
    """The probabilities for one interval, and the forecast that they were derived from."""

    items: list[WindowProbability]
    next: None = None
    start: datetime
    end: datetime
    as_of: datetime
    issued_at: datetime
    mode: Mode
    has_no_inputs: bool = Field(
        description="If true, this is climatology and not a sign of low risk"
    )
    notices: list[str]


@dataclass(frozen=True)
class Resource:
    name: str
    summary: str
    item_model: type[BaseModel]
    query_model: type[ListQuery]
    #: The fields that order the items and identify one. `start` and `end` apply to the first.
    key_fields: tuple[str, ...]


_SERIES_FIELDS = tuple(ForecastSeries.model_fields)
#: Here `start` and `end` select the forecasts that are scored.
SCORES = Resource(
    "scores",
    "Scores of the forecasts that start in the interval",
    Score,
    SeriesQuery,
    _SERIES_FIELDS,
)
RESOURCES = (
    Resource(
        "forecasts",
        "Forecasts and their outcomes",
        Forecast,
        ForecastQuery,
        ("valid_from", *_SERIES_FIELDS, "noaa_ar"),
    ),
    Resource(
        "nowcasts", "Nowcasts and their outcomes", Nowcast, NowcastQuery, ("observed_at", "mode")
    ),
    Resource("flux", "The validated 1-minute X-ray flux", FluxReading, FluxQuery, ("observed_at",)),
    Resource("flares", "Cataloged flares", Flare, FlareQuery, ("onset", "reference_time")),
    Resource(
        "flare-events",
        "Flares detected in the flux",
        FlareEvent,
        FlareEventQuery,
        ("start_time", "id"),
    ),
    Resource(
        "regions", "NOAA's daily region summaries", RegionDay, RegionQuery, ("date", "noaa_ar")
    ),
    SCORES,
    Resource(
        "messages",
        "Announcements, without recipients",
        Message,
        MessageQuery,
        ("announced_at", "id"),
    ),
)
