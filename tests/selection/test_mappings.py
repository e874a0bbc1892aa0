"""A field that restates the scenes is a mapping if new products have it, and else a leak."""

import pytest

from rulegen import Project
from rulegen.catalogue.preparation import PreviousRunState, prepare_catalogue
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import RulegenError
from rulegen.rules.condition import Negation, ValueSet
from rulegen.rules.rule import RuleCounts
from rulegen.selection.mappings import mark_mappings
from rulegen.selection.results import MeasuredRule
from rulegen.store import Store, schema
from tests.export.workspace_factory import make_rule, make_value_pair

SCENES = ["Goggles", "Helmets", "Gloves"]


def write_shop(path, name, labelled_values=SCENES, new_values=()):
    """Write 90 products whose field `name` follows from Tags, and 4 new ones per `new_values`."""
    cells = [*zip(SCENES, labelled_values, strict=True)] * 30
    cells += [("", value) for value in new_values] * 4
    rows = [f"p{index},{scene},{value},{index % 7}" for index, (scene, value) in enumerate(cells)]
    path.write_text("\n".join([f"id,Tags,{name},Fit", *rows]))
    return path


def infer_schema(spark, path, previous_schema=None):
    settings, state = CatalogueSettings(scenes=["Tags"]), PreviousRunState(previous_schema)
    return prepare_catalogue(spark, path, settings, path.parent, previous_state=state).schema


@pytest.mark.parametrize(
    ("name", "labelled_values", "new_values", "is_dropped"),
    [
        ("type", SCENES, [], False),
        ("type", SCENES, ["", ""], True),
        ("shelf", SCENES, [], True),
        ("shelf", SCENES, SCENES, False),
        ("shelf", SCENES, ["Unsorted", "Unsorted"], True),
        ("tags old", SCENES, SCENES, True),
        ("shelf", ["a", "b", "c"], ["", ""], True),
        ("shelf", ["a", "b", "c"], ["a", "b"], False),
    ],
)
def test_new_products_decide_between_a_mapping_and_a_leak(
    spark, tmp_path, name, labelled_values, new_values, is_dropped
):
    path = write_shop(tmp_path / "shop.csv", name, labelled_values, new_values)
    assert bool(infer_schema(spark, path).properties[name].dropped) == is_dropped


def test_a_mapping_stays_when_no_unlabelled_product_is_left(spark, tmp_path):
    first_schema = infer_schema(spark, write_shop(tmp_path / "1.csv", "shelf", new_values=SCENES))
    second_schema = infer_schema(spark, write_shop(tmp_path / "2.csv", "shelf"), first_schema)
    assert not second_schema.properties["shelf"].dropped


def test_only_lookups_in_a_property_that_restates_scenes_are_marked():
    helmet, lock, light = (make_value_pair("Type", text) for text in ("Helmet", "Lock", "Light"))
    wool = make_value_pair("Fabric", "Wool")
    cases = [
        (make_rule("Helmets", helmet), 95, "Type"),
        (make_rule("Safety", lock), 95, "Type"),
        (make_rule("Locks", lock), 80, "Type"),
        (make_rule("Parts", light), 80, None),
        (make_rule("Commute", ValueSet((lock, light))), 95, "Type"),
        (make_rule("Gifts", ValueSet((lock, light))), 80, None),
        (make_rule("Safety", helmet, Negation(wool)), 95, None),
        (make_rule("Winter", wool), 95, None),
        (make_rule("Sale", make_value_pair("Badge", "Sale")), 95, None),
    ]
    measured_rules = [
        MeasuredRule(rule=rule, counts=RuleCounts(100, hits, 100)) for rule, hits, _ in cases
    ]
    properties = {"badge": PropertySchema(is_on_new_products=False)}

    mark_mappings(measured_rules, CatalogueSchema(properties=properties))

    assert [measured.mapping for measured in measured_rules] == [case[2] for case in cases]


def test_a_mapping_is_shown_and_decided_in_one_action(cli, tmp_path):
    cli.run(write_shop(tmp_path / "shop.csv", "Type"), "--scenes=Tags", "--run-id=first")
    project = Project(cli.workspace)
    rules = project.rules()
    assert list(rules["mapping"]) == ["Type"] * 3
    assert list(project.sql("SELECT mapping FROM current_rules")["mapping"]) == ["Type"] * 3
    assert "mapping of <bdi>Type" in cli.read_run_file("first", "report.html")
    assert cli.read_run_file("first", "selection.json")["warnings"] == []

    project.reject(rules["id"][0])
    cli("approve", "--mapping=type")
    assert list(project.rules()["status"]) == ["rejected", "approved", "approved"]
    with Store.open(project.workspace) as store:
        with store.database.begin_read() as connection:
            actions = connection.execute(schema.decisions.select().filter_by(status="approved"))
            [(action_id, reviewer)] = {(row.action, row.reviewer) for row in actions}
        store.reviews.undo(action_id, reviewer)
    assert project.reject_mapping("Type") == list(rules["id"][1:])

    with pytest.raises(RulegenError, match="no candidates"):
        project.approve_mapping("Type")
    with pytest.raises(RulegenError, match=r"no mapping Vendor.*Type"):
        project.approve_mapping("Vendor")
