"""Chinese pages have no English, whether or not a message goes through gettext."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from fastapi.testclient import TestClient

import rulegen
from rulegen.pipeline.stages.report import read_outcome
from rulegen.report.rendering import render_report
from rulegen.review.snapshot import SnapshotCache
from rulegen.review.web.access import AccessPolicy
from rulegen.review.web.app import create_app
from rulegen.rules.changes import RuleSetChanges, SceneLinkChange
from rulegen.rules.decay import detect_decay
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.diagnostics import explain_held_back_rule
from rulegen.selection.results import HeldBackRule
from rulegen.store import Store
from rulegen.store.chains import Chain, MinedChain
from rulegen.store.suggestions import Suggestion
from rulegen.workspace import Workspace

PROPER_NAMES = {"rulegen", "english", "utc", "fasttext", "json", "lines", "utf", "csv", "excel"}
CODE_TAGS = {"code", "kbd", "pre", "script", "style"}
TEXT_ATTRIBUTE_PATTERN = re.compile(r"title|placeholder|alt|aria-label|data-(?:label|.*message)")
# Rule ids, commands, options, settings and file extensions.
IDENTIFIER_PATTERN = re.compile(r"r[0-9a-f]{12}|`.*?`|--[a-z-]+|[a-z.]+_[a-z_]+|\.[a-z]+", re.ASCII)


class PageText(HTMLParser):
    """The text that a person reads on the page `html`, and its links."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.links, self._skipped_tag = [], [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        if not self._skipped_tag and (tag in CODE_TAGS or ("translate", "no") in attributes):
            self._skipped_tag = tag
        for name, value in attributes:
            if TEXT_ATTRIBUTE_PATTERN.fullmatch(name):
                self.texts.append(value)
            elif tag == "a" and name == "href" and value.startswith("/"):
                self.links.append(value)

    def handle_endtag(self, tag):
        if tag == self._skipped_tag:
            self._skipped_tag = None

    def handle_data(self, data):
        if not self._skipped_tag:
            self.texts.append(data)

    def find_english(self, data_words=frozenset()):
        """Return each text with a Latin word that is neither a name nor among `data_words`."""
        allowed_words = PROPER_NAMES | data_words
        return {
            text.strip()
            for text in self.texts
            if list_words(IDENTIFIER_PATTERN.sub(" ", text)) - allowed_words
        }


def list_words(text):
    return set(re.findall("[a-z]{2,}", text.lower()))


@pytest.fixture(scope="module")
def data_words(sample_catalogue_path):
    """The words of the catalogue's values, and the run's id."""
    lines = sample_catalogue_path.read_text().splitlines()
    return list_words(str([list(json.loads(line).values()) for line in lines])) | {"first"}


def test_detector_finds_english_in_text_and_attributes():
    page = PageText('<p title="Hint">具有 title has 大衣 <code>x = on</code></p><p>面料=Wool</p>')
    assert page.find_english({"wool"}) == {"Hint", "具有 title has 大衣"}


