"""Sets, thresholds and exceptions in the parser, `import`, the matchers and `explain`."""

import csv
import logging
import random

import pandas as pd
import pytest

from rulegen import Project
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.export.rule_table import write_rule_table
from rulegen.i18n.messages import LocalisedError, format_condition
from rulegen.review.completion import suggest_completions
from rulegen.review.condition_parsing import ConditionParser
from rulegen.review.explain import build_explanation
from rulegen.review.product_index import ProductIndex
from rulegen.review.rule_import import read_rule_table
from rulegen.review.web.rendering import get_template_environment
from rulegen.rules.condition import Negation, ValueSet
from rulegen.rules.rule import Rule
from rulegen.store import Store, StoredRule
from rulegen.store.current_run import open_current_run
from tests import oracle
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_has_pair,
    make_range_pair,
    make_rule,
    make_value_pair,
    make_word_pair,
    write_products,
)
from tests.fixtures.commands import CliRunner

STYLES = [
    *("Rock AND Roll", "Now or Never", "NOT Sure", "not Wool", "All but not Kids", "Day IN (Out)"),
    *("Red, White", "Tall (long)", '12" disc', 'Say "Hi"', "“Curly”", "a|b", "黑或白", "非常，好"),
    *("Odd)", "AT LEAST 2 OF", "IN", "Red", "White"),
]
VALUES = {
    "Fabric": ["Wool", "Cashmere", "Cotton", "Black and White"],
    "Audience": ["Kids", "Adults", "Baby"],
    "Colour": ["Red", "Blue"],
    "Body": ["Full", "Light"],
    "Alcohol": ["12", "13.5", "14", "15"],
    "面料": ["羊毛", "羊绒", "棉"],
    "人群": ["儿童", "成人"],
    "Style": STYLES,
}
NOTES, WORDS = ["Lemon", "Lime", "Bergamot", "Oud"], ["coat", "dress", "rain", "外套"]
PAIRS = [
    *(make_value_pair(name, value) for name in VALUES for value in VALUES[name]),
    *(make_value_pair("Note", note) for note in NOTES),
    *map(make_word_pair, WORDS),
    make_has_pair("Audience"),
    make_range_pair("Price", None, 50.0),
    make_range_pair("Price", 30.0, 120.0),
]
SCENES = [f"scene {number}" for number in range(40)]
RANDOM_RULES = oracle.sample_rules(random.Random(0), PAIRS, 200, SCENES)
WOOL, CASHMERE = (make_value_pair("Fabric", value) for value in ("Wool", "Cashmere"))
KIDS, RED = make_value_pair("Audience", "Kids"), make_value_pair("Colour", "Red")
WINTER = make_rule("Winter", ValueSet((WOOL, CASHMERE)), Negation(KIDS), Negation(RED))


def build_product(number):
    rng = random.Random(number)
    attributes = {name: [rng.choice(values)] for name, values in VALUES.items()}
    if number % 3 == 0:
        del attributes["Audience"]
    attributes |= {"Note": rng.sample(NOTES, rng.randint(1, 3)), "Price": [str(number + 10)]}
    title = " ".join(rng.sample(WORDS, 2))
    is_winter = attributes["Fabric"][0] in ("Wool", "Cashmere")
    scene = "Winter" if is_winter and attributes.get("Audience") != ["Kids"] else "Other"
    return {"id": f"p{number}", "title": title, "attributes": attributes, "scenes": [scene]}


def to_plain_product(product):
    attributes = product["attributes"]
    pairs = {make_value_pair(name, value) for name in attributes for value in attributes[name]}
    pairs |= {*map(make_has_pair, attributes), *map(make_word_pair, product["title"].split())}
    return oracle.PlainProduct(pairs, [("price", float(attributes["Price"][0]))], set())


PRODUCTS = list(map(build_product, range(300)))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    catalogue = write_products(tmp_path_factory.mktemp("language") / "shop.jsonl", PRODUCTS)
    assignments = ["catalogue.property.Style.separators=[]"]
    return ExportWorkspace(catalogue, [WINTER], assignments=assignments, candidates=RANDOM_RULES)


@pytest.fixture(scope="module")
def store(shop):
    with Store.open(shop.workspace) as store:
        yield store


@pytest.fixture(scope="module")
def index(shop, store):
    return ProductIndex(open_current_run(shop.workspace, store))


@pytest.fixture
def import_rows(index, tmp_path):
    def read_rows(*rows):
        with (tmp_path / "rules.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return [
            row.error.render() if row.error else [rule for rule, _ in row.rules]
            for row in read_rule_table(index, str(tmp_path / "rules.csv"), CatalogueSettings())
        ]

    return read_rows


