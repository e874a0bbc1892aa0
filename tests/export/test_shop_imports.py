"""The files that carry links into a shop, imported by simulated shops."""

import copy
import json
import os
import random
import time

import pytest

import rulegen
from rulegen.config.loading import load_settings
from rulegen.export.shop_imports.cells import BooleanFlag, DelimitedList, JsonList
from rulegen.pipeline import create_run, execute_stage
from rulegen.store import Store
from rulegen.workspace import artifacts
from tests.export.simulated_shops import (
    MagentoShop,
    MatrixifyShop,
    ShopifyShop,
    WooCommerceShop,
    read_records,
)
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_rule,
    make_value_pair,
    make_word_pair,
    read_csv,
    read_issues,
    write_products,
)
from tests.sample_catalogue import FAST_OPTIONS

METAFIELD = ShopifyShop.METAFIELD
# Four products that the wool rule matches, and one that people linked by hand.
KEPT, STALE, REJECTED, DRAFT, MISLABELLED = "200", "202", "204", "205", "2"
NEW_IDS = [KEPT, STALE, REJECTED, DRAFT]
OTHER_VALUE = "露营"
# A run is slow, so each format has one case with it. The others end with another export.
COLUMNS_WITH_NEXT_RUN = ("Tags", "Schlagwörter", "climate")


def generate_products(winter, summer, other_values):
    """Yield labelled products, half of them wool, and the unlabelled ones of `NEW_IDS`."""
    for number in range(1, 81):
        fabric, scene = [("Wool", winter), ("Linen", summer)][number % 2]
        yield number, f"Item {number}", fabric, [*other_values[: number % 3], scene]
    for product_id in NEW_IDS:
        values = other_values if product_id in (KEPT, STALE) else []
        yield int(product_id), f' 12" , “new” {product_id}', "Wool", values


def list_link_states(workspace):
    with Store.open(workspace.workspace) as store:
        batches = store.links.list_unconfirmed()
        return {link.product_id: link.state for batch in batches for link in batch}


def build_workspace(shop, directory, scenes, rules, **options):
    assignments = [f"catalogue.scenes={json.dumps(scenes, ensure_ascii=False)}"]
    catalogue = shop.write_export(directory / "export.csv")
    return ExportWorkspace(catalogue, rules, assignments=assignments, **options)


