"""Parses products from JSON Lines, and from a file that is one JSON array."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from rulegen.catalogue.layouts import LayoutDetector, flatten_to_text
from rulegen.catalogue.raw_rows import RawRow, RowRole
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.config import limits
from rulegen.errors import CatalogueError
from rulegen.io.files import InputFile


def parse_json_lines(
    file_name: str,
    lines: Iterable[str],
    layout_detector: LayoutDetector,
    first_line_number: int = 1,
) -> Iterator[RawRow]:
    """Yield a raw row for each non-blank line. Errors name `file_name` and the line number."""
    for line_number, line in enumerate(lines, first_line_number):
        if not line or line.isspace():
            continue
        try:
            record = from_json(line)
        except ValueError as error:
            # The parser's position is relative to `line`, so it would mislead.
            cause = re.sub(r" at line \d+ column \d+", "", str(error))
            raise CatalogueError(
                f"{file_name}, line {line_number}: this is not valid JSON ({cause}). "
                "Each line must hold one whole product: fix this line or remove it."
            ) from None
        try:
            row = _parse_product(record, layout_detector)
        except CatalogueError as error:
            raise CatalogueError(f"{file_name}, line {line_number}: {error}") from None
        yield row


def parse_json_list(
    file: InputFile, encoding: str, layout_detector: LayoutDetector
) -> Iterator[RawRow]:
    """Yield a raw row for each element of the array in `file`, or under its key "products"."""
    if file.path.stat().st_size > limits.MAX_JSON_LIST_BYTES:
        raise CatalogueError(
            f"{file.name} is one JSON list of more than {limits.MAX_JSON_LIST_BYTES // 2**20} MB, "
            "which is the limit. Save it as JSON Lines, with a product on each line."
        )
    try:
        document = from_json(file.path.read_text(encoding).lstrip("\ufeff"))
    except ValueError as error:
        raise CatalogueError(f"{file.name} is not valid JSON: {error}. Fix it there.") from None
    records = document["products"] if isinstance(document, dict) else document
    if not isinstance(records, list):
        raise CatalogueError(f'{file.name} has the key "products" twice. Keep only the list.')
    for product_number, record in enumerate(records, 1):
        try:
            row = _parse_product(record, layout_detector)
        except CatalogueError as error:
            raise CatalogueError(f"{file.name}, product {product_number}: {error}") from None
        yield row


def _parse_product(record: Any, layout_detector: LayoutDetector) -> RawRow:
    """Return the raw row of `record`, which is skipped if it has only nulls.

    Raise `CatalogueError` unless it is an object with an id.
    """
    if type(record) is not dict:
        raise CatalogueError('A product must be a JSON object, such as {"id": "p1", ...}.')
    if not any(map(flatten_to_text, record.values())):
        return RawRow.from_message(RowRole.SKIPPED, SkipReason.EMPTY)
    row = layout_detector.parse_record(record)
    if not row.id:
        raise CatalogueError("This product has no id. Give it one or remove it.")
    return row