def parse_body(index, text):
    conditions = ConditionParser(index.vocabulary).parse_conditions(text)
    return " AND ".join(sorted(map(str, conditions)))


@pytest.mark.parametrize(("language", "conjunction"), [("en", " AND "), ("zh", " 且 ")])
def test_printed_rules_parse_to_themselves(index, language, conjunction):
    assert {pair.kind for pair in PAIRS if not index.vocabulary.find_pair(pair)} == {"range"}
    styles = [make_value_pair("Style", style) for style in STYLES]
    rules = [*RANDOM_RULES, *oracle.sample_rules(random.Random(1), [*styles, WOOL], 200)]
    for rule in rules:
        text = conjunction.join(format_condition(condition, language) for condition in rule.body)
        parser = ConditionParser(index.vocabulary)
        assert (parser.parse_conditions(text), parser.warnings) == (list(rule.body), []), text


def test_printed_and_exported_rules_import_as_themselves(index, import_rows, tmp_path):
    assert import_rows(["rule"], *([rule] for rule in RANDOM_RULES)) == [
        [rule] for rule in RANDOM_RULES
    ]
    # No product has these values, so only the id shows how to read them.
    gone = [make_value_pair("Fabric", text) for text in ("A AND B", "not Wool", "x or y", "1, 2")]
    rules = oracle.sample_rules(random.Random(2), gone, 30)
    stored_rules = [StoredRule(rule.id, rule, "approved", 1, *[None] * 5) for rule in rules]
    for file_format in ("csv", "json"):
        with (path := tmp_path / f"exported.{file_format}").open("wb") as file:
            write_rule_table(stored_rules, file_format, file)
        rows = read_rule_table(index, str(path), CatalogueSettings())
        assert [rule for row in rows for rule, _ in row.rules] == rules


STAFF_TEXTS = {
    "Fabric IN (Cashmere, Wool) AND NOT Audience=Kids": [
        "Wool or Cashmere, but not Kids",
        "Fabric is wool OR cashmere except for Audience=Kids",
        "(Fabric=Wool or Fabric=Cashmere) and Audience != Kids",
        "Fabric=Wool|Cashmere; Audience is not Kids",
        "fabric in (wool or cashmere) and not kids",
        'Fabric is one of "Wool", “Cashmere” AND Audience=not Kids',
    ],
    "NOT 人群=儿童 AND 面料 IN (羊毛, 羊绒)": [
        "羊毛或羊绒，但不是儿童",
        "面料是羊毛或者羊絨，排除儿童",
        "面料属于（羊毛、羊绒）且人群不是儿童",
        "面料=羊毛、羊绒 且 人群=非儿童",
    ],
    "Fabric=Wool AND NOT Audience=Baby AND NOT Audience=Kids": [
        "Wool but not Kids or Baby",
        "Fabric=Wool AND Audience NOT IN (Kids, Baby)",
        "Fabric=Wool, not Kids nor Baby",
    ],
    "AT LEAST 2 OF Note IN (Bergamot, Lemon, Lime)": [
        "at least 2 of Lemon, Lime, Bergamot",
        "Note has at least 2 of Lemon, Lime or Bergamot",
        "Note 在 Lemon、Lime、Bergamot 中至少有 2 个",
    ],
    "NOT title has rain AND title words IN (coat, dress)": [
        "title has coats or dress without rain",
        "title has coat or title has dress and title does not contain rain",
        "标题含 coat 或 dress 且 标题不含 rain",
    ],
    "Fabric IN (Black and White, Cotton, Wool)": ["Fabric=Wool, Black and White or Cotton"],
    "Alcohol IN (13.5, 14, 15)": ["Alcohol >= 13,5", "Alcohol=>= 13,5", "Alcohol > 12"],
    "Alcohol IN (12, 13.5, 14)": ["Alcohol 12-14", "Alcohol=12-14"],
    "Price 50 or more": ["Price 50 or more", "Price=50 or more"],
    "NOT Price 20 to under 40": ["Price=not 20-40", "NOT Price 20 to 40"],
    "Colour=Red": ['Colour="Red"', "Colour=“red”"],
    "Colour=Teal or Cyan": ['Colour="Teal or Cyan"'],
    "Style IN (Now or Never, White)": ["Style=Now or Never or White"],
    "Style=Now or Never": ["Now or Never"],
    "Style=not Wool": ["Style=not Wool", "not Wool"],
    "NOT Style=Red AND Style=All but not Kids": ["Style=All but not Kids, but not Red"],
}


def test_staff_wording_is_read_as_the_language(index):
    for expected, texts in STAFF_TEXTS.items():
        assert {text: parse_body(index, text) for text in texts} == dict.fromkeys(texts, expected)