@pytest.mark.parametrize(
    ("export_format", "shop_class", "column", "scenes", "fabric_column", "winter", "other_values"),
    [
        (
            "shopify-csv",
            ShopifyShop,
            "Tags",
            "Tags=scene:*",
            "Vendor",
            "scene:Winter",
            ["Z ", "a|b"],
        ),
        (
            "woocommerce",
            WooCommerceShop,
            "Schlagwörter",
            "Schlagwörter=Cold*,Sun*",
            "Marken",
            "Cold, dry",
            ["x, y"],
        ),
        ("woocommerce", WooCommerceShop, "Anlass", "Anlass", "Marken", "Winter", []),
        (
            "magento",
            MagentoShop,
            "climate",
            "climate=Winter*,Sun*",
            "material",
            "Winter",
            ["Windy"],
        ),
        ("matrixify", MatrixifyShop, "Tags", "Tags=scene:*", "Vendor", "scene:Winter", ["Z", "a"]),
        (
            "matrixify",
            MatrixifyShop,
            METAFIELD,
            "Occasion=Winter*,Sun*",
            "Vendor",
            "Winter",
            [OTHER_VALUE],
        ),
        ("matrixify", MatrixifyShop, "Type", "Type", "Vendor", "Winter", []),
    ],
)
def test_links_are_added_and_removed_and_no_other_cell_changes(
    export_format, shop_class, column, scenes, fabric_column, winter, other_values, tmp_path
):
    summer = "scene:Sun" if "scene:" in scenes else "Sun"
    products = list(generate_products(winter, summer, other_values))
    shop = shop_class(products, column)
    # The rule's spelling differs from the shop's, which the file must use.
    rule = make_rule(winter.upper(), make_value_pair(fabric_column, "Wool"))
    workspace = build_workspace(shop, tmp_path, [scenes], [rule])

    def import_links(*options):
        shop.write_export(workspace.catalogue)
        output = workspace.run_export(export_format, "products.csv", *options)
        shop.import_file(output)
        return {row[0] for row in read_csv(output)[1:]}

    def build_expected_rows(linked_ids, unlinked_ids=()):
        expected_products = []
        for number, title, fabric, values in products:
            if str(number) in linked_ids:
                values = [*values, winter]
            if str(number) in unlinked_ids:
                values = values[:-1]
            expected_products.append((number, title, fabric, values))
        return shop_class(expected_products, column).rows

    assert import_links() == set(NEW_IDS)
    assert shop.rows == build_expected_rows(NEW_IDS)
    assert list_link_states(workspace) == dict.fromkeys(NEW_IDS, "written")

    shop.set_fabric(STALE, "Linen")
    for product_id in (REJECTED, MISLABELLED):
        assert workspace.run_command("exempt", product_id, winter) == 0
    if export_format == "matrixify":
        assert import_links() == set()
        assert import_links("--remove-rejected") == {REJECTED, MISLABELLED}
    else:
        assert import_links() == {REJECTED, MISLABELLED}
    assert winter in shop.get_values(STALE)
    assert import_links("--remove-stale") == {STALE}

    if column in COLUMNS_WITH_NEXT_RUN:
        shop.write_export(workspace.catalogue)
        run_options = [*FAST_OPTIONS, "--scenes", scenes]
        assert workspace.run_command("run", workspace.catalogue, *run_options) == 0
        with Store.open(workspace.workspace) as store:
            counts = store.rules.get([rule.id])[0].counts
        # Neither the imported links nor their removal count for or against the rule.
        assert counts.hits == counts.matches == 39
    else:
        assert import_links("--remove-stale") == set()
    assert list_link_states(workspace) == {
        KEPT: "returned",
        DRAFT: "returned",
        STALE: "withdrawn",
        REJECTED: "withdrawn",
    }
    shop.set_fabric(STALE, "Wool")
    assert shop.rows == build_expected_rows([KEPT, DRAFT], [MISLABELLED])


@pytest.mark.parametrize(("scenes", "value"), [("Tags", "cold"), ("Tags=Winter,Sun", "c&w")])
def test_a_scene_that_the_fields_file_renames_is_recognised_in_later_exports(
    scenes, value, tmp_path
):
    shop = ShopifyShop(list(generate_products("Winter", "Sun", [])), "Tags")
    rule = make_rule("Winter", make_value_pair("Vendor", "Wool"))
    workspace = build_workspace(shop, tmp_path, [scenes], [rule])

    def import_links(*options, fields=f'[scenes]\nWinter = "{value}"'):
        output = workspace.run_export("shopify-csv", "import.csv", *options, fields=fields)
        shop.import_file(output)
        shop.write_export(workspace.catalogue)
        return {row[0] for row in read_csv(output)[1:]}

    assert import_links() == set(NEW_IDS)
    assert shop.get_values(KEPT) == [value]
    assert import_links(fields=None) == set()
    assert list_link_states(workspace) == dict.fromkeys(NEW_IDS, "returned")

    settings = load_settings(overrides={"catalogue.scenes": scenes})
    run = create_run(workspace.workspace, str(workspace.catalogue), settings)
    execute_stage(run, "prepare")
    summary = run.load(artifacts.SUMMARY)
    assert {scene.shown: scene.links for scene in summary.scenes} == {"Winter": 40, "Sun": 40}
    assert (summary.labelled, summary.unconfirmed_links) == (80, len(NEW_IDS))

    assert workspace.run_command("exempt", REJECTED, "Winter") == 0
    assert import_links() == {REJECTED}
    assert shop.get_values(REJECTED) == []
    assert workspace.run_command("scene", "rename", "Winter", "Frost") == 0
    with Store.open(workspace.workspace) as store:
        assert store.exports.load_scene_aliases() == {value: "Frost"}


