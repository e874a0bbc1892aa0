"""The same catalogue gives the same rules, from the file to the store."""

import pytest

from tests.catalogue.shop_files import csv_text, long_rows, parquet, wide_rows, workbook
from tests.sample_catalogue import make_products

PRODUCTS = [
    product | {"attributes": {name: [value] for name, value in product["attributes"].items()}}
    for product in make_products()[::-1]
]
ENCODERS = {
    "wide.csv": lambda: csv_text(wide_rows(PRODUCTS), ";").encode("utf-16"),
    "long.csv": lambda: csv_text(long_rows(PRODUCTS)).encode(),
    "shop.xlsx": lambda: workbook(wide_rows(PRODUCTS)),
    "shop.parquet": lambda: parquet(PRODUCTS),
}


@pytest.mark.parametrize("file_name", ENCODERS)
def test_each_format_gives_the_same_rules_as_json_lines(cli, first_run, tmp_path, file_name):
    (tmp_path / file_name).write_bytes(ENCODERS[file_name]())
    cli.run(tmp_path / file_name)
    assert cli.rules() == first_run.rules() != {}