def test_ambiguous_wording_is_refused(index):
    for text, reason in {
        "Red": "fits several properties",
        "Fabric=Salt and Kids": "is not a pair",
        "Wool but not Kids and Baby": "is not a pair",
        "Fabric=Wool, Cotton": "more than one pair",
        "Fabric=Wool or Colour=Red": "belong to one property",
        "Fabric=Wool or Price 10-20": "belong to one property",
        "Fabric IN (Wool) or Colour IN (Red)": "a set holds single values",
        "Fabric=Wool or": "ends in an operator",
        "Fabrik IN (Wool, Cotton)": "Did you mean “Fabric”",
        "Fabric IN ()": "too few values",
        "AT LEAST 3 OF Note IN (Lemon, Lime)": "too few values",
        "NOT AT LEAST 2 OF Note IN (Lemon, Lime)": "an exception is one value",
        "Alcohol=20-30": "no number in that range",
        "Colour=>= 3": "no number in that range",
        f"Fabric IN ({', '.join(map(str, range(300)))})": "200 values at most",
    }.items():
        with pytest.raises(LocalisedError) as error:
            parse_body(index, text)
        assert reason in str(error.value), text


def test_cells_of_property_columns_hold_the_language(import_rows):
    rows = import_rows(
        ["scene", "Fabric", "Audience", "Colour"],
        ["Winter", "Wool or Cashmere", "not Kids", "!= Red"],
        ["Winter", "IN (Wool, Cashmere), but not Kids", "", 'not "Red"'],
        ["Winter", "Wool|Cashmere", "not Kids|Baby", ""],
    )
    exceptions = Negation(KIDS), Negation(make_value_pair("Audience", "Baby"))
    split_rules = [make_rule("Winter", pair, *exceptions) for pair in (WOOL, CASHMERE)]
    assert rows == [[WINTER], [WINTER], split_rules]


def test_a_column_named_body_is_a_property_unless_it_holds_conditions(import_rows):
    expected = [[make_rule("Winter", make_value_pair("Body", "Full"), WOOL)]]
    assert import_rows(["scene", "Body", "Fabric"], ["Winter", "Full", "Wool"]) == expected
    assert import_rows(["scene", "body"], ["Winter", "Body=Full AND Fabric=Wool"]) == expected
    assert import_rows(["scene", "Body", "rule"], ["Winter", "Full", "Fabric=Wool"]) == expected
    assert import_rows(["scene", "body", "Body"], ["Winter", "Fabric=Wool", "Full"]) == expected


def test_completion_continues_a_set_or_an_exception(index):
    def complete_text(text, *body):
        completions = suggest_completions(index, text, body, "winter")
        for completion in completions:
            rule = Rule("winter", (*body, *completion.conditions))
            assert completion.counts == index.measure_rule(rule)
        return " AND ".join(map(str, completions[0].conditions))

    for text in ("Fabric=Wool or ", "Fabric IN (Wool, ca", "Wool或cash"):
        assert complete_text(text) == "Fabric IN (Cashmere, Wool)"
    assert (
        complete_text("排除", WOOL) == complete_text("Audience != k", WOOL) == "NOT Audience=Kids"
    )
    assert complete_text("Fabric=Wool but not ki") == "Fabric=Wool AND NOT Audience=Kids"
    assert complete_text("Style=Now or ") == "Style=Now or Never"


def test_the_index_the_matcher_and_explain_agree_with_the_oracle(shop, store, index):
    rules, ids = [WINTER, *RANDOM_RULES], index.products["id"].to_pylist()
    plain_products = {product["id"]: to_plain_product(product) for product in PRODUCTS}
    expected_scenes = {product_id: set() for product_id in ids}
    for rule in rules:
        expected_ids = [key for key in ids if oracle.matches(plain_products[key], rule)]
        assert [ids[row] for row in index.find_matching_rows(rule.body)] == expected_ids
        for product_id in expected_ids:
            expected_scenes[product_id].add(rule.scene)
    matcher = Project(shop.workspace.location).matcher(include_candidates=True, trial=True)
    for product in PRODUCTS:
        links = matcher.match(product | {"scenes": []})
        assert {link.scene.lower() for link in links} == expected_scenes[product["id"]]
    stored_rules = store.rules.list_current()
    for row, product_id in enumerate(ids[:20]):
        prepared = index.get_prepared_product(row) | {"scenes": []}
        scenes = build_explanation(
            product_id, prepared, index.vocabulary, stored_rules, store
        ).scenes
        matched = {scene.scene for scene in scenes if scene.reason in ("due", "candidate")}
        assert matched == expected_scenes[product_id]


