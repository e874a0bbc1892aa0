"""The delivery states of predicted links, through the commands, as a shop drives them."""

import signal
import subprocess
import sys
import textwrap

import pytest

import rulegen
from tests.sample_catalogue import (
    BEACH,
    FAST_OPTIONS,
    FLEECE,
    OFFICE,
    WOOL,
    make_products,
    make_unlabelled_products,
    predict_scenes,
    read_links,
    write_jsonl,
)

NEW_PRODUCTS = make_unlabelled_products(range(1000, 1400))
WOOL_IDS = [product["id"] for product in NEW_PRODUCTS if predict_scenes([WOOL], product)]


class Shop:
    """A catalogue that imports links, with the workspace that reads its exports."""

    def __init__(self, cli, directory):
        self.rulegen, self.directory = cli, directory
        self.products = {product["id"]: product for product in make_products() + NEW_PRODUCTS}
        self.links = {
            (product_id, scene)
            for product_id, product in self.products.items()
            for scene in product["scenes"]
        }

    def write_export(self):
        rows = [
            product | {"scenes": sorted(scene for key, scene in self.links if key == product_id)}
            for product_id, product in self.products.items()
        ]
        return write_jsonl(self.directory / "export.jsonl", rows)

    def apply_rules(self, *options):
        output = self.directory / "links.csv"
        self.rulegen("apply", self.write_export(), "--output", output, *options)
        return set(read_links(output))

    def list_removals(self):
        self.apply_rules("--removals", self.directory / "removals.csv")
        return set(read_links(self.directory / "removals.csv"))

    def run_night(self, *options):
        return self.rulegen.run(self.write_export(), *options)

    def list_links(self, state):
        rows = self.rulegen.get_json("links", "--state", state)
        return {(row["product_id"], row["scene"]) for row in rows}

    def set_fabric(self, product_id, fabric):
        product = self.products[product_id]
        attributes = product["attributes"] | {"Fabric": fabric}
        self.products[product_id] = product | {"attributes": attributes}


@pytest.fixture
def shop(trained_cli, tmp_path):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    return Shop(trained_cli, tmp_path)


def winter_links(product_ids):
    return {(product_id, "Winter") for product_id in product_ids}


def test_a_link_is_written_again_until_it_returns(shop):
    assert shop.apply_rules() == shop.apply_rules() == winter_links(WOOL_IDS)
    assert shop.list_links("written") == winter_links(WOOL_IDS)
    shop.links |= winter_links(WOOL_IDS)
    assert shop.apply_rules() == set()
    assert shop.list_links("returned") == winter_links(WOOL_IDS)


def test_removed_links_are_not_written_again_until_reinstated(shop):
    never_returned, vanished = winter_links(WOOL_IDS[:2]), winter_links(WOOL_IDS[2:5])
    shop.links |= shop.apply_rules() - never_returned
    assert shop.apply_rules() == set()
    shop.links -= vanished
    assert shop.apply_rules() == set()
    assert shop.list_links("removed") == never_returned | vanished
    matcher = rulegen.Project(shop.rulegen.workspace).matcher()
    assert matcher.match(shop.products[WOOL_IDS[0]]) == []
    assert shop.rulegen.get_json("explain", WOOL_IDS[0], "--scene=Winter")[0]["reason"] == "removed"

    assert "5 more" in shop.rulegen("confirm", "--rule", *shop.rulegen.get_rule_ids(WOOL)).err
    shop.rulegen("reinstate", "--product", WOOL_IDS[0])
    shop.rulegen("exempt", WOOL_IDS[2], "Winter", "--undo")
    assert shop.apply_rules() == winter_links([WOOL_IDS[0], WOOL_IDS[2]])


def test_a_few_removals_are_no_misses_and_raise_no_flag(shop):
    before = shop.rulegen.rules()[WOOL]
    shop.links |= shop.apply_rules() - winter_links(WOOL_IDS[:5])
    shop.links |= {(product_id, "Everyday") for product_id in WOOL_IDS}
    run = shop.run_night()
    rule = shop.rulegen.rules()[WOOL]
    assert (rule["hits"], rule["matches"], rule["decay"]) == (
        before["hits"],
        before["matches"],
        None,
    )
    rate = pytest.approx(5 / len(WOOL_IDS))
    assert run["removal_rate"] == rule["removal_rate"] == rate
    for query in (
        "published_runs WHERE is_current = 1",
        "run_scenes WHERE is_current = 1 AND scene = 'Winter'",
        "current_rules WHERE status = 'approved'",
    ):
        assert shop.rulegen.get_json("sql", f"SELECT removal_rate FROM {query}") == [
            {"removal_rate": rate}
        ]


