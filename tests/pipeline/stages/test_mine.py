"""The mine stage: warm starts, settings errors and stored rules."""

import pytest

from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.store import Store
from rulegen.workspace import Workspace, artifacts
from tests import sample_catalogue


def run_and_check_warm_start(cli, catalogue, *arguments):
    cli.run(catalogue, "--run-id=second", *arguments)
    return cli.read_run_file("second", "training.json")["warm_start"]


def test_a_second_run_warm_starts_from_the_first(trained_cli, sample_catalogue_path):
    assert not trained_cli.read_run_file("first", "training.json")["warm_start"]
    assert run_and_check_warm_start(trained_cli, sample_catalogue_path, "--seed=7")


def test_changed_learning_settings_give_a_cold_start(trained_cli, sample_catalogue_path):
    assert not run_and_check_warm_start(
        trained_cli, sample_catalogue_path, "--set=miner.hidden_size=6"
    )


def flip_middle_bytes(content):
    start, stop = len(content) // 3, 2 * len(content) // 3
    return content[:start] + bytes(byte ^ 0xFF for byte in content[start:stop]) + content[stop:]


@pytest.mark.parametrize("name", [artifacts.AGENT, artifacts.PROPOSALS])
@pytest.mark.parametrize("damage", [lambda content: content[:-100], flip_middle_bytes])
def test_a_damaged_file_of_the_previous_run_gives_a_cold_start(
    trained_cli, sample_catalogue_path, name, damage
):
    path = Workspace(trained_cli.workspace).open_run("first").get_path(name)
    path.write_bytes(damage(path.read_bytes()))

    assert not run_and_check_warm_start(trained_cli, sample_catalogue_path)


def test_a_newly_planted_rule_appears_in_the_next_run(trained_cli, tmp_path):
    new_products = [sample_catalogue.make_product(number) for number in range(400, 420)]
    for product in new_products:
        product["attributes"]["Brand"] = "Hazel"
        product["scenes"] = ["Party", *product["scenes"]]
    before = trained_cli.rules()

    trained_cli.run(
        sample_catalogue.write_jsonl(
            tmp_path / "second.jsonl", sample_catalogue.make_products() + new_products
        )
    )

    after = trained_cli.rules()
    assert "Brand=Hazel => Party" in after
    assert before[sample_catalogue.WOOL]["id"] == after[sample_catalogue.WOOL]["id"]


def test_thresholds_for_an_unknown_scene_name_the_nearest(cli, sample_catalogue_path):
    error = cli.expect_error("run", sample_catalogue_path, "--set=scene.Ofice.min_hits=9")

    assert '[scene."Ofice"]' in error
    assert '"Office"' in error


def test_a_missing_device_is_a_clear_error(cli, sample_catalogue_path):
    assert 'Set device = "cpu"' in cli.expect_error(
        "run", sample_catalogue_path, "--set=device=cuda:99"
    )


def test_a_manually_written_candidate_is_measured_in_each_run(trained_cli, tmp_path):
    written_rule = Rule("office", (Pair("value", "colour", "red"),))
    with Store.open(Workspace(trained_cli.workspace)) as store:
        store.rules.add(written_rule, "staff")
    products = sample_catalogue.make_products(range(440))

    trained_cli.run(sample_catalogue.write_jsonl(tmp_path / "second.jsonl", products))

    (listed_rule,) = [
        rule for rule in trained_cli.get_json("rules") if rule["id"] == written_rule.id
    ]
    assert listed_rule["status"] == "candidate"
    assert listed_rule["matches"] == sum(
        product["attributes"]["Colour"] == "Red" for product in products
    )
