"""Identifying fixed-format text products, and splitting a file of concatenated ones."""

import re
from collections.abc import Callable

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.sources.parsers.text_flares import (
    YEARLY_REPORT_SIGNATURE,
    parse_event_list,
    parse_solarsoft_list,
    parse_yearly_report,
)
from flarecast_ops.sources.parsers.text_forecasts import parse_activity_report, parse_daypre
from flarecast_ops.sources.parsers.text_lines import NumberedLines
from flarecast_ops.sources.parsers.text_summaries import (
    parse_daily_solar_data,
    parse_region_summary,
)
from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.errors import UnknownFormatError

TextProductParser = Callable[[str, NumberedLines, pd.Timestamp], Batch]

#: The number of leading characters that are searched for a signature.
SIGNATURE_SEARCH_LENGTH = 8_000
_MAX_LINE_LENGTH = 200  # the products' lines have at most 110 characters
_PARSER_BY_SIGNATURE: dict[str, TextProductParser] = {
    r"^\s*:Date:(?s:.*)Edited Events|^[\s#]*Edited Events for \d": parse_event_list,
    r"^\s*I\.\s*Regions with Sunspots": parse_region_summary,
    r"^\s*:Prediction_dates:": parse_daypre,
    r"^\s*III\.\s+Event probabilities": parse_activity_report,
    r"^\s*[:#].*Daily Solar Data": parse_daily_solar_data,
    YEARLY_REPORT_SIGNATURE: parse_yearly_report,
    r"^Columns: Date, Start, Peak, End Time, Class": parse_solarsoft_list,
}


def find_text_product_parser(text: str) -> TextProductParser | None:
    """Return the parser whose signature is near the start of `text`, or None."""
    head = "\n".join(line for line in text[:SIGNATURE_SEARCH_LENGTH].splitlines() if line.strip())
    for signature, parser in _PARSER_BY_SIGNATURE.items():
        if re.search(signature, head, re.IGNORECASE | re.MULTILINE):
            return parser
    return None


def parse_text_products(origin: str, text: str, now: pd.Timestamp) -> list[Batch]:
    """Parse one text product, or several concatenated ones, into one batch each.

    Raises:
        UnknownFormatError: `text` contains no product, or an unsupported one.
    """
    limits.LINES.check_count(text.count("\n") + text.count("\r") - text.count("\r\n"))
    products = _split_products(text)
    limits.MEMBERS.check_count(len(products))
    parsers = [
        find_text_product_parser("\n".join(line for _, line in lines[:200])) for lines in products
    ]
    if not any(parsers):
        raise UnknownFormatError("the text is not a supported NOAA text product")
    for parser, lines in zip(parsers[1:], products[1:], strict=True):
        if parser is None:
            raise UnknownFormatError(f"the product starting on line {lines[0][0]} is unsupported")
    return [
        parser(origin, lines, now)
        for parser, lines in zip(parsers, products, strict=True)
        if parser
    ]


def _split_products(text: str) -> list[NumberedLines]:
    """Split `text` at each product header. The first item is whatever precedes the first header."""
    # Before May 1998, an event list started with "Prepared by".
    header_prefix = ":Product:" if ":Product:" in text[:SIGNATURE_SEARCH_LENGTH] else "Prepared by"
    products: list[NumberedLines] = [[]]
    for line_number, line in enumerate(re.split(r"\r*\n|\r", text.replace("\x1a", "")), start=1):
        if line.lstrip().startswith((":Product:", header_prefix)):
            products[-1].append((line_number, ""))  # shows that its last line was terminated
            products.append([])
        products[-1].append((line_number, line[:_MAX_LINE_LENGTH]))
    return products