def test_many_removals_flag_the_rule_until_it_is_approved_again(shop):
    shop.links |= shop.apply_rules() - winter_links(WOOL_IDS[:46])
    shop.run_night()
    reason = shop.rulegen.rules()[WOOL]["decay"]
    assert f"removed 46 of its last {len(WOOL_IDS)} links" in reason
    assert "skipped at import" in reason
    shop.rulegen("approve", *shop.rulegen.get_rule_ids(WOOL))
    shop.run_night()
    assert shop.rulegen.rules("--decayed") == {}


def test_stale_links_are_listed_and_may_be_predicted_again(shop):
    shop.links |= shop.apply_rules()
    stale, confirmed, exempt = WOOL_IDS[:3]
    made_by_people = next(row["id"] for row in make_products() if predict_scenes([WOOL], row))
    shop.rulegen("confirm", "--product", confirmed)
    shop.rulegen("exempt", exempt, "Winter")
    for product_id in (stale, confirmed, made_by_people):
        shop.set_fabric(product_id, "Silk")
    assert shop.list_removals() == shop.list_removals() == winter_links([stale, exempt])

    shop.links -= winter_links([stale, exempt])
    assert shop.run_night()["removed_links"] == 0
    assert shop.list_links("withdrawn") == winter_links([stale, exempt])
    shop.set_fabric(stale, "Wool")
    assert shop.apply_rules() == winter_links([stale])


def test_a_listed_link_that_matches_again_can_be_removed_by_staff(shop):
    shop.links |= shop.apply_rules()
    shop.set_fabric(WOOL_IDS[0], "Silk")
    assert shop.list_removals() == winter_links(WOOL_IDS[:1])
    shop.set_fabric(WOOL_IDS[0], "Wool")
    assert shop.list_removals() == set()
    shop.links -= winter_links(WOOL_IDS[:1])
    assert shop.apply_rules() == set()


def test_a_file_without_the_rules_property_makes_no_link_stale(shop):
    shop.links |= shop.apply_rules()
    for product_id in shop.products:
        shop.set_fabric(product_id, None)
    assert shop.list_removals() == set()


def test_a_restored_export_stops_the_run_and_removes_nothing(shop):
    shop.rulegen("approve", *shop.rulegen.get_rule_ids(OFFICE, BEACH))
    predicted = shop.apply_rules()
    shop.links |= predicted
    shop.apply_rules()
    shop.links -= predicted
    assert shop.apply_rules() == set()
    assert "restored old export" in shop.rulegen.expect_error(
        "run", shop.write_export(), *FAST_OPTIONS
    )
    assert shop.list_links("returned") == predicted
    assert shop.run_night("--accept-changes")["removed_links"] == 0
    assert shop.apply_rules() == predicted


def test_a_restored_export_makes_no_link_stale(shop):
    first_links = shop.apply_rules()
    shop.links |= first_links
    shop.rulegen("approve", *shop.rulegen.get_rule_ids(OFFICE, BEACH, FLEECE))
    later_links = shop.apply_rules()
    shop.links |= later_links
    shop.apply_rules()
    shop.links -= later_links
    for product_id in WOOL_IDS:
        shop.set_fabric(product_id, "Silk")
    assert shop.list_removals() == set()
    assert shop.list_links("returned") == first_links | later_links


def test_misses_of_several_nights_add_up_to_a_flag(shop):
    def label_two_misses(first_index):
        shop.links |= {(key, "Everyday") for key in WOOL_IDS[first_index : first_index + 2]}
        shop.run_night()

    for first_index in (0, 2):
        label_two_misses(first_index)
    assert shop.rulegen.rules()[WOOL]["decay"] is None
    label_two_misses(4)
    assert "0 of 6 newly labelled" in shop.rulegen.rules()[WOOL]["decay"]

    shop.rulegen("approve", *shop.rulegen.get_rule_ids(WOOL))
    label_two_misses(6)
    assert shop.rulegen.rules()[WOOL]["decay"] is None


