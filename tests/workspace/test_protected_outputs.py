"""No output that a user names replaces a store, or a file of a run or of a model."""

import pytest

from rulegen.errors import SettingsError
from rulegen.io.atomic import open_atomic
from rulegen.store import Store
from rulegen.workspace import Workspace
from tests.sample_catalogue import WOOL


def write_output(path):
    with open_atomic(str(path)) as file:
        file.write(b"output")


def test_commands_refuse_the_store_and_run_files(trained_cli, sample_catalogue_path, tmp_path):
    expected_rules = trained_cli.rules()
    schema_path = trained_cli.workspace / "runs/first/recipe.json"
    expected_schema = schema_path.read_bytes()
    commands = [
        ["links", "--output"],
        ["apply", sample_catalogue_path, "--include-candidates", "--output"],
        ["sql", "SELECT 1", "--output"],
        ["export", "csv", "--include-candidates", "--output"],
    ]
    for index, target in enumerate([trained_cli.workspace / "store.sqlite", schema_path]):
        symlink = tmp_path / f"link-{index}.csv"
        symlink.symlink_to(target)
        for command in commands:
            assert f"The output {symlink}" in trained_cli.expect_error(*command, symlink)
    wal_path = trained_cli.workspace / "store.sqlite-wal"
    assert str(wal_path) in trained_cli.expect_error(
        "inspect", sample_catalogue_path, "--write-config", wal_path
    )
    assert "The output" in trained_cli.expect_error(
        "synth", "--products=10", "--output", schema_path
    )
    assert trained_cli.rules() == expected_rules
    assert schema_path.read_bytes() == expected_schema

    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    trained_cli(
        "apply", sample_catalogue_path, "--output", trained_cli.workspace / "links/latest.csv"
    )
    assert (trained_cli.workspace / "links/latest.csv").exists()


@pytest.mark.parametrize(
    "relative_path",
    [
        "store.sqlite",
        "store.sqlite-wal",
        "store.sqlite-shm",
        "store-address.txt",
        "links/../runs/first/manifest.json",
        "runs/first/products/extra.parquet",
        "graph/towns/hai.pt",
        "graph/.latest",
        "recommend/model.pt",
    ],
)
def test_files_of_a_workspace_that_is_not_open_are_protected(trained_cli, relative_path):
    for model_path in ("graph/towns/hai.pt", "recommend/model.pt"):
        (trained_cli.workspace / model_path).parent.mkdir(parents=True)
        (trained_cli.workspace / model_path).touch()
    with pytest.raises(SettingsError, match="The output"):
        write_output(trained_cli.workspace / relative_path)


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_the_store_in_the_environment_is_protected(tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("RULEGEN_STORE_URL", f"sqlite:///{tmp_path}/rules.db")
    with pytest.raises(SettingsError, match="file of the store"):
        write_output(tmp_path / f"rules.db{suffix}")


def test_the_target_of_a_symlinked_store_is_protected(tmp_path):
    store_path = tmp_path / "rules.db"
    Store(store_path).close()
    (tmp_path / "store.sqlite").symlink_to(store_path)
    with pytest.raises(SettingsError, match="file of the store"), open_atomic(str(store_path)):
        Store.open(Workspace(tmp_path)).close()
    assert store_path.read_bytes().startswith(b"SQLite format 3")


def test_directories_with_the_same_names_outside_a_workspace_are_writable(tmp_path):
    for name in ("runs/first/manifest.json", "runs/first/links.csv", "graph/paths.csv"):
        write_output(tmp_path / name)
        assert (tmp_path / name).read_bytes() == b"output"
