"""Mapping a table's columns to canonical names: by user override, by header or by content."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flarecast_ops.sources.parsers.column_aliases import COLUMN_ALIASES
from flarecast_ops.sources.tabular.columns import ColumnMapping
from flarecast_ops.sources.tabular.json_tables import read_json_records
from flarecast_ops.sources.tabular.raw_table import RawTable

#: The `--column` options, as a mapping from the file's header to the canonical name.
ColumnOverrides = Mapping[str, str]

#: The `--column` target that excludes a column.
IGNORE_COLUMN = "ignore"
#: Inferred contents that produce a hint for the user, but never a mapping.
UNSUPPORTED_POSITION, POSSIBLE_REGION_NUMBER = "unsupported position", "possible region number"

#: The columns that can be identified from their cells alone.
_CELL_PATTERNS = {
    "goes_class": re.compile(r"(?i)[ABCMX] ?\d{1,2}[.,]\d*\+?|[MX]\d{1,2}"),
    "location": re.compile(r"(?i)[NS] ?\d{1,2} ?[EW] ?\d.*"),
    "spot_class": re.compile(r"(?i)[A-FH][XRSAHK][XOIC]"),
    "mag_class": re.compile(r"(?i)((alpha|beta|gamma|delta)[ _-]?)+"),
}
_REGION_CELL = re.compile(r"(?i)(NOAA|AR|[ _#])*[012]?\d{4}([.,]0+)?")
_REGION_HEADER = re.compile(r"(?i:noaa|region)|(?<![A-Za-z])(?i:ar)(?![a-z])")
_NON_NOAA_HEADER = re.compile(r"(?i)harp|catania|area")
_POSITION_HEADER = re.compile(r"(?i)hpc|hgs|arcsec|coord[12]?$|latitude|longitude|^[xy]_?pos")
_INDEX_HEADER = re.compile(r"|index(level0)?|unnamed\d+")
_TIMESTAMP_CELL = re.compile(r".*\d:\d\d.*|\d{12,14}")
_NULL_CELL = re.compile(r"(?i)|nan|na|n/a|null|none|missing|-+|0+([.,]0+)?|-(1|9+)([.,]0+)?")
#: Headers such as "type", "class" and "region" have many meanings, so content may override them.
_GENERIC_COLUMNS = {"type", "flux", "goes_class", "noaa_ar"}


def normalize_header(header: str) -> str:
    """Return `header` in lower case, without punctuation or units."""
    lowercase = unicodedata.normalize("NFKC", header).lower()
    without_units = re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[ _]utc?\s*$", "", lowercase)
    return re.sub(r"[\W_]", "", without_units)


#: The canonical name and the alias's rank (0 is best), by normalized alias.
_ALIAS_INDEX = {
    normalize_header(alias): (name, rank)
    for name, aliases in COLUMN_ALIASES.items()
    for rank, alias in enumerate([name, *aliases.split()])
}


@dataclass(frozen=True)
class SolarColumnMatcher:
    """The `ColumnMatcher` for the columns in `COLUMN_ALIASES`."""

    overrides: ColumnOverrides = field(default_factory=dict)
    #: Whether a column with an unknown header may be identified from its cells.
    infer_from_cells: bool = True

    def count_known_headers(self, headers: Sequence[str]) -> int:
        """Count the distinct `headers` that are aliases or have an override."""
        normalized = {normalize_header(header) for header in set(headers)} - {""}
        overridden = set(map(normalize_header, self.overrides))
        return len((normalized & _ALIAS_INDEX.keys()) | (normalized & overridden))

    def map_columns(
        self, headers: Sequence[str], sample_rows: Sequence[Sequence[str]]
    ) -> ColumnMapping:
        """Assign canonical names: overrides first, then aliases, then inference from cells."""
        if not self.infer_from_cells:
            sample_rows = []
        overrides_by_index = {
            index: name
            for header, name in self.overrides.items()
            for index in find_header_indexes(header, headers)
        }
        override_indexes = {
            name: index for index, name in overrides_by_index.items() if name != IGNORE_COLUMN
        }
        remaining_headers = {
            index: header for index, header in enumerate(headers) if index not in overrides_by_index
        }
        indexes, ambiguous_columns = _match_aliases(remaining_headers, override_indexes)
        indexes |= override_indexes
        _remap_unpaired_dates(indexes)
        if "flux" in indexes and not {"time", "observed_at", "date"} & indexes.keys():
            for index, header in remaining_headers.items():
                if _is_time_index(header, _get_sample_cells(sample_rows, index)):
                    indexes["time"] = index

        inferred_columns = {
            index: name
            for index, header in remaining_headers.items()
            if (name := _infer_column(header, _get_sample_cells(sample_rows, index)))
        }
        for name in ("noaa_ar", *_CELL_PATTERNS):
            candidates = [index for index, inferred in inferred_columns.items() if inferred == name]
            if len(candidates) == 1 and name not in override_indexes:
                _apply_inferred_column(name, candidates[0], indexes, sample_rows)
        return ColumnMapping(
            headers, indexes, inferred_columns, ambiguous_columns, _is_time_series(indexes)
        )


def build_table_from_records(origin: str, records: Sequence[Mapping[str, Any]]) -> RawTable:
    """Build a table from a service's JSON objects, identifying columns by their keys only."""
    return read_json_records(origin, records, SolarColumnMatcher(infer_from_cells=False))


