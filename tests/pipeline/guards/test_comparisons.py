"""The guard's comparisons, on products and counts that the tests write directly."""

import random
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from upath import UPath

from rulegen.config.catalogue import GuardSettings
from rulegen.pipeline.guards.losses import CatalogueCounts, load_baseline
from rulegen.pipeline.guards.product_ids import find_changed_ids, find_reused_ids
from rulegen.pipeline.guards.product_snapshot import read_latest_snapshot, read_snapshot
from rulegen.pipeline.guards.renamed_scenes import RenamedScene, find_renamed_scenes
from rulegen.rules.pair import Pair
from rulegen.selection.results import SelectionResult
from rulegen.store import Store
from rulegen.store.link_keys import LINK_KEY_SCHEMA
from rulegen.workspace import Workspace
from tests.store.run_factory import publish


def make_product(number, **changes):
    rng = random.Random(number)
    return {
        "id": f"{number:05}",
        "title": " ".join(f"{prefix}{rng.randrange(8)}" for prefix in ("style", "type", "size")),
        "values": [rng.randrange(5) for _ in range(6)],
        "scenes": [rng.choice(["office", "camping", "gifts"])],
    } | changes


def make_links(links=()):
    return pa.Table.from_pylist(
        [{"product_id": product_id, "scene": scene} for product_id, scene in links], LINK_KEY_SCHEMA
    )


PRODUCTS = [make_product(number) for number in range(1, 201)]
SCENES = {"office", "camping", "gifts"}


@pytest.fixture
def write_snapshot(tmp_path):
    def write_products(run_id, products):
        rows = []
        for product in products:
            pairs = [Pair("word", value=word) for word in product["title"].split()]
            pairs += [
                Pair("value", str(index), str(value))
                for index, value in enumerate(product["values"])
            ]
            row = {name: product[name] for name in ("id", "title", "scenes")}
            rows.append(row | {"pairs": [pair.id() for pair in pairs]})
        directory = tmp_path / "runs" / run_id
        (directory / "products").mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(rows), directory / "products" / "part.parquet")
        return read_snapshot(UPath(directory))

    return write_products


@pytest.mark.parametrize("id_format", ["{}.0", "{}", "'{:05}", "SKU-{:05}", "{}/77/variant"])
def test_changed_ids_are_paired(write_snapshot, id_format):
    expected = {product["id"]: id_format.format(int(product["id"])) for product in PRODUCTS}
    changed_products = [product | {"id": expected[product["id"]]} for product in PRODUCTS]
    previous, snapshot = write_snapshot("a", PRODUCTS), write_snapshot("b", changed_products)
    assert find_changed_ids(previous, snapshot, make_links()) == expected


def test_ids_that_only_apply_read_are_paired(write_snapshot):
    previous = write_snapshot("a", PRODUCTS)
    changed_products = [
        PRODUCTS[0] | {"scenes": ["party"]},
        *PRODUCTS[1:],
        make_product(900, id="900.0"),
    ]
    stored_links = make_links([("00900", "office"), ("1.0", "party"), ("2.0", "party")])
    new_ids = find_changed_ids(previous, write_snapshot("b", changed_products), stored_links)
    assert new_ids == {"00900": "900.0", "1.0": "00001"}


@pytest.mark.parametrize(
    "edit_product",
    [
        lambda product, other_product: product | {"title": other_product["title"]},
        lambda product, other_product: (
            product | {"title": product["title"].replace("e", "é") + " sale"}
        ),
        lambda product, other_product: product | {"values": other_product["values"]},
        lambda product, other_product: (
            product | {"values": [*product["values"][:5], *other_product["values"]]}
        ),
    ],
    ids=["rewritten titles", "translated titles", "rewritten properties", "added properties"],
)
def test_edited_added_and_removed_products_are_not_flagged(write_snapshot, edit_product):
    edited = [
        edit_product(product, make_product(int(product["id"]) + 5000)) for product in PRODUCTS[30:]
    ]
    relisted = [product | {"id": f"7{product['id']}"} for product in PRODUCTS[:8]]
    added = [make_product(number, scenes=["new in"]) for number in range(300, 340)]
    previous = write_snapshot("a", PRODUCTS)
    snapshot = write_snapshot("b", edited + relisted + added)
    links = make_links((product["id"], "office") for product in PRODUCTS[:30] + added)
    assert find_reused_ids(previous, snapshot, 0.2) is None
    assert find_changed_ids(previous, snapshot, links) == {}
    assert find_renamed_scenes(previous, snapshot, links, SCENES, SCENES) == []


def test_row_numbers_that_shift_name_other_products(write_snapshot):
    shifted = [make_product(number + (number > 100), id=f"{number:05}") for number in range(1, 201)]
    message = find_reused_ids(write_snapshot("a", PRODUCTS), write_snapshot("b", shifted), 0.2)
    assert "now name other products" in message


def add_scene(scene, product_count):
    linked = [
        product | {"scenes": [*product["scenes"], scene]} for product in PRODUCTS[:product_count]
    ]
    return linked + PRODUCTS[product_count:]


def test_a_small_scene_is_renamed_but_not_to_a_much_larger_one(write_snapshot):
    previous = write_snapshot("a", add_scene("party", 4))
    arguments = make_links(), SCENES | {"party"}, set()
    renames = find_renamed_scenes(previous, write_snapshot("b", add_scene("fest", 4)), *arguments)
    assert renames == [RenamedScene("party", "fest", 4)]
    assert not find_renamed_scenes(previous, write_snapshot("c", add_scene("sale", 90)), *arguments)
    assert not find_renamed_scenes(previous, write_snapshot("d", PRODUCTS), *arguments)


@pytest.mark.parametrize("has_previous", [True, False])
def test_a_scene_with_only_predicted_links_is_renamed(write_snapshot, has_previous):
    previous = write_snapshot("a", PRODUCTS) if has_previous else None
    links = make_links((product["id"], "party") for product in PRODUCTS[:2])
    snapshot = write_snapshot("b", add_scene("fest", 2))
    renames = find_renamed_scenes(previous, snapshot, links, SCENES, {"party"})
    assert renames == [RenamedScene("party", "fest", 2)]


def test_damaged_products_are_replaced_by_those_of_an_earlier_run(write_snapshot, tmp_path):
    intact, damaged = write_snapshot("a", PRODUCTS), write_snapshot("b", PRODUCTS)
    (damaged.directory / "products" / "part.parquet").write_bytes(b"PAR1")
    baseline = [CatalogueCounts(run_id, 200, 200, [], None) for run_id in ("a", "b", "deleted")]
    assert read_latest_snapshot(Workspace(tmp_path), baseline).directory == intact.directory


def test_the_baseline_starts_at_an_accepted_loss_or_a_restore(tmp_path):
    workspace = Workspace(tmp_path)
    with Store.open(workspace) as store:

        def list_baseline(**settings):
            baseline = load_baseline(workspace, store, [], GuardSettings(**settings))
            return [counts.product_count for counts in baseline]

        record = publish(store, 0, [])
        selection = SelectionResult(
            candidates=[], scenes=store.runs.list_scenes(record.id), precision=None, coverage=0
        )
        for count in (85, 70, 65, 60):
            store.runs.publish(replace(record, id=str(count), products=count), selection)
        assert list_baseline() == [70, 65, 60]
        assert list_baseline(baseline_runs=2) == [65, 60]
        store.runs.restore("65", "ana")
        assert list_baseline() == [65]
