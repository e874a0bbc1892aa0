"""The first run of a reader that gives an export other ids, scenes or pairs than the release.

The release's reading of each export is written out as JSON Lines, so its code is not needed.
"""

import csv
import json
import shlex

import pytest
from upath import UPath

from rulegen.catalogue.preparation import PreviousRunState, prepare_catalogue
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.config.catalogue import CatalogueSettings
from rulegen.config.settings import Settings
from rulegen.pipeline.guards.product_snapshot import read_snapshot
from rulegen.pipeline.guards.reading_changes import describe_unmatched_ids, find_reading_changes
from rulegen.pipeline.stages.prepare import prepare_run
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.workspace import Run, Workspace, artifacts
from tests.sample_catalogue import FAST_OPTIONS, read_links, write_jsonl

WOOCOMMERCE_HEADER = (
    "ID,Typ,Artikelnummer,Name,Regulärer Preis,Schlagwörter,Übergeordnetes Produkt,Art"
)
SHOPIFY_HEADER = "Handle,Title,Option1 Name,Status,Season (product.metafields.shopify.season)"


@pytest.mark.parametrize(
    ("text", "id_column", "expected"),
    [
        ("Title,URL handle,Tags,SKU\nDome,dome,Camping,D1\n", "SKU", {"D1": "dome"}),
        (
            f"{WOOCOMMERCE_HEADER}\n1,variable,D,Dome,,Zelten,,\n2,variation,D1,Dome,9,,D,\n",
            "ID",
            {"2": "1"},
        ),
        (
            "Item Type,Product ID,Product Name,Product Code/SKU\nProduct,1,Dome,D\n"
            "SKU,7,[RB]Colour=Red,D1\nSKU,2,[RB]Colour=Blue,D2\nProduct,2,Desk,E\n",
            "Product ID",
            {"7": "1"},  # 2 is also the id of a product.
        ),
        (
            "Seller SKU,Product Name,Product ID,Product ID Type\n"
            "item_sku,item_name,external_product_id,external_product_id_type\n"
            "D1,Dome,2000000000015,EAN\n",
            "Product ID",
            {"2000000000015": "D1"},
        ),
    ],
    ids=["shopify", "woocommerce", "bigcommerce", "second header"],
)
def test_former_ids_are_mapped_to_products(spark, tmp_path, text, id_column, expected):
    (tmp_path / "shop.csv").write_text(text)
    new_ids = {}
    state = PreviousRunState(CatalogueSchema(id_column=id_column), on_changed_ids=new_ids.update)
    prepare_catalogue(spark, tmp_path / "shop.csv", CatalogueSettings(), tmp_path, None, state)
    assert new_ids == expected


def prepare_snapshot(directory, text, scenes):
    directory.mkdir()
    (directory / "shop.csv").write_text(text)
    settings = Settings(catalogue={"scenes": scenes})
    prepare_run(Run("run", UPath(directory), str(directory / "shop.csv"), settings))
    return read_snapshot(UPath(directory))


def replace_scenes(snapshot, scenes_by_id):
    """Return `snapshot` with the links in `scenes_by_id`, as the release read them."""
    rows = [
        {"product_id": product_id, "scene": scene}
        for product_id, scenes in scenes_by_id.items()
        for scene in scenes
    ]
    links = snapshot.links.from_pylist(rows, snapshot.links.schema)
    return type(snapshot)(snapshot.directory, snapshot.ids, snapshot.fingerprints, links)


@pytest.mark.parametrize(
    ("text", "scenes", "released_scenes", "renames", "unmigrated_count"),
    [
        (
            "id,Day\na,5.20\nb,10.10\n",
            ["Day"],
            [["5.2"], ["10.1"]],
            {"5.2": "5.20", "10.1": "10.10"},
            0,
        ),
        ("id,Day\na,5.20\nb,5.2\n", ["Day"], [["5.2"], ["5.2"]], {}, 1),
        ('id,Ids\na,"11,12,"\nb,"11,"\n', ["Ids"], [["11.12"], ["11"]], {"11.12": "12"}, 0),
        (
            f"{SHOPIFY_HEADER}\na,A,,active,autumn; winter\nb,B,,active,autumn\n",
            ["Season"],
            [["autumn; winter"], ["autumn"]],
            {"autumn; winter": "winter"},
            0,
        ),
        ("id,Camping,Office\na,1,0\nb,0,1\n", ["Camping", "Office"], [["0", "1"]] * 2, {}, 2),
    ],
    ids=["numeric", "merged numbers", "number list", "list metafield", "one-hot"],
)
def test_a_changed_scene_key_is_renamed_or_reported(
    tmp_path, text, scenes, released_scenes, renames, unmigrated_count
):
    snapshot = prepare_snapshot(tmp_path / "run", text, scenes)
    previous = replace_scenes(snapshot, dict(zip("ab", released_scenes, strict=True)))
    reviewed_scenes = set(previous.links["scene"].to_pylist())
    changes = find_reading_changes(previous, snapshot, {}, [], reviewed_scenes, {}, True)
    assert {rename.old_scene: rename.new_scene for rename in changes.renamed_scenes} == renames
    assert len(changes.messages) == unmigrated_count


def test_an_archived_product_with_stored_links_is_reported(tmp_path):
    text = f"{SHOPIFY_HEADER}\na,A,,active,autumn\nb,B,,archived,autumn\n"
    snapshot = prepare_snapshot(tmp_path / "run", text, ["Season"])
    stored_ids = replace_scenes(snapshot, {"a": ["x"], "b": ["x"]}).links["product_id"]
    [message] = describe_unmatched_ids(snapshot, stored_ids)
    assert "1, such as 'b'" in message


