"""Prints results to standard output, as a table, CSV or JSON."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from rulegen.cli.options import OutputFormat
from rulegen.console import strip_control_characters
from rulegen.io.writers import TableRows, write_csv_text

# A longer cell overflows within its row, without widening the column for the other rows.
MAX_COLUMN_WIDTH = 48


def print_rows(
    rows: Sequence[Mapping[str, Any]], format: OutputFormat, columns: Sequence[str] | None = None
) -> None:
    """Print `rows` in `format`. `columns` selects and orders the columns of a table or CSV.

    CSV has a header even if `rows` is empty.
    """
    columns = list(columns or (rows[0] if rows else []))
    if format == "json":
        print_json(rows)
    elif format == "csv":
        values = [[_format_csv_cell(row[name]) for name in columns] for row in rows]
        write_csv_text(TableRows(columns, values), sys.stdout, "\n")
    elif rows:
        _print_table(rows, columns)


def print_model_metrics(
    model_metrics: dict[str, Any], baseline_metrics: list[dict[str, Any]], format: OutputFormat
) -> None:
    """Print a model's metrics, with those of its baselines as further rows or under `beside`."""
    if format == "json":
        print_json(model_metrics | {"beside": baseline_metrics})
    else:
        print_rows([model_metrics, *baseline_metrics], format)


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=1, default=str))


def _format_csv_cell(cell: Any) -> Any:
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else cell


def _print_table(rows: Sequence[Mapping[str, Any]], columns: list[str]) -> None:
    """Print `columns` of `rows`, padded by display width. Numeric columns are right-aligned."""
    from rich.cells import cell_len

    padded_columns = []
    for name in columns:
        cells = [_format_table_cell(name), *(_format_table_cell(row[name]) for row in rows)]
        width = min(max(map(cell_len, cells)), MAX_COLUMN_WIDTH)
        is_numeric = any(isinstance(row[name], int | float) for row in rows)
        paddings = [(cell, " " * (width - cell_len(cell))) for cell in cells]
        padded_columns.append(
            [padding + cell if is_numeric else cell + padding for cell, padding in paddings]
        )
    print("\n".join("  ".join(line).rstrip() for line in zip(*padded_columns, strict=True)))


def _format_table_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}"
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%d %H:%M}"
    return "" if cell is None else strip_control_characters(str(cell)).replace("\n", " ")
