"""Converts the typed cells of workbooks, data frames and JSON to text."""

import datetime
import math
from decimal import Decimal
from typing import Any

import numpy as np

from rulegen.text.formatting import format_unambiguous_number


def format_cell_value(value: Any) -> str:
    """Return `value` as a CSV file would hold it. None, NaN and bytes give an empty string."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "" if math.isnan(value) else format_unambiguous_number(value)
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, (Decimal, np.floating)):
        # Convert through a string, because widening the float32 0.1 does not give the float64 0.1.
        return format_cell_value(float(str(value)))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None or isinstance(value, bytes) else str(value)
