import re

from tests.operations.local_airflow import ROOT

MANUAL = ROOT / "docs" / "operations.md"


def test_every_variable_of_the_dags_is_documented():
    code = "".join(path.read_text() for path in (ROOT / "dags").glob("*.py"))
    names = {f"RULEGEN_{name}" for name in re.findall(r'setting\("(\w+)"', code)}
    assert names
    assert names <= set(re.findall(r"`(\w+)`", MANUAL.read_text()))


def test_every_optional_variable_of_the_compose_file_is_documented():
    names = set(re.findall(r"\$\{(\w+):[-+]", (ROOT / "docker" / "compose.yaml").read_text()))
    assert names
    assert names <= set(re.findall(r"`(\w+)`", MANUAL.read_text()))
