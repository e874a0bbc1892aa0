import json

import pytest

from rulegen.cli import main
from tests.catalogue.shop_files import csv_text, make_products, wide_rows


@pytest.fixture
def run_inspect(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = wide_rows(make_products())
    rows[0][-1] = "Occasion"
    quantities = ["Qty", *map(str, range(1, len(rows)))]
    rows = [[*row, quantity] for row, quantity in zip(rows, quantities, strict=True)]
    (tmp_path / "shop.csv").write_text(csv_text(rows))

    def run_command(*options, status=0):
        assert main(["inspect", "shop.csv", *options]) == status
        return capsys.readouterr()

    return run_command


def test_inspect_reports_split_binned_and_dropped_properties(run_inspect, tmp_path):
    output = " ".join(run_inspect().out.split())
    for fragment in ("Likely ones: 'Occasion'", "split at ','", "ranges cut at", "dropped: stock"):
        assert fragment in output
    assert [path.name for path in tmp_path.iterdir()] == ["shop.csv"]


def test_json_has_the_counts(run_inspect):
    counts = json.loads(run_inspect("--scenes", "Occasion", "--format", "json").out)
    link_counts = [len(product["scenes"]) for product in make_products()]
    expected = {
        "products": 60,
        "labelled": sum(map(bool, link_counts)),
        "scenes": 2,
        "links": sum(link_counts),
    }
    assert counts.items() >= expected.items()


def test_write_config_creates_a_loadable_file_and_never_overwrites(run_inspect, tmp_path):
    inferred_output = run_inspect("--scenes", "Occasion", "--write-config", "shop.toml").out
    assert run_inspect("--config", "shop.toml").out == inferred_output.replace(
        "stock levels", "switched off in the settings"
    )
    settings_path = tmp_path / "shop.toml"
    settings_path.write_text(
        edited := settings_path.read_text().replace("keep = false", "keep = true")
    )
    assert "dropped" not in run_inspect("--config", "shop.toml").out
    assert "exists" in run_inspect("--write-config", "shop.toml", status=1).err
    assert settings_path.read_text() == edited
