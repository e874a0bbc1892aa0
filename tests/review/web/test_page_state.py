"""In Chromium, an action applies only to what the reviewer saw, and the page says what it did."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from rulegen.review.web import rendering
from rulegen.review.web.access import AccessPolicy
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.store import PredictedLink
from rulegen.store.accounts import AccountRepository
from rulegen.store.chains import Chain, MinedChain
from rulegen.store.reviews import CommentRepository
from tests.review.web.browser_input import (
    hold_requests,
    open_page,
    press_keys,
    type_ahead,
    wait_until_idle,
)

# The queue starts as wool, linen, slim wool, marked.
WOOL_TEXT = "“Fabric=Wool => Office”"


def get_decided_statuses(shop):
    statuses = {name: shop.get_rule(name).status for name in shop.rule_ids}
    return {name: status for name, status in statuses.items() if status != "candidate"}


def list_comments(shop, name):
    rows = CommentRepository(shop.store.database).list_comments(shop.rule_ids.get(name, name))
    return [row.comment for row in rows]


def reject_as_colleague(shop, name):
    shop.store.reviews.decide([shop.rule_ids[name]], "rejected", "bo")


def open_chains(shop, page, base_url, chain_count):
    """Publish and display `chain_count` chains, and return their ids in queue order."""
    chains = [
        MinedChain(Chain("g", "r", (f"step {index}",)), 100 - index, 4, 3, "x")
        for index in range(chain_count)
    ]
    shop.store.chains.publish("g", "r", chains)
    open_page(page, f"{base_url}/?kind=chains")
    return [mined.chain.id for mined in chains]


def test_two_reviewers_cannot_overwrite_each_other(
    use_postgres, shop, base_url, page, start_server
):
    press_keys(page, "Enter")
    other_page = page.context.new_page()
    open_page(other_page, start_server(shop.snapshot_cache, AccessPolicy(local_reviewer="bo")))
    press_keys(other_page, "r")
    press_keys(page, "4", "a")
    expect(page.locator("#toast")).to_contain_text(f"bo has just set {WOOL_TEXT} to rejected.")
    assert get_decided_statuses(shop) == {"wool": "rejected"}
    # Ana has now been told, so she may overrule him, and he cannot undo past her decision.
    press_keys(page, "a")
    press_keys(other_page, "u")
    expect(other_page.locator("#toast")).to_contain_text("cannot be undone")
    assert get_decided_statuses(shop) == {"wool": "approved"}


@pytest.mark.parametrize("send_keys", [press_keys, type_ahead])
def test_score_comment_and_decision_apply_to_one_rule(shop, base_url, page, send_keys):
    send_keys(page, "5", "c", *"a rare rulw", "Backspace", "e", "Enter", "a")
    assert get_decided_statuses(shop) == {"wool": "approved"}
    assert (shop.get_rule("wool").score, list_comments(shop, "wool")) == (5, ["a rare rule"])


def test_selection_survives_a_comment(shop, base_url, page):
    press_keys(page, *"xjxjxc", *"no", "Enter", "r")
    selected_names = ["wool", "linen", "slim wool"]
    assert get_decided_statuses(shop) == dict.fromkeys(selected_names, "rejected")
    assert [list_comments(shop, name) for name in selected_names] == [["no"]] * 3


def test_double_click_approves_one_rule(shop, base_url, page):
    approve_button = page.locator("[data-decide=approve]")
    with hold_requests(page):
        approve_button.dblclick()
    assert get_decided_statuses(shop) == {"wool": "approved"}
    # The second click comes after the next rule has opened.
    press_keys(page, "Enter")
    approve_button.hover()
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        wait_until_idle(page)
    assert get_decided_statuses(shop) == {"wool": "approved", "linen": "approved"}


def test_keys_pressed_during_a_save_never_decide_an_unseen_rule(shop, base_url, page):
    press_keys(page, "Enter")
    type_ahead(page, "2", "c", *"rare", "Enter")
    assert (shop.get_rule("wool").score, list_comments(shop, "wool")) == (2, ["rare"])
    assert get_decided_statuses(shop) == {}
    type_ahead(page, "a", "a", "u")
    expect(page.locator("#toast")).to_contain_text("A key was not applied")
    assert get_decided_statuses(shop) == {"wool": "approved"}


def test_publish_during_review_refuses_a_decision_on_old_metrics(
    use_postgres, shop, base_url, page
):
    press_keys(page, "Enter")
    shop.publish_second_run()
    press_keys(page, "c", "x", "Enter", "a")
    expect(page.locator("#toast")).to_contain_text(
        "its confidence is 75% and it matches 70 products, where you saw 90% and 60."
    )
    expect(page.locator(".metric-value").first).to_contain_text("75%")
    assert get_decided_statuses(shop) == {}
    press_keys(page, "a")
    assert shop.get_rule("wool").baseline.run_id == "night2"


def test_undo_names_a_comment_and_an_import(shop, base_url, page, tmp_path):
    toast = page.locator("#toast")
    press_keys(page, "a", "c", "x", "Enter", "u")
    expect(toast).to_contain_text("Undone: Commented on “Fabric=Linen AND Fit=Loose => Beach”.")
    assert list_comments(shop, "linen") == []

    table = tmp_path / "rules.csv"
    table.write_text("scene,body\nCasual,Fabric=Cotton\n")
    for approve, expected_message in (
        ("false", "This cannot be undone: Imported 1 rule."),
        ("true", "Undone: Imported 1 rule."),
    ):
        press_keys(page, "i")
        page.set_input_files("[type=file]", table)
        page.click(f"[data-import={approve}]")
        press_keys(page, "u")
        expect(toast).to_contain_text(expected_message)
        approved_ids = [stored.id for stored in shop.store.rules.list_current(["approved"])]
        assert approved_ids == [shop.rule_ids["wool"]]
    press_keys(page, "u")
    expect(toast).to_contain_text(f"Undone: Approved {WOOL_TEXT}.")


def test_tab_acts_only_as_the_user_that_it_displays(shop, start_server, page):
    accounts = AccountRepository(shop.store.database)
    base_url = start_server(shop.snapshot_cache, AccessPolicy())

    def sign_in(tab, name):
        accounts.set_password(name, "a long password")
        tab.goto(f"{base_url}/sign-in")
        tab.fill("[name=name]", name)
        tab.fill("[name=password]", "a long password")
        tab.keyboard.press("Enter")
        expect(tab.locator(".reviewer-name")).to_have_text(name)

    sign_in(page, "ana")
    press_keys(page, "a")
    sign_in(page.context.new_page(), "小林")
    press_keys(page, "a")
    expect(page.locator("#toast")).to_contain_text("signed in as 小林, not as ana")
    expect(page.locator(".reviewer-name")).to_have_text("小林")
    press_keys(page, "u")
    expect(page.locator("#toast")).to_contain_text("Nothing to undo.")
    assert get_decided_statuses(shop) == {"wool": "approved"}

    page.context.clear_cookies()
    press_keys(page, "/", "w")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_chain_undo_returns_to_its_chain_and_a_comment_is_kept(shop, base_url, page):
    chain_ids = open_chains(shop, page, base_url, 5)
    type_ahead(page, *"4j4j4ju2")
    assert shop.store.chains.get_mean_scores() == dict(zip(chain_ids, [4, 4, 2], strict=False))
    press_keys(page, "j", "c", *"why", "Enter")
    page.reload()
    expect(page.locator(f"[data-item={chain_ids[3]}] blockquote")).to_have_text("ana why")


def test_next_page_of_chains_skips_none(shop, base_url, page, monkeypatch):
    monkeypatch.setattr(rendering, "PAGE_SIZE", 2)
    chain_ids = open_chains(shop, page, base_url, 7)
    list_displayed_ids = (
        "[...document.querySelectorAll('[data-item]')].map(row => row.dataset.item)"
    )
    press_keys(page, "X", "4")
    assert page.evaluate(list_displayed_ids) == chain_ids[:4]
    page.get_by_role("link", name="Next").click()
    wait_until_idle(page)
    assert page.evaluate(list_displayed_ids) == chain_ids[4:6]


def test_comment_draft_stays_with_its_rule(shop, base_url, page):
    comment_field = page.locator("#comment")
    page.context.add_cookies([{"name": "rulegen_language", "value": "zh", "url": base_url}])
    press_keys(page, "c", *"mine", "Escape")
    reject_as_colleague(shop, "wool")
    press_keys(page, "a")
    expect(page.locator("#toast span")).to_have_text(
        f"bo 刚刚将{WOOL_TEXT}设为已驳回。未做任何更改。"
    )
    expect(comment_field).to_have_value("mine")
    press_keys(page, "j")
    expect(comment_field).to_have_value("")
    press_keys(page, "k", "Enter")
    page.locator(".products a").first.click()
    expect(page.locator(".properties")).to_be_visible()
    page.go_back()
    expect(comment_field).to_have_value("mine")


def test_bulk_decision_on_decayed_rules_asks_first(shop, base_url, page):
    shop.approve_rules("slim wool")
    shop.publish_second_run()
    open_page(page, base_url)
    expect(page.locator("tbody .status").first).to_have_text("decayed")
    dialog = page.locator("#confirmation")
    type_ahead(page, "X", "a", "y")
    expect(dialog).to_contain_text("1 of these rules has decayed. Keep it, and clear its flag?")
    press_keys(page, "Escape", "r")
    expect(dialog).to_contain_text("1 of these rules is approved and gives links. Retire it?")
    assert shop.get_rule("slim wool").decay
    press_keys(page, "y")
    expect(page.locator("#toast")).to_contain_text(
        "Retired “Fabric=Wool AND Fit=Slim => Office”. Rejected 3 rules."
    )


def test_next_visits_each_rule_once_while_approvals_reorder_the_queue(shop, base_url, page):
    press_keys(page, "Enter")
    visited_ids = []
    for key in "ajjj":
        visited_ids.append(page.locator(".page-nav code").inner_text())
        press_keys(page, key)
    assert visited_ids == [shop.rule_ids[name] for name in ("wool", "linen", "slim wool", "marked")]
    expect(page.locator("h1")).to_have_text("3 rules")


def test_escape_and_back_keep_page_filter_and_selection(shop, base_url, page, monkeypatch):
    monkeypatch.setattr(rendering, "PAGE_SIZE", 2)
    queue_url = f"{base_url}/?status=all&page=2"
    open_page(page, queue_url)
    press_keys(page, "x", "j")
    for return_to_queue in (lambda: press_keys(page, "Escape"), page.go_back):
        press_keys(page, "Enter")
        return_to_queue()
        expect(page.locator("tr[aria-current]")).to_contain_text("Brand")
        expect(page.locator("tbody tr:has(:checked)")).to_contain_text("Slim")
        assert page.url == queue_url


def test_stopping_a_rule_offers_the_links_to_take_back(shop, base_url, page):
    wool_id = shop.rule_ids["wool"]
    shop.store.links.record([PredictedLink("p204", "office", wool_id)])
    press_keys(page, "r")
    for container in ("#toast", "main"):
        with page.expect_download() as download:
            page.click(f"{container} [data-removals]")
        lines = Path(download.value.path()).read_text().splitlines()
        assert lines == ["product_id,scene,rule_id", f"p204,Office,{wool_id}"]
        open_page(page, f"{base_url}/rules/{wool_id}")
    expect(page.locator(".card.wrong")).to_contain_text("only lack their link")


def test_scene_metrics_follow_the_selection(shop, base_url, page):
    page.get_by_role("link", name="Office").first.click()
    preview = page.locator("[data-metrics=approved] .metric-value")
    # Nine tenths of the hits are expected to hold: 20 of 25 matches, then 45 of 50.
    press_keys(page, "j", "x")
    expect(preview).to_have_text(["72%", "40%"])
    press_keys(page, "k", "x")
    expect(preview).to_have_text(["81%", "90%"])
    press_keys(page, "a")
    expect(page.locator("[data-metrics=current] .metric-value")).to_have_text(["81%", "90%"])
    press_keys(page, "x")
    expect(page.locator("[data-metrics=retired] .metric-value")).to_have_text(["72%", "40%"])


def test_mapping_is_one_decision(shop, base_url, page):
    mapping_rules = [
        Rule(scene, (Pair("value", "fabric", fabric),))
        for fabric, scene in (("cotton", "casual"), ("linen", "beach"))
    ]
    shop.publish_second_run(mapping_rules=mapping_rules)
    open_page(page, f"{base_url}/?text=cotton")
    expect(page.locator("tbody tr")).to_contain_text(["2 rules, as one decision"])
    press_keys(page, "Enter")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(1)
    press_keys(page, "4", "a")
    approved = shop.store.rules.list_current(["approved"])
    assert {stored.rule: stored.score for stored in approved} == dict.fromkeys(mapping_rules, 4)
    press_keys(page, "u")
    assert shop.store.rules.list_current(["approved"]) == []
    expect(page.locator("tr[aria-current]")).to_contain_text("Mapping of Fabric")


def test_keys_of_an_input_method_are_not_shortcuts(use_postgres, shop, base_url, page):
    session = page.context.new_cdp_session(page)

    def press_composition_key(key):
        event = {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229}
        session.send("Input.dispatchKeyEvent", event)

    wait_until_idle(page)
    press_composition_key("a")
    # The composition starts during a save, and outlasts the refresh.
    with hold_requests(page):
        page.keyboard.type("3c")
        session.send(
            "Input.imeSetComposition", {"text": "ra", "selectionStart": 2, "selectionEnd": 2}
        )
    for key in ("r", "a", "1", "Escape", "Enter"):
        press_composition_key(key)
    session.send("Input.insertText", {"text": "然"})
    press_composition_key("Enter")
    expect(page.locator("#comment")).to_have_value("然")
    press_keys(page, "Enter")
    assert (shop.get_rule("wool").score, list_comments(shop, "wool")) == (3, ["然"])
    assert get_decided_statuses(shop) == {}


def test_queue_and_chains_fit_narrow_screens(shop, base_url, page):
    open_chains(shop, page, base_url, 2)
    list_overflowing_cells = """[...document.querySelectorAll('td, select, button, input')]
        .filter(cell => cell.getBoundingClientRect().right > innerWidth)
        .map(cell => cell.outerHTML)"""
    for path in ("/?kind=chains", "/", "/?scene=office"):
        open_page(page, base_url + path)
        for width in (390, 768):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(list_overflowing_cells) == [], (path, width)
            assert page.locator(".subject").first.bounding_box()["width"] > 0.7 * width
