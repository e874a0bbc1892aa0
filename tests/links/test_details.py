"""The files of links that people open in a spreadsheet."""

import codecs

import pyarrow.parquet as pq

import rulegen
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_rule,
    make_value_pair,
    read_csv,
    write_products,
)

COLUMNS = ["product_id", "scene", "rule_id", "title", "rule", "confidence"]


def test_details_and_links_open_in_excel_and_can_be_confirmed(tmp_path, capsys):
    products = [
        {"id": "=1", "title": "=HYPERLINK(A1) 帐篷", "attributes": {"@面料": "羊毛"}},
        {"id": "2", "title": "Cap", "attributes": {"@面料": "Silk"}, "scenes": ["露营"]},
    ]
    catalogue = write_products(tmp_path / "shop.jsonl", products)
    unused_rule = make_rule("露营", make_value_pair("@面料", "Linen"))
    rule = make_rule("露营", make_value_pair("@面料", "羊毛"))
    workspace = ExportWorkspace(catalogue, [unused_rule, rule])
    plain, details, links = (tmp_path / f"{name}.csv" for name in ("plain", "details", "links"))

    assert workspace.run_command("apply", catalogue, "--output", plain) == 0
    assert workspace.run_command("apply", catalogue, "--output", details, "--details") == 0
    assert workspace.run_command("links", "--output", links) == 0

    assert plain.read_bytes().decode() == f"product_id,scene,rule_id\n'=1,露营,{rule.id}\n"
    assert details.read_bytes().startswith(codecs.BOM_UTF8)
    assert links.read_bytes().startswith(codecs.BOM_UTF8)
    assert read_csv(details) == [
        COLUMNS,
        ["'=1", "露营", rule.id, "'=HYPERLINK(A1) 帐篷", "'@面料=羊毛 => 露营", "0.001"],
    ]
    frame = rulegen.Project(workspace.workspace.location).apply(catalogue, details=True)
    assert frame.to_numpy().tolist() == [
        ["=1", "露营", rule.id, "=HYPERLINK(A1) 帐篷", "@面料=羊毛 => 露营", 0.001]
    ]

    products[0] |= {"attributes": {"@面料": "Silk"}, "scenes": ["露营"]}
    removals = tmp_path / "removals.parquet"
    arguments = ["--output", tmp_path / "none.csv", "--removals", removals, "--details"]
    assert workspace.run_command("apply", write_products(catalogue, products), *arguments) == 0
    assert pq.read_table(removals).to_pylist() == frame.to_dict("records")

    capsys.readouterr()
    assert workspace.run_command("confirm", details) == 0
    assert "Confirmed links: 1." in capsys.readouterr().err
    assert workspace.run_command("reinstate", links) == 0
