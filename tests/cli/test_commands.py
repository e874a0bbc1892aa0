import csv
import subprocess
import sys
from pathlib import Path

from rulegen.cli import COMMANDS, main
from rulegen.cli.output import print_rows
from rulegen.selection.results import HeldBackRule
from rulegen.store import Store
from rulegen.workspace import Workspace
from tests.sample_catalogue import BEACH, WOOL
from tests.store.run_factory import SILK, measured, publish

HEAVY_MODULES = {"numba", "numpy", "pandas", "pyarrow", "pyspark", "torch", "alembic"}


def test_help_and_rules_load_no_heavy_library(first_run):
    program = (
        "import sys; from rulegen.cli import main; "
        "assert main(['--help']) == main(['rules', '--workspace', sys.argv[1]]) == 0; "
        "print(*sys.modules)"
    )
    stdout = subprocess.check_output(
        [sys.executable, "-c", program, first_run.workspace], text=True
    )
    assert not HEAVY_MODULES & set(stdout.splitlines()[-1].split())


def test_rules_are_filtered_and_printed_in_each_format(trained_cli):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL), "--reviewer=ana", "--comment=Warm")
    assert list(trained_cli.rules("--status=approved")) == [WOOL]
    assert list(trained_cli.rules("--scene=海灘")) == [BEACH]
    rows = csv.DictReader(trained_cli("rules", "--format=csv").out.splitlines())
    assert [row["id"] for row in rows] == [rule["id"] for rule in trained_cli.get_json("rules")]
    table = trained_cli("rules")
    assert WOOL in table.out
    assert "95% interval" in table.err


def test_rules_prints_held_back_reasons_and_run_warnings(cli):
    held_rule = HeldBackRule(**dict(measured(SILK)), reason="It strays.")
    with Store.open(Workspace(cli.workspace)) as store:
        publish(store, 1, [], held_back=[held_rule])
    assert "Held back: 1" in cli("rules").err
    output = cli("rules", "--held-back")
    assert "held back" in output.out
    assert "0.80 (0.75-0.85)" in output.out
    assert f"{SILK.id}: It strays." in output.err
    assert "Warning: 小心" in output.err


def test_a_mistyped_workspace_is_not_created(cli):
    assert "has no run yet" in cli.expect_error("rules")
    assert not cli.workspace.exists()


def test_an_unknown_url_scheme_is_reported(cli):
    assert "s4://shop/a.csv cannot be opened" in cli.expect_error("run", "s4://shop/a.csv")


def test_the_workspace_option_may_precede_a_subcommand(first_run):
    assert main(["runs", "--workspace", str(first_run.workspace), "prune", "--dry-run"]) == 0


def test_output_strips_control_characters_and_escapes_formulas(capsys):
    print_rows([{"value": "\x1b[2Jred"}], "table")
    print_rows([{"value": "=1+1"}], "csv")
    assert capsys.readouterr().out.split() == ["value", "[2Jred", "value", "'=1+1"]


def test_every_command_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    assert [name for name in COMMANDS if f"| `{name}" not in manual] == []
