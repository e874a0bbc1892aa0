import json
import subprocess
import sys

import pytest

from rulegen import Project
from rulegen.cli import main
from rulegen.errors import RulegenError
from rulegen.workspace.store_address import build_missing_driver_error


def test_statements_with_side_effects_are_refused(rule_ids, fetch_records, tmp_path):
    initial_rows = fetch_records("SELECT * FROM links_given ORDER BY 1, 2")
    other_database = tmp_path / "other.sqlite"
    for query in [
        "DELETE FROM links_given",
        "DELETE FROM links_given RETURNING product_id",
        "UPDATE links_given SET rule_id = 'x'",
        "DROP VIEW given_links",
        "CREATE TEMP TABLE copied AS SELECT 1",
        "SELECT * INTO copied FROM links_given",
        "SELECT 1; DELETE FROM links_given",
        "SELECT 1; COMMIT; DELETE FROM links_given",
        "WITH gone AS (DELETE FROM links_given RETURNING *) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM links_given",
        "SELECT nextval('decisions_id_seq')",
        "SELECT set_config('transaction_read_only', 'off', false)",
        "PRAGMA query_only = OFF",
        f"ATTACH '{other_database}' AS other",
        f"VACUUM INTO '{other_database}'",
        "BEGIN",
        "-- nothing",
        " ; ",
    ]:
        with pytest.raises(RulegenError, match="cannot be answered"):
            fetch_records(query)
    assert fetch_records("SELECT * FROM links_given ORDER BY 1, 2") == initial_rows
    assert fetch_records("SELECT count(*) AS links FROM given_links") == [{"links": 4}]
    assert not other_database.exists()


def test_private_tables_cannot_be_read(fetch_records):
    for query in [
        "SELECT * FROM accounts",
        'SELECT 1 WHERE EXISTS (SELECT token_hash FROM "sessions")',
        "SELECT count(*) FROM ACCOUNTS",
    ]:
        with pytest.raises(RulegenError, match="hashes of secrets"):
            fetch_records(query)
    assert fetch_records("SELECT 'accounts' AS sessions") == [{"sessions": "accounts"}]


def test_comments_placeholders_and_duplicate_columns_are_handled(rule_ids, fetch_records):
    query = """-- Wool, twice
        /* joined */ WITH r AS (SELECT * FROM current_rules WHERE body LIKE '%Wool%')
        SELECT a.hits, b.hits, ':x ? %s' AS text FROM r a, r b;
    """
    assert fetch_records(query) == [{"hits": 24, "hits_2": 24, "text": ":x ? %s"}]
    with pytest.raises(RulegenError, match=r"(?s)confidense.*current_rule_pairs"):
        fetch_records("SELECT confidense FROM current_rules")


def test_the_command_and_the_api_return_the_same_rows(
    rule_ids, store_url, monkeypatch, capsys, tmp_path
):
    monkeypatch.setenv("RULEGEN_STORE_URL", store_url)
    query = "SELECT scene, hits, '=1+1' AS sum FROM current_rules WHERE hits = 30"
    expected = [{"scene": "露營", "hits": 30, "sum": "=1+1"}]
    stdout_by_format = {}
    for format in ("table", "csv", "json"):
        assert main(["sql", query, "--format", format]) == 0
        stdout_by_format[format] = capsys.readouterr().out
    assert stdout_by_format["table"].split() == ["scene", "hits", "sum", "露營", "30", "=1+1"]
    assert stdout_by_format["csv"].splitlines() == ["scene,hits,sum", "露營,30,'=1+1"]
    assert json.loads(stdout_by_format["json"]) == expected
    assert Project(tmp_path).sql(query).to_dict("records") == expected

    output = tmp_path / "answer.json"
    assert main(["sql", query, "--output", str(output)]) == 0
    assert main(["sql", "SELECT nothing", "--output", str(output)]) == 1
    assert json.loads(output.read_bytes()) == expected


def test_the_command_loads_no_heavy_library(rule_ids, store_url, monkeypatch):
    monkeypatch.setenv("RULEGEN_STORE_URL", store_url)
    code = (
        "import sys, rulegen.cli; assert rulegen.cli.main(['sql', 'SELECT 1']) == 0; "
        "assert not {'sqlalchemy', 'pandas', 'numpy', 'pyarrow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_missing_store_is_not_created(tmp_path, monkeypatch, capsys):
    assert main(["sql", "SELECT 1", "--workspace", str(tmp_path / "none")]) == 1
    monkeypatch.setenv("RULEGEN_STORE_URL", f"sqlite:///{tmp_path}/none.sqlite")
    assert main(["sql", "SELECT 1"]) == 1
    monkeypatch.setenv("RULEGEN_STORE_URL", f"postgresql://me:open/sesame@/x?host={tmp_path}")
    assert main(["sql", "SELECT 1"]) == 1
    stderr = capsys.readouterr().err
    assert "has no run yet" in stderr and "could not be opened" in stderr
    assert "could not be reached" in stderr and "sesame" not in stderr
    assert not list(tmp_path.iterdir())


def test_a_missing_postgresql_driver_is_reported_without_a_traceback(tmp_path, monkeypatch):
    monkeypatch.setenv("RULEGEN_STORE_URL", f"postgresql://me@/x?host={tmp_path}")
    code = (
        "import sys, rulegen.cli; sys.modules['psycopg'] = None; "
        "sys.exit(rulegen.cli.main(['sql', 'SELECT 1']))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, f"Error: {build_missing_driver_error()}\n")
