"""The `Batch` of observations that every parser returns and the observation writer stores.

Times are `datetime64[us, UTC]`, and a date is represented by its 00:00. Region numbers have five
digits and dtype Int64. Longitudes are degrees west of the central meridian.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import pandas as pd

from flarecast_ops.core.intervals import Interval

#: The 0.1–0.8 nm flux with and without the electron correction, then the same for 0.05–0.4 nm.
XRAY_CHANNELS = ("flux", "observed_flux", "short_flux", "short_observed_flux")


class Catalog(StrEnum):
    """The source of a flare report, in descending order of precedence."""

    SWPC = "swpc"  # the edited event list, as JSON, daily text or the NGDC yearly report
    LIST = "list"  # an imported table of unspecified origin
    NCEI = "ncei"  # the science-quality report, which is on the true flux scale
    GOES = "goes"  # SWPC's automatic 7-day list
    HEK = "hek"  # HEK's copy of SWPC's list
    SSW = "ssw"  # HEK's other detection methods, mainly SSW Latest Events
    DETECTOR = "detector"  # an imported table without regions, such as an instrument's trigger list


class CoverageKind(StrEnum):
    """What a source guarantees for an interval."""

    FLARES = "flares"  # all flares, with regions: valid for history features and all outcomes
    DISK_FLARES = "disk_flares"  # all flares, without regions: valid for full-disk outcomes
    PROVISIONAL_FLARES = "provisional_flares"  # a fallback: valid for history features only
    FETCHED = "fetched"  # the interval was fetched successfully: used only to find gaps to fetch


class SummaryOrigin(StrEnum):
    """The source of a day's region summary, in descending order of precedence."""

    SRS = "srs"
    JSON = "json"
    TABLE = "table"  # an imported table, which has no rows for spotless days


class CatalogType(StrEnum):
    """How a flare catalog was obtained, which limits the coverage that can be inferred from it."""

    LIVE = "live"  # the complete current contents of a feed, just fetched
    DELAYED = "delayed"  # like LIVE, from a service with unknown latency
    DAY = "day"  # a daily report that states its date
    SNAPSHOT = "snapshot"  # a copy of a feed, saved at an unknown time
    TABLE = "table"  # any other saved catalog
    SELECTION = "selection"  # a catalog that is known to omit flares


@dataclass(frozen=True)
class CatalogMetadata:
    """A parser's description of a flare catalog: the input to `observations.coverage`."""

    catalog: Catalog
    catalog_type: CatalogType
    #: When the catalog was read. Coverage never extends past this time.
    read_at: pd.Timestamp
    #: For `CatalogType.DAY`, the stated interval. For a feed, its known retention window.
    window: Interval | None = None
    #: Start times of non-flare events, such as radio bursts. They extend the catalog's time range.
    other_event_times: Sequence[pd.Timestamp] = ()
    #: For each rejected flare row, an interval that contains the flare: the row's own times or date
    #: if they can be parsed, and otherwise the interval between the adjacent rows.
    rejected_intervals: Sequence[Interval] = ()
    #: The value of `--covers`, which replaces inferred coverage. An empty interval revokes it.
    coverage_override: Interval | None = None


@dataclass(frozen=True)
class CoverageClaim:
    """A claim that `source` covers [start, end). For flare coverage, `source` is a `Catalog`."""

    source: str
    kind: CoverageKind
    start: pd.Timestamp
    end: pd.Timestamp
    #: A long reporting gap, which counts as covered only if other data confirms low activity.
    is_unconfirmed_gap: bool = False


@dataclass(frozen=True)
class RejectedRow:
    """An input row that failed parsing or validation. It is stored so that it can be corrected."""

    line: int
    reason: str
    content: str


@dataclass
class Batch:
    """The parsed contents of one file or HTTP response. An empty frame needs no columns."""

    #: The file or service name, for messages and for the `bad_row` table.
    origin: str

    #: catalogue, satellite ("G15"; "" if unknown), start_time, peak_time, end_time (start or peak
    #: is non-null), goes_class (normalized, such as "M1.2"; null while in progress), noaa_ar,
    #: latitude, longitude, preferred (SWPC's "+" flag).
    flares: pd.DataFrame = field(default_factory=pd.DataFrame)

    #: Listed regions: date (of issue), noaa_ar, latitude, longitude, carrington_longitude, area,
    #: spot_class ("Dkc"), extent, number_spots, mag_class ("Beta-Gamma-Delta").
    regions: pd.DataFrame = field(default_factory=pd.DataFrame)

    #: date, origin (a `SummaryOrigin`): one row for each summary, including spotless days.
    summaries: pd.DataFrame = field(default_factory=pd.DataFrame)

    #: series, harpnum, observed_at, and whichever of these the input has: quality with usable,
    #: noaa_ars (text in ascending order, such as "13664,13668"), lat_fwt, lon_fwt, the keywords.
    sharp: pd.DataFrame = field(default_factory=pd.DataFrame)

    #: JSOC's patch-to-region table for the definitive series: harpnum, noaa_ars (text, as above).
    patches: pd.DataFrame = field(default_factory=pd.DataFrame)

    #: forecaster, noaa_ar (null for the full disk), threshold, issued_at (null if unknown),
    #: valid_from, window_hours, lead_day, probability (0 to 1). A source that is rewritten after
    #: its issue time adds read_at, the time at which it was read.
    peers: pd.DataFrame = field(default_factory=pd.DataFrame)

    #: Whether `peers` overwrites stored forecasts of the same cases, as a final version does.
    revises_peers: bool = False

    #: observed_at (a whole minute), satellite ("G18"; "" if unknown), and any of XRAY_CHANNELS (W/m²,
    #: on the true scale, as received). A live feed adds secondary, for the satellite's role.
    xray: pd.DataFrame = field(default_factory=pd.DataFrame)

    #: The daily X-ray background: date, flux (W/m², positive), true_scale (false for NOAA's daily
    #: solar data, which is on the reported scale).
    background: pd.DataFrame = field(default_factory=pd.DataFrame)

    #: Set by every flare catalog parser, even if the catalog is empty.
    catalog_metadata: CatalogMetadata | None = None
    claims: list[CoverageClaim] = field(default_factory=list)
    rejected_rows: list[RejectedRow] = field(default_factory=list)

    #: Informational messages for the user, such as which columns were ignored.
    notes: list[str] = field(default_factory=list)

    @property
    def row_count(self) -> int:
        frames = (self.flares, self.regions, self.sharp, self.patches, self.xray, self.background)
        return sum(map(len, frames)) + len(self.peers)

    @property
    def is_empty(self) -> bool:
        return self.row_count == 0 and self.summaries.empty
