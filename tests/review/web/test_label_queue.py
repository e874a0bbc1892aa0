"""The label queue's grid in Chromium, live precision, and a rule's false positives."""

import json
import time

import pytest
from playwright.sync_api import expect

from rulegen import Project
from rulegen.links.predictions import PredictedLinks
from rulegen.review.label_status import LabelQueueCache
from rulegen.review.preloading import Preloader
from rulegen.review.web.access import AccessPolicy
from rulegen.store.links import PredictedLink, format_link_id
from rulegen.store.questions import QuestionKind
from rulegen.store.reviews import CommentRepository
from rulegen.store.suggestions import Suggestion
from rulegen.workspace import artifacts
from tests.review.web.browser_input import list_item_ids, open_page, press_keys, type_ahead

SUGGESTED_IDS = [f"p{number}" for number in range(209, 200, -1)]
"""In the order of the grid."""
FALSE_POSITIVE_IDS = ["p0", "p120", "p160", "p40", "p80"]
"""The wool products that are labelled Casual."""


def list_displayed_ids(page):
    item_ids = list_item_ids(page)
    return [json.loads(item_id)[0] for item_id in item_ids]


def get_answers(shop):
    questions = shop.store.questions.list_questions(is_answered=True)
    return {question.product_id: question.answer for question in questions}


def store_suggestions(shop, product_ids):
    path = [("has", shop.markup), ("as does", "p1"), ("is in", "Beach")]
    shop.store.suggestions.replace(
        [
            Suggestion(key, f"Coat no{key[1:]}", "beach", "Beach", int(key[1:]) / 300, path)
            for key in product_ids
        ]
    )


def apply_to_new_products(shop, directory, numbers):
    products = [
        {"id": f"n{number}", "title": f"Cape {number}", "attributes": {"Fabric": "Wool"}}
        for number in numbers
    ]
    (path := directory / "new.jsonl").write_text("\n".join(map(json.dumps, products)))
    Project(shop.workspace.location).apply(path)


@pytest.fixture
def suggestion_grid(shop, base_url, page):
    """`page` shows the suggestions, three in a row."""
    store_suggestions(shop, SUGGESTED_IDS)
    page.set_viewport_size({"width": 768, "height": 900})
    press_keys(page, "l")


def test_keys_answer_the_cursor_or_the_selection_and_undo_names_it(shop, suggestion_grid, page):
    toast = page.locator("#toast span")
    expect(page.locator(".evidence").first).to_contain_text(f"has {shop.markup} → as does p1")
    press_keys(page, "ArrowDown", "ArrowRight", "y")
    assert get_answers(shop) == {"p205": "yes"}
    expect(toast).to_contain_text("Answered yes for “连衣裙 no205")

    type_ahead(page, *"xjjxn", "y")
    assert get_answers(shop) == {"p205": "yes", "p204": "no", "p202": "no", "p201": "yes"}
    press_keys(page, "u", "u")
    expect(toast).to_have_text("Undone: Answered no for 2 questions.")
    expect(page.locator("[data-item]:has(:checked) h2")).to_have_text(["Coat no204", "Coat no202"])
    assert get_answers(shop) == {"p205": "yes"}

    press_keys(page, "X", "n")
    expect(page.locator("h1")).to_have_text("0 questions")
    press_keys(page, "u")
    expect(page.locator("h1")).to_have_text("8 questions")
    assert [item.product_id for item in shop.store.suggestions.list_by_verdict("confirmed")] == [
        "p205"
    ]


def test_comments_are_kept_and_replaced_suggestions_are_refused(shop, suggestion_grid, page):
    press_keys(page, "c", *"why", "Enter", "j", "c", *"so", "Escape", "Enter")
    assert page.url.endswith("/product?id=p208")
    page.go_back()
    expect(page.locator("#comment")).to_have_value("so")
    expect(page.locator("blockquote")).to_have_text("ana why")
    press_keys(page, "n")

    store_suggestions(shop, ["p210"])
    type_ahead(page, "y", "y")
    expect(page.locator("#toast")).to_contain_text("Newer suggestions have replaced these.")
    assert get_answers(shop) == {"p208": "no"}
    page.get_by_label("Answer").select_option("no")
    expect(page.locator("blockquote")).to_have_text("ana so")