def find_header_indexes(header: str, headers: Sequence[str]) -> list[int]:
    """Return the indexes of exact matches of `header`, or else of normalized matches."""
    exact_matches = [index for index, other in enumerate(headers) if other.strip() == header]
    normalized = normalize_header(header)
    return exact_matches or [
        index for index, other in enumerate(headers) if normalize_header(other) == normalized
    ]


def _is_time_series(columns: Collection[str]) -> bool:
    """Return whether the columns are those of SHARP records or of X-ray flux."""
    has_samples = any(name in columns for name in ("observed_at", "flux", "observed_flux"))
    return "t_rec" in columns or (has_samples and "goes_class" not in columns)


def _match_aliases(
    headers: Mapping[int, str], excluded_names: Collection[str]
) -> tuple[dict[str, int], dict[str, tuple[str, str]]]:
    """Return the index of each name's best-ranked header, and the names whose best two tie."""
    candidates: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for index, header in headers.items():
        name, rank = _ALIAS_INDEX.get(normalize_header(header), ("", 0))
        if name and name not in excluded_names:
            candidates[name].append((rank, index))
    indexes, ambiguous_columns = {}, {}
    for name, matches in candidates.items():
        (best_rank, best_index), *other_matches = sorted(matches)
        indexes[name] = best_index
        if other_matches and other_matches[0][0] == best_rank:
            ambiguous_columns[name] = headers[best_index], headers[other_matches[0][1]]
    return indexes, ambiguous_columns


def _remap_unpaired_dates(indexes: dict[str, int]) -> None:
    """Read `start_date` without `start_time` as a timestamp, and `day` without `month` as a date."""
    for phase in ("start", "peak", "end"):
        if f"{phase}_date" in indexes and f"{phase}_time" not in indexes:
            indexes[f"{phase}_time"] = indexes.pop(f"{phase}_date")
    if "day" in indexes and not {"month", "date"} & indexes.keys():
        indexes["date"] = indexes.pop("day")


def _is_time_index(header: str, cells: Sequence[str]) -> bool:
    """Return whether a column is the unnamed time index of a saved data frame, such as sunpy's."""
    is_index = bool(_INDEX_HEADER.fullmatch(normalize_header(header)))
    return is_index and _compute_match_fraction(cells, _TIMESTAMP_CELL) >= 0.5


def _get_sample_cells(sample_rows: Sequence[Sequence[str]], index: int) -> list[str]:
    return [row[index].strip() for row in sample_rows if index < len(row)]


def _infer_column(header: str, cells: Sequence[str]) -> str | None:
    for name, pattern in _CELL_PATTERNS.items():
        if _compute_match_fraction(cells, pattern) >= 0.9:
            return name
    if _compute_match_fraction(cells, _REGION_CELL) >= 0.8 and not _NON_NOAA_HEADER.search(header):
        is_number_header = normalize_header(header) in ("number", "num", "no")
        if is_number_header or _REGION_HEADER.search(header) or "AR" in "".join(cells):
            return "noaa_ar"
        return POSSIBLE_REGION_NUMBER if _has_clustered_region_numbers(cells) else None
    return UNSUPPORTED_POSITION if _POSITION_HEADER.search(header) else None


def _has_clustered_region_numbers(cells: Sequence[str]) -> bool:
    numbers = [int(cell[:5]) for cell in cells if re.fullmatch(r"1[0-9]{4}([.,]0+)?", cell)]
    return bool(numbers) and max(numbers) - min(numbers) < 1_000


def _compute_match_fraction(cells: Sequence[str], pattern: re.Pattern[str]) -> float:
    values = [cell for cell in cells if not _NULL_CELL.fullmatch(cell)]
    return sum(bool(pattern.fullmatch(value)) for value in values) / max(len(values), 1)


def _apply_inferred_column(
    name: str, index: int, indexes: dict[str, int], sample_rows: Sequence[Sequence[str]]
) -> None:
    """Map `name` to `index`, unless the column matched by header also has matching cells."""
    if name in indexes:
        cells = _get_sample_cells(sample_rows, indexes[name])
        if name == "noaa_ar" or _compute_match_fraction(cells, _CELL_PATTERNS[name]) > 0:
            return
    current_names = {other for other, other_index in indexes.items() if other_index == index}
    if current_names <= _GENERIC_COLUMNS:
        for current_name in current_names:
            del indexes[current_name]
        indexes[name] = index
