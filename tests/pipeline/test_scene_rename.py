"""A shop renames a scene between two runs."""

import re
import shlex

import pytest

from rulegen import Project
from rulegen.pipeline import scene_rename
from rulegen.review.snapshot import SnapshotCache
from rulegen.store import Store
from rulegen.workspace import Workspace
from tests.pipeline.guards.test_checks import apply_wool_rule
from tests.sample_catalogue import FAST_OPTIONS, WOOL, make_products, write_jsonl


def rename_winter(products, new_name):
    return [
        product | {"scenes": [new_name if name == "Winter" else name for name in product["scenes"]]}
        for product in products
    ]


def test_the_suggested_command_migrates_a_renamed_scene(trained_cli, tmp_path):
    new_products = apply_wool_rule(trained_cli, tmp_path)
    for product in new_products[:30]:
        product["scenes"] = [*product["scenes"], "Everyday"]
    trained_cli.run(
        write_jsonl(tmp_path / "second.jsonl", make_products() + new_products), "--run-id=second"
    )
    rules_before, link_count = trained_cli.rules(), len(trained_cli.get_json("links"))
    path = write_jsonl(
        tmp_path / "third.jsonl", rename_winter(make_products() + new_products, "Cold days")
    )

    error = trained_cli.expect_error(
        "run", path, *FAST_OPTIONS, "--run-id=third", "--accept-changes"
    )
    command = shlex.split(re.search("rulegen (scene rename .*)", error)[1])
    assert command == [
        "scene",
        "rename",
        "Winter",
        "Cold days",
        "--workspace",
        str(trained_cli.workspace),
    ]
    trained_cli(*command)

    new_text = WOOL.replace("Winter", "Cold days")
    assert trained_cli.rules()[new_text]["status"] == "approved"
    unlabelled_products = [product | {"scenes": []} for product in make_products()]
    trained_cli(
        "apply",
        write_jsonl(tmp_path / "hidden.jsonl", unlabelled_products),
        "--output",
        tmp_path / "o.csv",
    )
    assert [link["scene"] for link in trained_cli.get_json("links")] == ["Cold days"] * link_count

    assert trained_cli.run(path, "--run-id=third")["labelled"] == 430
    for name in ("hits", "matches"):
        assert trained_cli.rules()[new_text][name] == rules_before[WOOL][name]
    changes = trained_cli.read_run_file("third", "changes.json")
    assert not [rule for rule in changes["gone"] if rule["scene"] in ("winter", "cold days")]
    assert new_text not in [
        rule["rule"] for rule in trained_cli.get_json("runs", "compare", "second")["rules"]
    ]


@pytest.mark.parametrize("replaced_count", [0, 1, 2])
def test_a_repeated_rename_leaves_intact_outputs_after_an_interruption(
    trained_cli, monkeypatch, replaced_count
):
    replace_file, replaced_paths = scene_rename._replace_file, []

    def replace_until_failure(path, staged_path):
        if len(replaced_paths) == replaced_count:
            raise OSError("injected")
        replace_file(path, staged_path)
        replaced_paths.append(path)

    with monkeypatch.context() as patch:
        patch.setattr(scene_rename, "_replace_file", replace_until_failure)
        assert "injected" in trained_cli.expect_error("scene", "rename", "Winter", "Cold days")
    trained_cli("scene", "rename", "Winter", "Cold days")
    assert Workspace(trained_cli.workspace).open_run("first").find_damaged_output() is None


def test_a_rename_does_not_hide_a_damaged_output(trained_cli):
    run = Workspace(trained_cli.workspace).open_run("first")
    (run.get_path("products") / "extra.parquet").write_bytes(b"PAR1")
    trained_cli("scene", "rename", "Winter", "Cold days")
    assert run.find_damaged_output() == "products"


def test_a_running_review_app_follows_a_rename(trained_cli):
    expected_hits = trained_cli.rules()[WOOL]["hits"]
    workspace = Workspace(trained_cli.workspace)
    with Store.open(workspace) as store:
        cache = SnapshotCache(workspace, store)
        cache.get_snapshot()
        Project(trained_cli.workspace).rename_scene("Winter", "Cold")
        snapshot = cache.get_snapshot()
    (rule_id,) = trained_cli.get_rule_ids(WOOL.replace("Winter", "Cold"))
    assert snapshot.index.measure_rule(snapshot.rules[rule_id].rule).hits == expected_hits
    assert "Winter" not in snapshot.index.vocabulary.scene_names.values()


def test_a_scene_that_joins_an_existing_one_is_merged(trained_cli, tmp_path):
    new_products = apply_wool_rule(trained_cli, tmp_path)
    path = write_jsonl(
        tmp_path / "merged.jsonl", rename_winter(make_products() + new_products, "Office")
    )
    error = trained_cli.expect_error("run", path, *FAST_OPTIONS, "--accept-changes")
    assert "rulegen scene rename Winter Office --merge" in error
    trained_cli("scene", "rename", "Winter", "Office", "--merge")
    assert trained_cli.run(path)["labelled"] == 400


def test_a_list_of_tags_follows_a_rename(cli, sample_catalogue_path, tmp_path):
    cli.run(sample_catalogue_path, "--scenes=scenes=Winter,Office")
    cli("approve", *cli.get_rule_ids(WOOL))
    cli("scene", "rename", "Winter", "Cold")
    path = write_jsonl(
        tmp_path / "renamed.jsonl", rename_winter(make_products(range(1000, 1060)), "Cold")
    )
    assert Project(cli.workspace).apply(path).empty


def test_a_rename_is_found_when_the_ids_change_too(trained_cli, tmp_path):
    changed_products = [
        product | {"id": product["id"].upper()}
        for product in rename_winter(make_products(), "Cold")
    ]
    path = write_jsonl(tmp_path / "changed.jsonl", changed_products)
    error = trained_cli.expect_error("run", path, *FAST_OPTIONS, "--accept-changes")
    assert "rulegen scene rename Winter Cold" in error


def test_a_run_that_started_before_a_rename_is_not_published(trained_cli, sample_catalogue_path):
    trained_cli("run", sample_catalogue_path, *FAST_OPTIONS, "--run-id=second", "--create-only")
    with Workspace(trained_cli.workspace).acquire_lock("second"):
        trained_cli("scene", "rename", "Winter", "WINTER")
    error = trained_cli.expect_error("run", sample_catalogue_path, *FAST_OPTIONS, "--run-id=second")
    assert "a scene was renamed after it started" in error
    assert [run["id"] for run in trained_cli.get_json("runs")] == ["first"]