def test_spot_checks_are_blind_and_shared_with_a_second_reviewer(
    use_postgres, shop, base_url, page, start_server, tmp_path
):
    shop.approve_rules("wool")
    apply_to_new_products(shop, tmp_path, range(50))
    press_keys(page, "o")
    expect(page.locator("#live-precision .metric-value")).to_have_text("not measured")
    expect(page.locator("#waiting-questions .metric-value")).to_have_text("20")
    press_keys(page, "l")
    batch = list_displayed_ids(page)
    drawn = shop.store.questions.list_questions(QuestionKind.SPOT_CHECK)
    assert batch == [question.product_id for question in drawn]
    assert page.locator("[data-item] :is(a, .evidence)").count() == 0
    assert "%" not in page.locator("main").inner_text()

    other_page = page.context.new_page()
    other_url = start_server(shop.snapshot_cache, AccessPolicy(local_reviewer="bo"))
    open_page(other_page, f"{other_url}/labels")
    assert list_displayed_ids(other_page) == batch
    press_keys(other_page, "n", "c", *"odd", "Enter")
    type_ahead(page, "y", "y")
    expect(page.locator("#toast")).to_contain_text("bo has answered no for “Cape")
    expect(page.locator("[aria-current] [data-answered]")).to_have_text("bo: No")
    assert page.locator("blockquote").count() == 0
    assert get_answers(shop) == {batch[0]: "no"}
    press_keys(page, "y")
    press_keys(other_page, "u", "u")
    expect(other_page.locator("#toast")).to_contain_text("there is a later answer")

    # The second question is skipped. The batch is not refilled, and the next one starts with it.
    press_keys(page, "X", "x", "y")
    assert list_displayed_ids(page) == [batch[1]]
    assert shop.store.live_precision.load().overall.skipped_count == 1
    press_keys(page, "b")
    assert list_displayed_ids(page)[0] == batch[1]
    assert set(list_displayed_ids(page)) & set(batch) == {batch[1]}
    press_keys(page, "X", "n")
    expect(page.locator(".empty")).to_contain_text("No question of this batch is open.")

    overall = Project(shop.workspace.location).monitor()
    expected_text = f"{overall.precision:.0%} {overall.precision_low:.0%} – "
    press_keys(page, "o")
    expect(page.locator("#live-precision")).to_contain_text("19 yes of 39, among 50")
    expect(page.locator("#waiting-questions .metric-value")).to_have_text("0")
    expect(page.locator(".live-precision tbody tr")).to_contain_text([expected_text] * 2)
    page.locator(".live-precision a.rule").click()
    expect(page.locator("p#live-precision")).to_contain_text(expected_text)
    apply_to_new_products(shop, tmp_path, range(50, 55))
    press_keys(page, "o")
    expect(page.locator("#live-precision")).to_contain_text("unsampled links (5)")
    expect(page.locator("#waiting-questions .metric-value")).to_have_text("5")


def test_false_positives_are_answered_from_their_rule(shop, base_url, page):
    open_page(page, f"{base_url}/rules/{shop.rule_ids['wool']}")
    product = page.locator(".wrong li", has_text="no40")
    for label in ("No", "Yes"):
        product.get_by_role("button", name=label).click()
        expect(product.locator("[data-answered]")).to_have_text(f"ana: {label}")
    press_keys(page, "g")
    assert sorted(list_displayed_ids(page)) == [key for key in FALSE_POSITIVE_IDS if key != "p40"]
    press_keys(page, "X", "n")
    assert get_answers(shop) == dict.fromkeys(FALSE_POSITIVE_IDS, "no") | {"p40": "yes"}
    press_keys(page, "u", "u")
    expect(product.locator("[data-answered]")).to_have_text("ana: No")
    assert shop.store.links.list_exempt() == {("p40", "office")}
    assert shop.get_rule("wool").status == "candidate"


