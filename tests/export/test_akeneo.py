import yaml

from rulegen import Project
from rulegen.rules.condition import Negation
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_has_pair,
    make_range_pair,
    make_rule,
    make_value_pair,
    make_word_pair,
    read_issues,
)

CATALOGUE = """\
sku;categories;enabled;family;name-en_US;colors;material;price-EUR;waterproof;note-en_US-print;size;weight;weight-unit;fit
1e3;camping;1;tents;Dome Tent;red,no;Soft wool;100.50;1;Thin;10;2;KILOGRAM;slim
b;;1;tents;Big Tent;no,blue;Silk;20;0;;12;3;KILOGRAM;n/a
c;office;1;hats;Hat;red,blue;SILK;5;1;Thick;14;1;KILOGRAM;wide
"""


def test_conditions_use_the_operator_of_each_attribute_type(tmp_path):
    exact_rules = [
        make_rule(
            "camping",
            make_value_pair("family", "tents"),
            make_value_pair("colors", "no"),
            make_word_pair("Tent"),
        ),
        make_rule(
            "office",
            make_range_pair("price-EUR", 5.0, 20.0),
            make_value_pair("waterproof", "1"),
            make_value_pair("size", "14"),
        ),
        make_rule(
            "office", make_has_pair("note-en_US-print"), make_value_pair("material", "Soft wool")
        ),
    ]
    rejected_rules = {
        "1 product with no note": make_rule(
            "office",
            make_value_pair("family", "tents"),
            Negation(make_value_pair("note-en_US-print", "Thin")),
        ),
        "'n/a'": make_rule("office", make_has_pair("fit")),
        "has units": make_rule("office", make_range_pair("weight (kilogram)", 1.0, None)),
        "not a code": make_rule("Gift for dad", make_value_pair("family", "hats")),
    }
    (tmp_path / "shop.csv").write_text(CATALOGUE)
    assignments = ["catalogue.scenes=categories", 'catalogue.property.colors.separators=[","]']
    shop = ExportWorkspace(
        tmp_path / "shop.csv",
        [*exact_rules, *rejected_rules.values()],
        [("1e3", "camping")],
        assignments,
    )
    fields = 'properties.note-en_US-print.type = "text"'
    output = shop.run_export("akeneo", "rules.yml", fields=fields)

    exported_rules = yaml.safe_load(output.read_bytes())["rules"]
    assert exported_rules.keys() == {f"rulegen_{rule.id}" for rule in exact_rules}
    first, second, third = (exported_rules[f"rulegen_{rule.id}"] for rule in exact_rules)
    assert first["actions"] == [{"type": "add", "field": "categories", "items": ["camping"]}]
    assert first["conditions"] == [
        {"field": "colors", "operator": "IN", "value": ["no"]},
        {"field": "family", "operator": "IN", "value": ["tents"]},
        {"field": "name", "locale": "en_US", "operator": "CONTAINS", "value": "Tent"},
        {"field": "identifier", "operator": "NOT IN", "value": ["1e3"]},
    ]
    assert '"1e3"' in output.read_text()
    assert second["conditions"] == [
        {"field": "price", "operator": ">=", "value": {"amount": 5, "currency": "EUR"}},
        {"field": "price", "operator": "<", "value": {"amount": 20, "currency": "EUR"}},
        {"field": "size", "operator": "=", "value": 14},
        {"field": "waterproof", "operator": "=", "value": True},
    ]
    assert third["conditions"] == [
        {"field": "note", "locale": "en_US", "scope": "print", "operator": "NOT EMPTY"},
        {"field": "material", "operator": "=", "value": "Soft wool"},
    ]
    for fragment, rule in rejected_rules.items():
        assert fragment in read_issues(output)[rule.id]

    shop.run_export("akeneo", "rules.yml", fields='scenes.camping = "outdoor_1"')
    product = {"sku": "new", "categories": "outdoor_1", "family": "tents", "colors": "no"}
    product["name-en_US"] = "Tent"
    matcher = Project(shop.workspace.location).matcher(trial=True)
    assert "camping" not in dict(matcher.match(product))
    assert "camping" in dict(matcher.match(product | {"categories": None}))


VARIANT_CATALOGUE = """\
sku;categories;enabled;family;parent;name-en_US;color;season
a1;;1;tents;a;Dome Tent;red;summer
a2;;1;tents;a;Dome Tent;blue;summer
b;;1;hats;;Hat;red;winter
c;;1;hats;;Cap;blue;
"""


def test_a_simple_select_is_set_only_where_it_is_empty(tmp_path):
    is_tent, is_red = make_value_pair("family", "tents"), make_value_pair("color", "red")
    weak_rule, strong_rule = make_rule("winter", is_red), make_rule("summer", is_tent)
    variant_rule = make_rule("summer", is_tent, Negation(is_red))
    (tmp_path / "shop.csv").write_text(VARIANT_CATALOGUE)
    shop = ExportWorkspace(
        tmp_path / "shop.csv",
        [weak_rule, strong_rule, variant_rule],
        (),
        ["catalogue.scenes=season"],
    )
    output = shop.run_export("akeneo", "rules.yml")

    exported_rules = yaml.safe_load(output.read_bytes())["rules"]
    weak, strong = (exported_rules[f"rulegen_{rule.id}"] for rule in (weak_rule, strong_rule))
    assert strong["actions"] == [{"type": "set", "field": "season", "value": "summer"}]
    assert strong["conditions"][-1] == {"field": "season", "operator": "EMPTY"}
    assert strong["priority"] > weak["priority"]
    assert (
        "left out: Akeneo would test NOT color=red on each" in read_issues(output)[variant_rule.id]
    )

    output = shop.run_export("akeneo", "rules.yml", fields='scene_action = "add"')
    strong = yaml.safe_load(output.read_bytes())["rules"][f"rulegen_{strong_rule.id}"]
    assert strong["actions"] == [{"type": "add", "field": "season", "items": ["summer"]}]


def test_a_multi_select_with_one_scene_among_its_values_is_added_to(tmp_path):
    (tmp_path / "shop.csv").write_text(CATALOGUE)
    rule = make_rule("red", make_value_pair("family", "tents"))
    assignments = ["catalogue.scenes=colors=red", 'catalogue.property.colors.separators=[","]']
    output = ExportWorkspace(tmp_path / "shop.csv", [rule], (), assignments).run_export(
        "akeneo", "rules.yml"
    )
    [definition] = yaml.safe_load(output.read_bytes())["rules"].values()
    assert definition["actions"] == [{"type": "add", "field": "colors", "items": ["red"]}]