def test_evaluate_keeps_the_misses_of_links_that_returned(shop, tmp_path):
    (tmp_path / "rules.csv").write_text("rule\nFit=Slim => Office\n")
    shop.rulegen("import", tmp_path / "rules.csv", "--approve")
    before = shop.rulegen.get_json("evaluate", shop.write_export(), "--approved-only")
    assert before["precision"] < 0.8
    shop.links |= shop.apply_rules()
    after = shop.rulegen.get_json("evaluate", shop.write_export(), "--approved-only")
    assert after["with_own_links"]["precision"] == 1
    assert after["precision"] == after["without_own_links"]["precision"] == before["precision"]

    miss = next(
        row["id"]
        for row in make_products()
        if row["attributes"]["Fit"] == "Slim" and "Office" not in row["scenes"]
    )
    shop.rulegen("exempt", miss, "Office")
    exempted = shop.rulegen.get_json("evaluate", shop.write_export(), "--approved-only")
    assert exempted["links_given"] == before["links_given"] - 1


def test_a_failed_output_records_no_link(shop):
    assert "No space" in shop.rulegen.expect_error(
        "apply", shop.write_export(), "--output", "/dev/full"
    )
    assert shop.rulegen.get_json("sql", "SELECT * FROM links_given") == []


@pytest.mark.parametrize(("killed_in", "is_written"), [("set_file", False), ("commit", True)])
def test_after_a_crash_the_output_decides_what_was_written(shop, killed_in, is_written):
    output = shop.directory / "links.csv"
    program = f"""
        import os, signal, sys
        from rulegen.cli import main
        from rulegen.store.outputs import OutputRepository
        OutputRepository.{killed_in} = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        main(sys.argv[1:])
    """
    arguments = [
        "apply",
        shop.write_export(),
        "--output",
        output,
        "--workspace",
        shop.rulegen.workspace,
    ]
    process = subprocess.run([sys.executable, "-c", textwrap.dedent(program), *arguments])
    assert process.returncode == -signal.SIGKILL
    assert shop.rulegen.get_json("sql", "SELECT * FROM given_links") == []
    assert output.exists() == is_written
    assert shop.list_links("written") == winter_links(WOOL_IDS if is_written else [])


def test_apply_refuses_to_guess_when_the_runs_products_are_gone(shop):
    for path in shop.rulegen.workspace.glob("runs/first/products/*"):
        path.unlink()
    message = shop.rulegen.expect_error(
        "apply", shop.write_export(), "--output", shop.directory / "a.csv"
    )
    assert "products is damaged" in message


def test_exempt_needs_a_known_product(shop):
    assert "No product has the id '1'" in shop.rulegen.expect_error("exempt", "1", "Winter")


@pytest.mark.parametrize(
    "content",
    [
        "Product ID,Scene\n007,Winter\n",
        'product_id,scene\n"=""007""",Winter\n',
        "id;scene\n7;winter\n",
    ],
)
def test_confirm_reads_files_as_spreadsheets_save_them(shop, tmp_path, content):
    new = write_jsonl(tmp_path / "new.jsonl", [{"id": "007", "attributes": {"Fabric": "Wool"}}])
    shop.rulegen("apply", new, "--output", tmp_path / "links.csv")
    (tmp_path / "checked.csv").write_text(content)
    assert "Confirmed links: 1." in shop.rulegen("confirm", tmp_path / "checked.csv").err


def test_a_shopify_collection_claims_no_tag_that_staff_add(shop, tmp_path):
    (tmp_path / "fields.toml").write_text('[properties.Fabric]\nfield = "productType"\n')
    shop.rulegen(
        "export",
        "shopify",
        "--fields",
        tmp_path / "fields.toml",
        "--output",
        tmp_path / "collections.json",
    )
    hits_before = shop.rulegen.rules()[WOOL]["hits"]
    shop.links |= winter_links(WOOL_IDS)
    shop.run_night()
    assert shop.rulegen.rules()[WOOL]["hits"] == hits_before + len(WOOL_IDS)