def test_label_issues_have_reasons_and_fit_narrow_screens(shop, base_url, page):
    open_page(page, f"{base_url}/labels?kind=label-issue&scene=office")
    expect(page.locator("[data-item]", has_text="no40")).to_contain_text(
        "probably missing. 45 of 49 other products with Fabric=Wool have this scene."
    )
    for path in ("/labels?kind=label-issue", "/scenes/new", "/overview"):
        open_page(page, base_url + path)
        for width in (390, 768):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width, path


def test_invalid_requests_change_nothing(shop):
    client = shop.create_client()
    question = {"product": "p0", "scene": "office", "revision": 0}
    for change, status_code in (
        ({"product": "nothing"}, 400),
        ({"scene": "nowhere"}, 400),
        ({"product": "p\0"}, 422),
        ({"product": "p4", "revision": 3}, 409),
    ):
        body = {"label": "yes", "questions": [question, question | change]}
        assert client.post("/api/answers", json=body).status_code == status_code, change
    assert get_answers(shop) == {}
    assert client.get("/labels?kind=suggestion&scene=nowhere").status_code == 404
    truncated_header = {"x-pinned-items": "%5B%22p0%22%2C%20%22off"}
    assert client.get("/labels?kind=suggestion", headers=truncated_header).status_code == 200


def test_links_are_read_again_only_if_the_population_changes(shop, tmp_path, monkeypatch):
    shop.approve_rules("wool")
    apply_to_new_products(shop, tmp_path, range(30))
    client, wool_id = shop.create_client(), shop.rule_ids["wool"]

    def count_links():
        client.get("/overview").raise_for_status()
        return shop.store.live_precision.load().overall.link_count

    def answer_question(product_id):
        questions = [{"product": product_id, "scene": "office", "revision": 0}]
        client.post("/api/answers", json={"label": "no", "questions": questions}).raise_for_status()

    assert count_links() == 30
    with monkeypatch.context() as patch:
        patch.delattr(PredictedLinks, "load")
        shop.store.reviews.decide([shop.rule_ids["linen"]], "rejected", "ana")
        client.get("/labels?kind=spot-check").raise_for_status()
        first, second, *_ = shop.store.questions.list_questions(QuestionKind.SPOT_CHECK)
        answer_question(first.product_id)
    assert shop.store.live_precision.load_estimate(wool_id).checked_count == 1

    shop.store.links.update_rules([PredictedLink("n0", "office", shop.rule_ids["slim wool"])])
    answer_question(second.product_id)
    assert shop.store.live_precision.load_estimate(wool_id).link_count == 29
    for status in ("candidate", "rejected"):
        shop.store.reviews.decide([wool_id], status, "ana")
    assert shop.get_rule("wool").status == "rejected"
    assert count_links() == 1
    assert shop.store.live_precision.load_estimate(wool_id) is None


def test_comments_on_questions_follow_a_renamed_scene(shop):
    comments = CommentRepository(shop.store.database)
    comments.add([format_link_id(("p201", "beach")), "[1]"], "Too warm", "ana")
    Project(shop.workspace.location).rename_scene("Beach", "Seaside")
    item_ids = [format_link_id(("p201", scene)) for scene in ("beach", "seaside")]
    assert list(comments.group_by_item(item_ids)) == item_ids[1:]


def test_preloader_fills_the_caches_of_the_first_requests(shop):
    preloader = Preloader(shop.snapshot_cache, LabelQueueCache(shop.snapshot_cache))
    while not preloader.preload_changes():
        time.sleep(0.1)
    cache_directory = shop.workspace.open_run("night1").get_path(artifacts.LABEL_QUEUE_CACHE)
    cached_paths = set(cache_directory.iterdir())
    client = shop.create_client()
    assert "data-item" in client.get("/labels?kind=label-issue").text
    client.post("/api/scenes", json={"name": "Gift"}).raise_for_status()
    assert set(cache_directory.iterdir()) == cached_paths
