"""Columns whose role depends on both their name and their values."""

import pytest

from rulegen.catalogue.inference.exclusion import get_drop_reason_by_name, get_drop_reason_by_values
from rulegen.config import limits


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("supplier_no", ["1000", "1037"], "codes"),
        ("supplierno", ["1000", "1037"], "codes"),
        ("lieferanten-nr.", ["1000", "1037"], "codes"),
        ("id_supplier", ["7", "12"], "codes"),
        ("reference #", ["r1", "r2"], "codes"),
        ("no_of_pages", ["120", "300"], None),
        ("citric_acid", ["0.2", "0.4"], None),
        ("quantity", ["200 ml", "1000 ml"], None),
        ("qty", ["pack of 6", "single"], None),
        ("quantity", ["14", "0", "-1"], "stock levels"),
        ("stock quantity", ["14 pcs"], "stock levels"),
    ],
)
def test_drop_reason(name, values, expected):
    value_counts = dict.fromkeys(values, 1)
    reason = get_drop_reason_by_name(name) or get_drop_reason_by_values(name, value_counts)
    assert reason == expected


def test_the_pair_limit_admits_a_table_at_the_column_limit():
    assert limits.MAX_PAIRS_PER_PRODUCT > 2 * limits.MAX_COLUMN_COUNT


@pytest.mark.parametrize(("stock", "expected"), [("14", None), ("yes", "stock levels")])
def test_a_quantity_beside_a_stock_count_is_kept(read, stock, expected):
    catalogue = read(f"id,title,Stock,Quantity\np0,Mug,{stock},6\n")
    assert catalogue.recipe.properties["quantity"].dropped == expected
