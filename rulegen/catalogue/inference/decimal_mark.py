"""Infers whether a file writes numbers with a decimal point or a decimal comma."""

import re
from collections.abc import Collection

from rulegen.catalogue.inference.profiling import CatalogueProfile
from rulegen.catalogue.quantities import group_by_decimal_mark
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.errors import CatalogueError
from rulegen.text.normalisation import normalise_text

_MAX_NUMBER_LENGTH = 40
_MIN_VOTE_RATIO = 4


def infer_decimal_mark(
    explicit_mark: str | None,
    run_schema: CatalogueSchema | None,
    profile: CatalogueProfile,
    context: ReadContext,
) -> tuple[str, list[str]]:
    """Return the decimal mark of the file in `profile`, and a warning if it is a material guess.

    The order of precedence is `explicit_mark`, the columns with ambiguous numbers such as 1,299,
    all columns, and `run_schema`. Raise CatalogueError if a semicolon-delimited file has ambiguous
    numbers and no evidence for either mark.
    """
    if explicit_mark:
        return explicit_mark, []
    groups_by_column = {
        column.display_name: group_by_decimal_mark(
            map(normalise_text, _filter_number_candidates(column.texts))
        )
        for column in profile.columns.values()
    }
    ambiguous_columns = {name: groups for name, groups in groups_by_column.items() if groups["?"]}
    column_mark = _find_majority_mark(ambiguous_columns.values())
    file_mark = _find_majority_mark(groups_by_column.values())
    run_mark = run_schema.decimal if run_schema else None
    delimiter_mark = "," if context.delimiter == ";" else "."
    if column_mark or not ambiguous_columns or {file_mark, run_mark} - {None} == {delimiter_mark}:
        return column_mark or file_mark or run_mark or ".", []
    name, text = min((name, min(groups["?"])) for name, groups in ambiguous_columns.items())
    ambiguity = f"'{text}' in '{name}' is one number with a decimal point and another with a comma"
    if not file_mark and delimiter_mark == ",":
        raise CatalogueError(
            f"{context.source_name}: {ambiguity}, and the file does not show which it uses. "
            "State it with --decimal . or --decimal ,"
        )
    mark = file_mark or run_mark or delimiter_mark
    return mark, [f"{ambiguity}. '{mark}' was taken as the decimal mark; --decimal states it."]


def _find_majority_mark(column_groups: Collection[dict[str, list[str]]]) -> str | None:
    """Return the mark with a clear majority, or None.

    `column_groups` has the result of `group_by_decimal_mark` for each column.
    """
    point_count = sum(len(groups["."]) for groups in column_groups)
    comma_count = sum(len(groups[","]) for groups in column_groups)
    if point_count > _MIN_VOTE_RATIO * comma_count:
        return "."
    return "," if comma_count > _MIN_VOTE_RATIO * point_count else None


def _filter_number_candidates(texts: list[str]) -> list[str]:
    """Return the short `texts` that have a point or a comma between digits."""
    return [
        text for text in texts if len(text) < _MAX_NUMBER_LENGTH and re.search(r"\d[.,]\d", text)
    ]