def test_templates_have_no_text_outside_gettext():
    paths = list(Path(rulegen.__file__).parent.glob("**/templates/*.html"))
    assert len(paths) > 20
    for path in paths:
        html = re.sub(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", " ", path.read_text(), flags=re.DOTALL)
        assert PageText(html).find_english() == set(), path


def add_graph_items(store, product_id, scene):
    word, price = str(Pair("word", value="大衣")), str(Pair("range", "价格", low=9.5, high=20))
    path = [("has", word), ("as does", "7 (外套)"), ("has", price), ("is in", scene)]
    store.suggestions.replace([Suggestion(product_id, "外套", scene, scene, 0.9, path)])
    steps = ("-[title word]->", "<-[描述 word]-", "-[价格 range]->", "-[scene]->")
    example = f"7 (外套) → {word} → 描述 has 保暖 → {price} → scene={scene}"
    chain = MinedChain(Chain("catalogue", "scene", steps), 5, 5, 5, example)
    store.chains.publish("catalogue", "scene", [chain])


def test_crawled_pages_have_no_english(trained_cli, data_words):
    workspace = Workspace(trained_cli.workspace)
    with Store.open(workspace) as store:
        approved, rejected, *_ = store.rules.list_current()
        store.reviews.decide([approved.id], "approved", "小林")
        store.reviews.decide([rejected.id], "rejected", "小林")
        cache = SnapshotCache(workspace, store)
        add_graph_items(store, cache.get_snapshot().index.products["id"][0].as_py(), "办公")
        app = create_app(cache, AccessPolicy(local_reviewer="小林"))
        client = TestClient(app, base_url="http://localhost", headers={"accept-language": "zh"})
        new_scene = {"name": "送礼", "keywords": "球杆", "rule": "Fabric=Silk"}
        client.post("/api/scenes", json=new_scene).raise_for_status()
        scene_progress = client.post("/api/scenes/progress", json={"scene": "送礼"}).text
        urls = [path for path, methods in app.openapi()["paths"].items() if "get" in methods]
        urls += [f"/rules/{approved.id}", f"/rules/{rejected.id}", "/product?id=无"]
        urls.append("/?kind=chains&status=all")  # Its only chain is settled, and so not waiting.
        start_url_count, visited, english_by_url = len(urls), set(), {}
        for index, url in enumerate(urls):
            # One page of each kind: ids and scenes do not distinguish kinds.
            parts = urlsplit(url)
            query = {
                key: key in ("kind", "status") and value for key, value in parse_qsl(parts.query)
            }
            key = re.sub("r[0-9a-f]{12}", "ID", parts.path), str(query)
            if key in visited and index >= start_url_count:
                continue
            visited.add(key)
            page = PageText(client.get(url).text)
            urls += page.links
            if english := page.find_english(data_words):
                english_by_url[url] = english
        sign_in_app = create_app(cache, AccessPolicy())
        sign_in_page = TestClient(sign_in_app, "http://localhost", headers=client.headers).get("/")
        undo_message = client.post("/api/undo", json={"action": "0" * 32}).json()["message"]
    assert english_by_url == {}
    assert {"/report", "/product", "/rules/ID/products/right"} <= {path for path, _ in visited}
    assert ("/", str({"kind": "chains"})) in visited
    for kind in ("spot-check", "label-issue", "suggestion"):
        assert ("/labels", str({"kind": kind})) in visited
    assert ("/labels", str({"kind": "new-scene", "scene": False})) in visited
    assert PageText(scene_progress).find_english(data_words) == set()
    assert PageText(sign_in_page.text + undo_message).find_english() == set()


def test_report_of_a_later_night_has_no_english(first_run, data_words):
    outcome = read_outcome(Workspace(first_run.workspace).open_run("first"))
    measured = outcome.selection.candidates[0]
    rule = Rule("办公", (Pair("word", value="大衣"), Pair("range", "价格", low=10)))
    good, fair, poor = (RuleCounts(2000, hits, 2000) for hits in (1900, 1500, 500))
    decays = [
        detect_decay(current, good, recent, 0.7)
        for current, recent in (
            (RuleCounts(1, 1, 1), good),
            (poor, good),
            (fair, good),
            (good, poor),
        )
    ]
    changes = RuleSetChanges(
        earlier_run="first",
        new=[rule],
        gone=[rule, measured.rule],
        gone_statuses={rule.id: "retired"},
        kept=1,
        decayed=[(rule, decay) for decay in decays],
        links=[SceneLinkChange(shown_scene="办公", gained=1, lost=2)],
    )
    held_back = HeldBackRule(**dict(measured), reason=explain_held_back_rule(measured))
    selection = outcome.selection.model_copy(update={"held_back": [held_back]})
    html = render_report(replace(outcome, changes=changes, selection=selection), "zh")
    assert PageText(html).find_english(data_words) == set()
    assert "它在 2,000 件商品中判对 500 件（25%），低于下限 70%。" in html


def test_report_opens_from_the_app_and_fits_narrow_screens(trained_cli, start_server, page):
    workspace = Workspace(trained_cli.workspace)
    with Store.open(workspace) as store:
        url = start_server(SnapshotCache(workspace, store), AccessPolicy(local_reviewer="小林"))
        page.context.add_cookies([{"name": "rulegen_language", "value": "zh", "url": url}])
        page.goto(f"{url}/overview")
        with page.expect_popup() as popup:
            page.get_by_text("运行报告").click()
        report = popup.value
        report.get_by_text("选择目标准确率").wait_for()
        report.wait_for_load_state()
    for width in (390, 768):
        report.set_viewport_size({"width": width, "height": 800})
        assert report.locator("#rules thead").is_hidden()
        assert report.evaluate("document.documentElement.scrollWidth") == width