def test_a_scene_is_not_written_under_the_name_of_another_scene(tmp_path):
    shop = ShopifyShop(list(generate_products("Winter", "Sun", [])), "Tags")
    rules = [make_rule(scene, make_value_pair("Vendor", "Wool")) for scene in ("Winter", "Gift")]
    workspace = build_workspace(shop, tmp_path, ["Tags"], rules)
    output = workspace.run_export("shopify-csv", "import.csv", fields='[scenes]\nWinter = "sun"')
    assert "read as another scene" in read_issues(output)[rules[0].id]


def test_a_single_valued_column_takes_the_most_confident_scene_and_is_never_overwritten(tmp_path):
    products = [(1, "Tent", "Wool", []), (2, "Tent", "Wool", ["Stoves"]), (3, "Cap", "Silk", [])]
    shop = ShopifyShop(products, "Type")
    rules = [
        make_rule("Knitwear", make_value_pair("Vendor", "Wool")),
        make_rule("Tents", make_word_pair("Tent")),
    ]
    workspace = build_workspace(shop, tmp_path, ["Type"], rules)

    shop.import_file(workspace.run_export("shopify-csv", "import.csv"))

    assert [shop.get_values(product_id) for product_id in "123"] == [["Tents"], ["Stoves"], []]
    assert list_link_states(workspace) == {"1": "written"}
    assert read_csv(tmp_path / "import.skipped.csv")[1:] == [
        ["1", "Knitwear", "add", "Type holds one value, and has Tents."],
        ["2", "Knitwear", "add", "Type holds one value, and has Stoves."],
        ["2", "Tents", "add", "Type holds one value, and has Stoves."],
    ]

    shop.get_row("1")["Title"] = "Jumper"
    shop.write_export(workspace.catalogue)
    shop.import_file(workspace.run_export("shopify-csv", "import.csv", "--remove-stale"))
    assert shop.get_values("1") == ["Knitwear"]


def test_each_scene_goes_to_its_own_column_across_the_parts_of_an_export(tmp_path):
    shop = ShopifyShop([(1, "Tent", "Wool", ["Camp", "Trek"]), (2, "Cap", "Silk", [])], METAFIELD)
    shop.get_row("1")["Tags"] = "Gift"
    shop.get_row("2")["Tags"] = "b,A ,c"
    scenes = ["Trek", "Gift", "a,b", "=1+1"]
    rules = [make_rule(scene, make_word_pair("Cap")) for scene in scenes]
    workspace = build_workspace(shop, tmp_path, ["Tags", "Occasion"], rules)
    (tmp_path / "parts").mkdir()
    for number, rows in enumerate([shop.rows[:4], shop.rows[4:]], 1):
        part = copy.copy(shop)
        part.rows = rows
        part.write_export(tmp_path / "parts" / f"products_export_{number}.csv")

    output = workspace.run_export("shopify-csv", "import.csv", tmp_path / "parts", "--trial")

    assert output.read_bytes().decode() == (
        f"Handle,Title,Tags,Status,{METAFIELD},Option1 Name,Option1 Value\n"
        '2,Cap,"b,A ,c,Gift",active,Trek,Size,S\n'
        '2,,,,,,"12"" , wide"\n'
    )
    issues = read_issues(output)
    assert "no comma" in issues[rules[2].id]
    assert "formula" in issues[rules[3].id]
    assert list_link_states(workspace) == {}

    fields = 'scene_field = "Metafield: custom.occasion [list.single_line_text_field]"'
    output = workspace.run_export("matrixify", "products.csv", "--trial", fields=fields)
    assert sorted(json.loads(read_csv(output)[1][2])) == ["Gift", "Trek", "a,b"]