def test_explain_names_the_value_of_the_set_and_the_blocking_exception(shop):
    product_id = next(
        product["id"]
        for product in PRODUCTS
        if to_plain_product(product).pairs & {WOOL, KIDS, RED} == {WOOL, KIDS}
    )
    cli = CliRunner(shop.workspace.location)
    [row] = cli.get_json("explain", product_id, "--scene=Winter")
    assert (row["reason"], row["lacks"]) == ("lacks", ["NOT Audience=Kids"])
    assert (row["blocked_by"], row["set_values"]) == (["Audience=Kids"], ["Fabric=Wool"])
    assert (
        "Blocked by the exception: NOT Audience=Kids"
        in cli("explain", product_id, "--scene=Winter").out
    )


def test_rules_are_listed_with_their_conditions(shop):
    [row] = CliRunner(shop.workspace.location).get_json("rules", "--status=approved")
    assert row["body"] == ["Fabric IN (Cashmere, Wool)", "NOT Audience=Kids", "NOT Colour=Red"]
    assert [
        (item["min_count"], item["is_negated"], [pair["value"] for pair in item["pairs"]])
        for item in row["conditions"]
    ] == [(1, False, ["cashmere", "wool"]), (1, True, ["kids"]), (1, True, ["red"])]
    frame = Project(shop.workspace.location).rules(status="approved")
    assert list(frame["conditions"]) == [row["conditions"]]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", "Fabric is Cashmere or Wool except if Audience is Kids or if Colour is Red"),
        ("zh", "Fabric 为 Cashmere 或 Wool 但排除 Audience 为 Kids 也排除 Colour 为 Red"),
    ],
)
def test_the_sentence_on_screen_parses_to_its_rule(index, language, expected):
    macros = get_template_environment(language).get_template("macros.html").module
    assert macros.render_conditions(WINTER).striptags() == expected
    assert ConditionParser(index.vocabulary).parse_conditions(expected) == list(WINTER.body)


def test_apply_stops_if_the_file_lacks_the_property_of_an_exception(shop, tmp_path):
    cli, output = CliRunner(shop.workspace.location), tmp_path / "links.csv"

    def apply_file(name, text, status=0):
        (tmp_path / name).write_text(text)
        return cli("apply", tmp_path / name, "--output", output, "--trial", status=status)

    lost_column = "id,Fabric,Colour\nn1,Wool,Blue\n"
    emptied_column = "id,Fabric,Colour,Audience\n" + "".join(
        f"n{n},Wool,Blue,\n" for n in range(99)
    )
    for text in (lost_column, emptied_column):
        assert "NOT Audience=Kids of rule" in apply_file("new.csv", text, status=1).err
        assert not output.exists()
    apply_file("new.csv", "id,Fabric,Colour,Audience\nn1,Wool,Blue,\n")
    assert "n1,Winter" in output.read_text()
    apply_file("new.jsonl", '{"id": "n2", "Fabric": "Wool", "Colour": "Blue", "Audience": null}')
    assert "n2,Winter" in output.read_text()


def test_apply_reports_a_file_that_respells_the_value_of_an_exception(shop, tmp_path):
    cli, output = CliRunner(shop.workspace.location), tmp_path / "links.csv"

    def apply_products(audience, id_prefix="", status=0):
        products = [product | {"id": id_prefix + product["id"]} for product in PRODUCTS]
        path = write_products(tmp_path / "later.jsonl", products)
        path.write_text(path.read_text().replace('"Kids"', f'"{audience}"'))
        result = cli("apply", path, "--output", output, "--trial", status=status)
        return " ".join(result.err.split())

    assert "that had it now have Audience=Children" in apply_products("Children", status=1)
    assert not output.exists()
    assert "If the new value Audience=Children replaces it" in apply_products("Children", "new-")
    assert "excludes nothing" not in apply_products("Adults")


def test_the_matcher_reports_an_omitted_property_of_an_exception(shop, caplog):
    matcher = Project(shop.workspace.location).matcher(trial=True)
    # Every product of the run has a colour, and two thirds have an audience.
    with pytest.raises(CatalogueError, match="no key 'Colour'"):
        matcher.match({"Fabric": "Wool", "Audience": "Adults"})
    assert matcher.match({"Fabric": "Cotton"}) == []
    stated = {"Fabric": "Wool", "Colour": None, "Audience": None}
    with caplog.at_level(logging.WARNING):
        assert all(map(matcher.match, [stated, {"attributes": stated}, pd.Series(stated)]))
        assert caplog.messages == []
        assert all(map(matcher.match, [{"Fabric": "Wool", "Colour": "Blue"}] * 2))
    assert ["no key 'Audience'" in message for message in caplog.messages] == [True]
