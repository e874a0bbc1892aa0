import json

import pytest

from rulegen.export.elasticsearch import tokenise_standard
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_has_pair,
    make_range_pair,
    make_rule,
    make_value_pair,
    make_word_pair,
    read_issues,
    write_products,
)

PRODUCTS = [
    ("Men's V-neck cap", {"Fabric": ["Wool", "Silk"], "Price": [5, 90], "Size": "1 kg"}),
    ("Capri for men, Wool.mix", {"Fabric": "WOOL", "Price": 20, "Use": "Hike|Ski", "Size": "2 kg"}),
    ("户外帐篷 cap.", {"Fabric": "羊毛", "Use": "Hike"}),
    ("戶外 和服装饰", {"Fabric": "Silk"}),
    ("服装 T恤", {"Fabric": "Silk"}),
    ("Color:Red 2.Generation", {"Fabric": "Silk"}),
]


def test_export_has_one_search_per_scene_and_one_named_clause_per_rule(tmp_path):
    exact_rules = [
        make_rule(
            "Office",
            make_value_pair("Fabric", "Wool"),
            make_range_pair("Price", 10.0, 50.0),
            make_word_pair("cap"),
        ),
        make_rule(
            "露营", make_has_pair("Use"), make_value_pair("Price", "20"), make_word_pair("帐篷")
        ),
        make_rule("露营", make_word_pair("V-neck"), make_word_pair("T恤"), make_word_pair("men")),
        make_rule("露营", make_word_pair("generation")),
    ]
    rejected_rules = {
        "Color:Red": make_rule("Office", make_word_pair("red")),
        "Wool.mix": make_rule("Office", make_word_pair("mix")),
        "戶外 和服装饰": make_rule("Office", make_word_pair("户外")),
        "also match 1 title": make_rule("Office", make_word_pair("服装")),
        "'Hike|Ski'": make_rule("Office", make_value_pair("Use", "Hike")),
        "as text": make_rule("Office", make_range_pair("Size (kg)", 1.0, None)),
    }
    products = [
        {"id": f"p{number}", "title": title, "attributes": attributes, "scenes": ["Other"]}
        for number, (title, attributes) in enumerate(PRODUCTS)
    ]
    catalogue = write_products(tmp_path / "shop.jsonl", products)
    shop = ExportWorkspace(catalogue, [*exact_rules, *rejected_rules.values()], [("p1", "office")])
    output = shop.run_export("elasticsearch", "searches.json")

    document = json.loads(output.read_bytes())
    office, camping = document["searches"]
    conditions = [
        {"range": {"attributes.Price": {"gte": 10, "lt": 50}}},
        {"terms": {"attributes.Fabric.keyword": ["WOOL", "Wool"]}},
        {"match": {"title": "cap cap's cap’s caps caps's caps’s"}},
    ]
    assert office["scene"] == "Office"
    assert office["body"]["query"]["bool"] == {
        "should": [{"bool": {"_name": exact_rules[0].id, "filter": conditions}}],
        "minimum_should_match": 1,
        "must_not": [{"terms": {"id.keyword": ["p1"]}}],
    }
    clauses = {
        clause["bool"]["_name"]: clause["bool"]["filter"]
        for clause in camping["body"]["query"]["bool"]["should"]
    }
    assert clauses.keys() == {rule.id for rule in exact_rules[1:]}
    assert clauses[exact_rules[1].id][:2] == [
        {"exists": {"field": "attributes.Use.keyword"}},
        {"term": {"attributes.Price": 20}},
    ]
    phrases = [{"match_phrase": {"title": word}} for word in ("V-neck", "v-necks")]
    assert {"bool": {"should": phrases, "minimum_should_match": 1}} in clauses[exact_rules[2].id]
    assert document["fields"]["attributes.Price"] == "double"
    for fragment, rule in rejected_rules.items():
        assert fragment in read_issues(output)[rule.id]


def test_a_path_level_needs_a_field(tmp_path):
    rule = make_rule("Office", make_value_pair("Category level 2", "Coats"))
    products = [{"id": "p0", "attributes": {"Category": "Men > Coats"}, "scenes": ["Other"]}]
    workspace = ExportWorkspace(write_products(tmp_path / "products.jsonl", products), [rule])
    output = tmp_path / "queries.json"
    workspace.run_command("export", "elasticsearch", "--output", output)
    assert "another column's cells" in read_issues(output)[rule.id]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Color:Red 2.Generation a:1", "color:red 2 generation a 1"),
        ("1,5 3.5mm No.5 e.g. a..b a_b __", "1,5 3.5mm no 5 e.g a b a_b"),
        ("l'objectif Men’s 'eau' v-neck", "l'objectif men’s eau v neck"),
        ("T恤 户外 カタカナ ひら ภาษาไทย", "t 恤 户 外 カタカナ ひ ら ภาษาไทย"),
        ("İstanbul ΟΔΟΣ m² Acme™", "istanbul οδοσ m acme ™"),
    ],
)
def test_tokens_are_those_of_the_standard_analyzer(text, tokens):
    """`tokens` is the output of Lucene 8.7's `StandardAnalyzer`."""
    assert tokenise_standard(text) == tokens.split()