def test_magento_adds_categories_and_lists_those_to_remove_by_hand(tmp_path):
    products = [(1, "Tent", "Wool", ["Root/Sale"]), (2, "Cap", "Silk", ["Root/In\\/Out"])]
    shop = MagentoShop(products, "categories")
    rules = [make_rule("Root/In\\/Out", make_word_pair("Tent"))]
    workspace = build_workspace(shop, tmp_path, ["categories"], rules)
    assert workspace.run_command("exempt", "2", "Root/In\\/Out") == 0

    output = workspace.run_export("magento", "import.csv", "--reports", tmp_path / "reports")

    assert [(record["sku"], record["categories"]) for record in read_records(output)] == [
        ("1", "Root/Sale,Root/In\\/Out")
    ]
    [(product_id, _, change, reason)] = read_csv(tmp_path / "reports" / "import.skipped.csv")[1:]
    assert (product_id, change) == ("2", "remove")
    assert "cannot remove a category" in reason


def test_woocommerce_gets_new_attribute_columns_and_keeps_variation_attributes(tmp_path):
    shop = WooCommerceShop([(1, "Tent", "Wool", ["+Camp"]), (2, "Cap", "Silk", [])], "Anlass")
    shop.get_row("1")["Attribut 2 Wert(e)"] = "'+Camp"
    shop.get_row("2").update({"Attribut 2 Name": "Farbe", "Attribut 2 Wert(e)": "Rot"})
    rules = [make_rule(scene, make_word_pair("Cap")) for scene in ("+Camp", "XL")]
    workspace = build_workspace(shop, tmp_path, ["Anlass=+Camp", "Größe=XL,S"], rules)

    output = workspace.run_export("woocommerce", "import.csv")

    header, row = read_csv(output)
    assert header[-3:] == ["Attribut 3 Name", "Attribut 3 Wert(e)", "Attribut 3 Global"]
    assert row == ["2", "s2", "Größe", "S, M", "0", "Farbe", "Rot", "", "Anlass", "'+Camp", "1"]
    assert "variants have their own" in read_csv(tmp_path / "import.skipped.csv")[1][3]


def test_a_file_that_does_not_show_the_current_cells_is_refused(tmp_path, capsys):
    shop = ShopifyShop([(1, "Tent", "Wool", ["Camp"]), (2, "Tent", "Silk", [])])
    workspace = build_workspace(
        shop, tmp_path, ["Tags"], [make_rule("Camp", make_word_pair("Tent"))]
    )
    for row in shop.rows:
        del row["Tags"]
    partial_export = shop.write_export(tmp_path / "partial.csv")
    (tmp_path / "fields.toml").write_text('scene_field = "Metafield: custom.other [json]"')
    output = tmp_path / "products.csv"

    for arguments, message in [
        (["shopify-csv", partial_export], "has no column or attribute"),
        (["magento"], "is not a file that Magento exported"),
        (["matrixify", "--fields", tmp_path / "fields.toml"], "does not show the current values"),
        (["sql", "--remove-stale"], "holds no links to remove"),
    ]:
        assert workspace.run_command("export", *arguments, "--output", output) == 1
        assert message in " ".join(capsys.readouterr().err.split())
    assert not output.exists()
    assert list_link_states(workspace) == {}
    # Merging a tag needs no current cell.
    assert len(read_csv(workspace.run_export("matrixify", output.name, partial_export))) == 3


def test_matrixify_writes_the_scenes_of_a_native_catalogue_to_scene_field(tmp_path):
    products = [
        {"id": "tent", "title": "Tent", "scenes": ["Gift", OTHER_VALUE]},
        {"id": "stove", "title": "Stove", "scenes": ["Camp"]},
    ]
    catalogue = write_products(tmp_path / "shop.jsonl", products)
    workspace = ExportWorkspace(catalogue, [make_rule("Camp", make_word_pair("Tent"))])
    column = "Metafield: custom.scenes [list.single_line_text_field]"

    output = workspace.run_export("matrixify", "products.csv", fields=f'scene_field = "{column}"')

    assert read_csv(output) == [
        ["Handle", "Command", column],
        ["tent", "UPDATE", f'["Gift","{OTHER_VALUE}","Camp"]'],
    ]
    with Store.open(workspace.workspace) as store:
        store.links.decide([("tent", "gift")], "exempt", "ann")
    project = rulegen.Project(workspace.workspace.location)
    with pytest.warns(UserWarning, match="the next export adds the link"):
        project.export("matrixify", output, remove_rejected=True)
    assert read_csv(output)[1:] == [["tent", "UPDATE", "Gift", "DELETE"]]