@pytest.mark.parametrize(
    ("cell", "released_cell", "pair", "message"),
    [
        (
            '{"Fabric": "Wool"}',
            "fragment",
            Pair("value", "specs", "fragment"),
            "loses 2 and gains 0",
        ),
        ("Wool|Silk", "Wool and Silk", Pair("value", "specs", "wool"), "loses 0 and gains 2"),
    ],
)
def test_a_rule_with_other_matches_is_reported(tmp_path, cell, released_cell, pair, message):
    snapshots = []
    for name, value in (("released", released_cell), ("new", cell)):
        quoted = value.replace('"', '""')
        text = (
            f'id,Kind,specs,Tags\na,Hat,"{quoted}",Winter\nb,Hat,"{quoted}",Winter\nc,Cap,,Beach\n'
        )
        snapshots.append(prepare_snapshot(tmp_path / name, text, ["Tags"]))
    rules = [Rule("winter", (pair,)), Rule("winter", (Pair("value", "kind", "hat"),))]
    changes = find_reading_changes(*snapshots, {}, rules, {"winter"}, {}, True)
    assert changes.affected_rules == rules[:1]
    assert message in changes.messages[0]


def mark_as_released(cli, run_id, id_column):
    """Give the run `run_id` the schema that the release would have stored."""
    run = Workspace(cli.workspace).open_run(run_id)
    schema, manifest = run.load(artifacts.SCHEMA), run.manifest
    schema.reader_version, schema.id_column = 1, id_column
    run.save(artifacts.SCHEMA, schema)
    manifest.stages["prepare"].outputs[artifacts.SCHEMA] = len(
        artifacts.SCHEMA.encode_value(schema)
    )
    run.save(artifacts.MANIFEST, manifest)


def test_links_of_variants_move_to_their_product_when_the_run_publishes(cli, tmp_path):
    rows = []
    for number in range(60):
        kind, scene = [("Zelt", "Zelten"), ("Tisch", "Büro")][number % 2]
        sku, scene = f"A{number}", scene if number < 50 else ""
        rows.append([f"{number}00", "variable", sku, "Modell", "", scene, "", kind])
        rows += [
            [f"{number}0{index}", "variation", f"{sku}-{index}", "Modell", "", "", sku, kind]
            for index in (1, 2)
        ]
    export_path, links_path = tmp_path / "export.csv", tmp_path / "links.csv"
    with export_path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([WOOCOMMERCE_HEADER.split(","), *rows])
    released_path = write_jsonl(
        tmp_path / "released.jsonl",
        [{"ID": row[0], "Name": row[3], "Schlagwörter": row[5], "Art": row[7]} for row in rows],
    )
    cli.run(released_path, "--scenes=Schlagwörter", "--run-id=released")
    mark_as_released(cli, "released", "ID")
    cli("approve", *cli.get_rule_ids("Art=Zelt => Zelten"))
    cli("apply", export_path, "--output", links_path)
    for variant_id in ("5801", "5802"):
        cli("exempt", variant_id, "Zelten")
    cli("apply", export_path, "--output", links_path)
    released_links = read_links(links_path)

    command = ["run", export_path, "--scenes=Schlagwörter", *FAST_OPTIONS]
    link_queries = [f"SELECT * FROM {view}" for view in ("given_links", "link_verdicts")]
    stored_links = [cli.get_json("sql", query) for query in link_queries]
    assert cli.get_json(*command, "--no-publish")["labelled"] == 50
    assert [cli.get_json("sql", query) for query in link_queries] == stored_links

    error = cli.expect_error(*command)
    assert "This version of rulegen merges variants" in error
    cli("apply", export_path, "--output", links_path)
    assert read_links(links_path).keys() == released_links.keys() - {("5800", "Zelten")}

    # The predictions for variants have not displaced the links that people gave their products.
    assert cli.get_json(*command, "--accept-changes")["labelled"] == 50
    verdicts = cli.get_json("sql", "SELECT product_id, verdict FROM link_verdicts")
    assert verdicts == [{"product_id": "5800", "verdict": "exempt"}]
    links = cli.get_json("sql", "SELECT product_id FROM given_links")
    assert {link["product_id"] for link in links} <= {f"{number}00" for number in range(50, 60)}
    cli("apply", export_path, "--output", links_path)
    assert sorted(read_links(links_path)) == [
        (f"{number}00", "Zelten") for number in (50, 52, 54, 56)
    ]
    assert "moved predicted links" in cli.expect_error("runs", "restore", "released")


def test_the_commands_in_the_messages_complete_the_upgrade(cli, tmp_path):
    def write_export(name, scene, get_cell):
        kinds = [("Tent", scene), ("Desk", "Office")] * 30
        products = [
            {"id": f"p{number}", "specs": get_cell(kind), "scenes": [scene]}
            for number, (kind, scene) in enumerate(kinds)
        ]
        return write_jsonl(tmp_path / name, products)

    cli.run(write_export("released.jsonl", "5.2", str), "--run-id=released")
    mark_as_released(cli, "released", "id")
    cli("approve", *cli.get_rule_ids("specs=Tent => 5.2"))
    path = write_export("export.jsonl", "5.20", lambda kind: json.dumps({"Kind": kind}))
    for expected_command in ("scene", "retire"):
        error = cli.expect_error("run", path, *FAST_OPTIONS)
        [line] = [line for line in error.splitlines() if line.startswith("  rulegen ")]
        arguments = shlex.split(line)[1:-2]
        assert arguments[0] == expected_command
        cli(*arguments)
    cli.run(path, "--accept-changes")
    assert "Kind=Tent => 5.20" in cli.rules()
