"""Product search and rule search."""

import json
import re

import pyarrow as pa
import pytest

from rulegen import Project
from rulegen.review.search import TitleSearch
from rulegen.rules.condition import Negation, ValueSet
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from tests.review.conftest import RULES, build_value_pair

TITLES = ["Crème Brûlée", "CREME pot", "Straße Łódź", "ＵＳＢ 连衣裙", "がっこう", None]


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [
        ("creme", [0, 1]),
        ("CRÈME", [0, 1]),
        ("brulee cre\u0300me", [0]),
        ("strasse lodz", [2]),
        ("连衣 usb", [3]),
        ("かっこう", []),
    ],
)
def test_title_search_ignores_case_width_and_accents(text, expected_rows):
    assert TitleSearch(pa.array(TITLES)).find_rows(text).tolist() == expected_rows


def test_product_search_finds_products_that_apply_has_linked(shop, tmp_path):
    def apply_rules(titles_by_id, **options):
        products = [
            {"id": product_id, "title": title, "attributes": {"Fabric": "Wool"}}
            for product_id, title in titles_by_id.items()
        ]
        (path := tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, products)))
        Project(shop.workspace.location).apply(path, **options)

    def search_ids(text):
        return re.findall(r'href="/product\?id=(\w+)', client.get(f"/products?text={text}").text)

    shop.approve_rules("wool")
    client = shop.create_client()
    assert search_ids("beret") == []
    apply_rules({"n1": "Béret rouge", "p200": "Coat no200"})
    apply_rules({"n2": "Béret noir", "n1": "Béret bleu"})
    apply_rules({"n3": "Béret vert"}, trial=True)
    assert search_ids("beret") == ["n1", "n2"]
    assert search_ids("rouge") == []
    assert search_ids("no200") == ["p200"]
    response = client.get("/products?text=n2")
    assert response.url.path == "/product"
    assert "Béret noir" in response.text


def test_rule_search_finds_the_displayed_words(shop, monkeypatch):
    fabrics = ValueSet(tuple(build_value_pair("Fabric", name) for name in ("Cotton", "Linen")))
    body = (fabrics, Pair("word", value="coat"), Negation(build_value_pair("Fit", "Slim")))
    rule = Rule("casual", body, "Décontracté")
    monkeypatch.setitem(RULES, "set", rule)
    shop.publish_second_run()
    client = shop.create_client()

    def search_ids(text):
        return re.findall(r'data-item="(\w+)"', client.get("/", params={"text": text}).text)

    for text in (
        *("Fabric is Cotton or Linen", "except if Fit is Slim", "title has coat", "decontracte"),
        *("Fabric 为 Cotton 或 Linen", "但排除Fit为Slim", "标题含coat", "NOT Fit=Slim", rule.id),
    ):
        assert search_ids(text) == [rule.id], text
    assert search_ids("wool ＳＬＩＭ") == [shop.rule_ids["slim wool"]]
    assert search_ids("span") == []