@pytest.mark.parametrize(
    "syntax",
    [
        DelimitedList(",", " "),
        DelimitedList(",", " ", escapes_separator=True),
        DelimitedList("|", is_quoted=True),
    ],
)
def test_adding_and_removing_a_value_restores_the_cell(syntax):
    rng = random.Random(0)
    for _ in range(300):
        items = rng.choices(["a", "B b", "露营 ", '"q"', "x\\,y", "&amp;"], k=rng.randrange(5))
        cell = "".join(syntax.separator + rng.choice(["", " ", "  "]) + item for item in items)[1:]
        value = "new, one" if syntax.escapes_separator else 'new "one"'
        edited_cell = syntax.add_value(cell, value)
        assert edited_cell.startswith(cell)
        assert syntax.parse_values(edited_cell) == [*syntax.parse_values(cell), value]
        assert syntax.remove_values(edited_cell, [value]) == cell


def test_flags_and_json_lists_keep_the_notation_of_the_shop():
    flag = BooleanFlag.from_cells("Eco", ["", "Yes"])
    assert (flag.add_value("", "Eco"), flag.remove_values("Yes", ["Eco"])) == ("Yes", "No")
    assert (flag.parse_values("Yes"), flag.parse_values("No")) == (["Eco"], [])
    assert JsonList().add_value('["a,b"]', "露营") == '["a,b","露营"]'
    assert JsonList().remove_values('["a"]', ["a"]) == ""


def test_a_restored_export_is_refused(tmp_path, capsys):
    fabrics = ["Wool", "Silk"] * 6
    products = [(number, "Cap", fabric, []) for number, fabric in enumerate(fabrics, 1)]
    shop = ShopifyShop([*products, (99, "Tent", "Steel", ["Camp"])])
    rules = [make_rule("Camp", make_value_pair("Vendor", fabric)) for fabric in fabrics[:2]]
    workspace = build_workspace(shop, tmp_path, ["Tags"], rules)
    shop.import_file(workspace.run_export("shopify-csv", "first.csv"))
    workspace.run_export("shopify-csv", "second.csv", shop.write_export(tmp_path / "later.csv"))

    output = tmp_path / "third.csv"
    assert workspace.run_command("export", "shopify-csv", "--output", output) == 1

    assert "would undo later edits" in " ".join(capsys.readouterr().err.split())
    assert not output.exists()


def test_magento_keeps_enclosed_values_and_the_spelling_of_a_flag(tmp_path):
    shop = MagentoShop([(1, "Tent", "Wool", []), (2, "Cap", "Silk", [])])
    shop.get_row("1")["additional_attributes"] = 'climate="Hot, dry"|"Cool",eco="Yes"'
    shop.get_row("2")["additional_attributes"] = 'climate="Cool",eco="No"'
    rules = [make_rule(scene, make_word_pair("Cap")) for scene in ("Hot, dry", "eco")]
    workspace = build_workspace(shop, tmp_path, ["climate", "eco"], rules)

    [record] = read_records(workspace.run_export("magento", "import.csv"))

    assert record["additional_attributes"] == 'eco="Yes",climate="Cool"|"Hot, dry"'


