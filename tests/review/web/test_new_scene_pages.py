"""A new scene in Chromium, from its name to the links of its approved rule."""

import json
import re

import pytest
from playwright.sync_api import expect

from rulegen import Project
from tests.review.conftest import build_product
from tests.review.web.browser_input import list_item_ids, press_keys, wait_until_idle

SCENE, SCENE_KEY = "Gift for <dad>", "gift for <dad>"
GIFT_IDS = {f"p{number}" for number in range(2, 240, 4)}
"""The linen products."""


def answer_batch(page):
    """Select the gifts by keyboard and answer yes, then answer no for the rest of the batch."""
    wait_until_idle(page)
    item_ids = list_item_ids(page)
    gift_flags = [json.loads(item_id)[0] in GIFT_IDS for item_id in item_ids]
    for is_gift in gift_flags:
        page.keyboard.type("xj" if is_gift else "j")
    if any(gift_flags):
        press_keys(page, "y")
    if not all(gift_flags):
        press_keys(page, "X", "n")
    page.wait_for_selector("#scene-progress[aria-busy=false]")


def test_a_scene_goes_from_its_name_to_links(shop, base_url, page, tmp_path):
    progress = page.locator("#scene-progress")
    page.get_by_role("link", name="Label queue").click()
    page.get_by_role("link", name="New scenes").click()
    press_keys(page, "s", *"office", "Enter")
    expect(page.locator("#toast")).to_contain_text("The catalogue already has the scene Office.")
    page.get_by_label("Scene name").fill(SCENE)
    page.get_by_label("Keywords").fill("golf")
    for text, product_id in [("no10", "p10"), ("no10", "p102"), ("no10", "p106"), ("p6", "p6")]:
        page.get_by_label("Search for examples").fill(text)
        page.locator(f"#example-results [value={product_id}]").check()
    page.locator("#picked-examples [value=p106]").click()
    page.reload()
    expect(page.locator("#picked-examples bdi")).to_have_text(
        ["Coat no10", "Coat no102", "Coat no6"]
    )
    page.get_by_role("button", name="Continue").click()
    expect(progress).to_contain_text("Answers so far: 3 yes, 0 no.")
    expect(progress).to_contain_text("No product has these keywords: golf")
    assert page.locator("[data-item] :is(a, .evidence)").count() == 0

    answer_batch(page)
    expect(progress.locator(".metric-value")).to_have_text("not measured")
    for _ in range(3):
        answer_batch(page)
    expect(progress).to_contain_text("More answers have stopped changing the scene.")
    expect(progress.locator("li")).to_have_text([re.compile(r"Fabric is Linen\s+60 products")])

    press_keys(page, "s")
    expect(page.locator("#toast span")).to_have_text(f"Sent 1 rule of {SCENE} to review.")
    press_keys(page, "Enter")
    expect(page.locator("h1")).to_have_text(f"If Fabric is Linen, the product belongs to {SCENE}")
    press_keys(page, "a")
    products = [build_product(number) | {"scenes": []} for number in range(300, 308)]
    (path := tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, products)))
    links = Project(shop.workspace.location).apply(path)
    assert set(zip(links["product_id"], links["scene"], strict=True)) == {
        ("p302", SCENE),
        ("p306", SCENE),
    }


@pytest.mark.parametrize("store_fixtures", [[], ["use_postgres"]], ids=["sqlite", "postgres"])
def test_a_written_rule_is_not_measured_until_random_answers_exist(request, store_fixtures):
    *_, shop = map(request.getfixturevalue, [*store_fixtures, "shop"])
    client = shop.create_client()

    def get_progress():
        return client.post("/api/scenes/progress", json={"scene": SCENE_KEY}).text

    for invalid in ({"name": " "}, {"rule": "Colour=Red"}, {"examples": ["nothing"]}):
        response = client.post(
            "/api/scenes", json={"name": SCENE} | invalid, headers={"accept-language": "zh"}
        )
        assert response.status_code == 400
        assert re.search("[一-鿿]", response.json()["message"])
    assert shop.store.new_scenes.get_names() == {}

    client.post("/api/scenes", json={"name": SCENE, "rule": "Fabric=Linen", "keywords": "a1，b2"})
    (stored,) = [item for item in shop.store.rules.list_current() if item.rule.scene == SCENE_KEY]
    assert "not measured" in client.get(f"/rules/{stored.id}").text
    assert "not measured" in get_progress()
    unseen = {"scene": SCENE_KEY, "rules": [shop.rule_ids["wool"]]}
    assert client.post("/api/scenes/propose", json=unseen).status_code == 409

    path, body = client.post("/api/scenes/close", json={"scene": SCENE_KEY}).json()["undo"]
    assert "is not a new scene" in get_progress()
    client.post(path, json=body)
    assert "Keywords: a1, b2" in get_progress()

    shop.store.reviews.decide([stored.id], "approved", "ana")
    assert client.post("/api/scenes/close", json={"scene": SCENE_KEY}).status_code == 400
    client.get("/labels", params={"kind": "new-scene", "scene": SCENE_KEY})
    questions = [
        {"product": question.product_id, "scene": SCENE_KEY, "revision": 0}
        for question in shop.store.questions.list_questions(is_random=True)
    ]
    client.post("/api/answers", json={"label": "yes", "questions": questions})
    assert "not measured" not in get_progress()
    assert "Random answers: 10." in get_progress()
