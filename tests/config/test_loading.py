"""Settings are merged from their sources, and invalid ones give specific errors."""

import json
from pathlib import Path

import pytest

from rulegen.config.loading import get_setting_fields, load_settings
from rulegen.errors import SettingsError


def test_overrides_take_precedence_over_assignments_and_assignments_over_the_file(tmp_path):
    config_path = tmp_path / "shop.toml"
    text = 'seed = 1\nmin_hits = 7\nmax_body = 2\n[scene."露营"]\nmin_hits = 3\n'
    config_path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    settings = load_settings(config_path, ["seed=2", "min_hits=8"], {"seed": 3, "max_body": None})
    assert (settings.seed, settings.min_hits, settings.max_body) == (3, 8, 2)
    assert settings.scene["露营"].min_hits == 3


def test_assignments_accept_unquoted_keys_and_values():
    assignments = [
        "scene.Office wear.min_hits=9",
        'scene."No. 5".min_hits=2',
        "catalogue.sheet=2024",
    ]
    settings = load_settings(
        assignments=[*assignments, "catalogue.scenes=Tags=a,b", "spark.master=local[2]"]
    )
    assert {name: thresholds.min_hits for name, thresholds in settings.scene.items()} == {
        "Office wear": 9,
        "No. 5": 2,
    }
    assert (settings.catalogue.sheet, settings.catalogue.scenes) == ("2024", ["Tags=a,b"])
    assert settings.spark.master == "local[2]"


@pytest.mark.parametrize(
    ("assignment", "expected_message"),
    [
        ("min_confidance=0.9", "Did you mean min_confidence?"),
        ("miner.min_hits=3", "Did you mean min_hits?"),
        ("max_rounds=3", "Did you mean miner.max_rounds?"),
        ("sparc.master=local", "Did you mean spark.master?"),
        ("scene.Office.min_hit=3", "Did you mean scene.Office.min_hits?"),
        ("target_precision=80", "target_precision cannot be 80: it should be less than 1"),
        ("min_hits", "--set takes KEY=VALUE"),
    ],
)
def test_invalid_assignment_error_suggests_a_fix(assignment, expected_message):
    with pytest.raises(SettingsError) as error_info:
        load_settings(assignments=[assignment])
    assert expected_message in str(error_info.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"seed = 1\nseed", "line 2|end of"), (b"sed = 1", "mean seed"), (b"\xff\xfe", "UTF-8")],
)
def test_error_in_the_settings_file_names_the_file(tmp_path, content, message):
    (tmp_path / "shop.toml").write_bytes(content)
    with pytest.raises(SettingsError, match=rf"shop\.toml.*({message})"):
        load_settings(tmp_path / "shop.toml")


def test_every_setting_is_documented_with_its_default():
    documentation = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    for key, field in get_setting_fields().items():
        default = field.get_default(call_default_factory=True)
        default_cell = "" if default is None else f" `{json.dumps(default)}`"
        assert f"| `{'.'.join(key)}` |{default_cell} |" in documentation