def test_a_scene_of_several_words_returns_from_a_list_metafield(tmp_path):
    products = [(number, "Mug", "Clay", ["Camp", "Trek"]) for number in range(1, 30)]
    products += [(30, "Mug", "Clay", ["Gift for dad"]), (31, "Tie", "Silk", ["Camp"])]
    shop = ShopifyShop(products, METAFIELD)
    rules = [make_rule("Gift for dad", make_word_pair("Tie"))]
    workspace = build_workspace(shop, tmp_path, ["Occasion"], rules)
    shop.import_file(workspace.run_export("shopify-csv", "import.csv"))
    assert shop.get_values("31") == ["Camp", "Gift for dad"]

    (tmp_path / "next").mkdir()
    next_workspace = build_workspace(shop, tmp_path / "next", ["Occasion"], rules)

    assert len(read_csv(next_workspace.run_export("shopify-csv", "import.csv"))) == 1
    assert next_workspace.run_command("exempt", "31", "Gift for dad") == 0
    shop.import_file(next_workspace.run_export("shopify-csv", "import.csv"))
    assert shop.get_values("31") == ["Camp"]


@pytest.mark.parametrize(
    ("separator", "matrixify_type", "matrixify_cell"),
    [
        ("\n", "list.single_line_text_field", '["Camp","Trek","Gift"]'),
        ("|", "single_line_text_field", "Camp|Trek|Gift"),
    ],
)
def test_a_metafield_keeps_its_separator_and_type(
    separator, matrixify_type, matrixify_cell, tmp_path
):
    shop = ShopifyShop([(1, "Tent", "Wool", [f"Camp{separator}Trek"])], METAFIELD)
    rules = [make_rule("Gift", make_word_pair("Tent"))]
    workspace = build_workspace(shop, tmp_path, ["Occasion"], rules)

    record, _ = read_records(workspace.run_export("shopify-csv", "import.csv", "--trial"))
    header, row = read_csv(workspace.run_export("matrixify", "products.csv", "--trial"))

    assert record[METAFIELD] == separator.join(["Camp", "Trek", "Gift"])
    assert header[2] == f"Metafield: custom.occasion [{matrixify_type}]"
    assert row[2] == matrixify_cell


def test_shopify_rows_that_could_erase_variants_or_later_edits_are_reported(tmp_path, capsys):
    shop = ShopifyShop([(1, "Tent", "Wool", ["Camp"]), (2, "Cap", "Silk", ["Sun"])])
    for number, row in enumerate(shop.rows):
        row["Variant SKU"] = f"s{number}" if row["Variant Price"] else ""
    rules = [make_rule("Gift", make_word_pair("Tent"))]
    workspace, output = build_workspace(shop, tmp_path, ["Tags"], rules), tmp_path / "import.csv"

    def export_links(*options):
        status = workspace.run_command("export", "shopify-csv", "--output", output, *options)
        return status, " ".join(capsys.readouterr().err.split())

    status, message = export_links("--id-column", "Variant SKU")
    assert (status, output.exists()) == (1, False)
    assert "identifies variants" in message

    for row in shop.rows:
        del row["Option1 Name"], row["Option1 Value"]
    old_export, modified_at = shop.write_export(tmp_path / "old.csv"), time.time() - 3.5 * 86_400
    os.utime(old_export, (modified_at, modified_at))
    status, message = export_links(old_export)
    assert status == 0
    assert "no column Option1 Value" in message
    assert "is 3 days old" in message


def test_matrixify_does_not_join_the_remaining_scenes_of_a_single_valued_field(tmp_path):
    products = [{"id": "tent", "title": "Tent", "scenes": ["Camp", "Gift", "Trek"]}]
    catalogue = write_products(tmp_path / "shop.jsonl", products)
    workspace = ExportWorkspace(catalogue, [], exempt_links=[("tent", "gift")])

    output = workspace.run_export(
        "matrixify", "products.csv", "--remove-rejected", fields='scene_field = "Type"'
    )

    assert read_csv(output) == [["Handle", "Command", "Type"]]
    assert "only part of it" in read_csv(tmp_path / "products.skipped.csv")[1][3]
