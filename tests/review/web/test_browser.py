"""End-to-end tests of the app in Chromium, by keyboard."""

from playwright.sync_api import expect

from rulegen.review.web.access import AccessPolicy
from rulegen.store.accounts import AccountRepository
from rulegen.store.chains import Chain, MinedChain
from tests.review.web.browser_input import press_keys


def test_review_edit_approve_and_undo(shop, base_url, page):
    press_keys(page, "Enter")
    expect(page.locator("h1")).to_have_text("If Fabric is Wool, the product belongs to Office")
    press_keys(page, "4", "c")
    page.keyboard.type("are coats <i>always</i> office wear?")
    press_keys(page, "Enter")
    expect(page.locator("blockquote")).to_have_text("are coats <i>always</i> office wear?")
    assert (shop.get_rule("wool").score, shop.get_rule("wool").status) == (4, "candidate")

    press_keys(page, "a")
    assert shop.get_rule("wool").status == "approved"
    press_keys(page, "u")
    assert shop.get_rule("wool").status == "candidate"

    press_keys(page, "e")
    page.keyboard.type("loo")
    expect(page.locator("[role=option] bdi")).to_have_text(["Fit=Loose"])
    press_keys(page, "ArrowDown", "Enter")
    expect(page.locator("#preview")).to_contain_text("Right on 25 of 25 labelled products")
    press_keys(page, "Control+Enter")
    expect(page.locator("h1")).to_contain_text("If Fabric is Wool and Fit is Loose")
    (edited,) = shop.store.rules.list_current(["approved"])
    assert (str(edited.rule), edited.author) == ("Fabric=Wool AND Fit=Loose => Office", "ana")
    assert shop.get_rule("wool").status == "rejected"

    press_keys(page, "u")
    assert {stored.status for stored in shop.store.rules.list_current()} == {"candidate"}
    press_keys(page, "u", "u")
    assert shop.get_rule("wool").score is None


def test_decision_opens_next_rule_and_bulk_undo_is_atomic(shop, base_url, page):
    press_keys(page, "Enter", "5", "a")
    expect(page.locator(".page-nav")).to_contain_text("2 of 4")
    press_keys(page, "j")
    expect(page.locator("h1")).to_contain_text("Fit is Slim")
    press_keys(page, "Escape", "x", "j", "x", "2", "r")
    expect(page.locator("#toast")).to_contain_text("Rejected 2 rules.")
    assert [shop.get_rule(name).status for name in ("slim wool", "marked")] == ["rejected"] * 2
    assert shop.get_rule("marked").score == shop.get_rule("slim wool").score == 2
    press_keys(page, "u", "u", "/")
    page.keyboard.type("linen")
    expect(page.locator("h1")).to_have_text("1 rule")
    press_keys(page, "Escape", "X", "a")
    statuses = [shop.get_rule(name).status for name in shop.rule_ids]
    assert statuses == ["approved", "candidate", "approved", "candidate"]


def test_concurrent_decision_is_displayed_and_not_overwritten(shop, base_url, page):
    press_keys(page, "Enter")
    shop.store.reviews.decide([shop.rule_ids["wool"]], "rejected", "bo")
    press_keys(page, "a")
    expect(page.locator("#toast")).to_contain_text("bo has just set")
    expect(page.locator(".page-nav .status")).to_have_text("rejected")
    assert shop.get_rule("wool").status == "rejected"


def test_catalogue_markup_is_escaped(shop, base_url, page):
    def assert_displayed_as_text(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main img, main script, .scene b").count() == 0

    assert_displayed_as_text(shop.markup, "<b>Party</b>")
    press_keys(page, "j", "j", "j", "Enter")
    assert_displayed_as_text(shop.markup, "<b>Party</b>", "<script>alert(1)</script>")
    press_keys(page, "e")
    assert_displayed_as_text("<script>alert(1)</script>")
    page.keyboard.press("Shift+Tab")
    expect(page.locator("[role=option] bdi").first).to_have_text(f"Brand={shop.markup}")
    assert_displayed_as_text()
    press_keys(page, "Escape", "o")
    assert_displayed_as_text("<b>Party</b>")
    press_keys(page, "p")
    page.keyboard.type("p13\n")
    assert_displayed_as_text(shop.markup, "<b>Party</b>", "<script>alert(1)</script>")


def test_sign_in_then_import_and_exempt_in_chinese(shop, start_server, page, tmp_path):
    AccountRepository(shop.store.database).set_password("小林", "a long password")
    base_url = start_server(shop.snapshot_cache, AccessPolicy())
    page.goto(f"{base_url}/import")
    page.click("[data-language]")
    expect(page.locator("h1")).to_have_text("登录")
    page.fill("[name=name]", "小林")
    page.fill("[name=password]", "a long password")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("导入人工规则")
    press_keys(page)
    table = tmp_path / "rules.csv"
    table.write_text("场景,条件\nCasual,标题含 连衣裙\nCasual,颜色=红\n", encoding="utf-8-sig")
    page.set_input_files("[type=file]", table)
    expect(page.locator("#imported")).to_contain_text("没有商品具有属性“颜色”")
    page.click("text=导入并通过")
    expect(page.locator("#toast")).to_contain_text("已导入 1 条规则")
    assert [stored.author for stored in shop.store.rules.list_current(["approved"])] == ["小林"]

    page.goto(f"{base_url}/product?id=p203")
    press_keys(page)
    page.click("[data-scene=casual] >> text=豁免")
    press_keys(page)
    assert shop.store.links.list_exempt() == {("p203", "casual")}
    press_keys(page, "u")
    assert shop.store.links.list_exempt() == set()


def test_chain_queue_uses_the_same_shortcuts(shop, base_url, page):
    chains = [
        MinedChain(Chain("g", "r", (name,)), number, 4, 3, "x")
        for name, number in ((shop.markup, 9), ("b", 5))
    ]
    shop.store.chains.publish("g", "r", chains)
    page.reload()
    page.get_by_role("link", name="Chains").click()
    expect(page.locator("h1")).to_have_text("2 chains")
    press_keys(page, "2", "j", "5", "u")
    assert shop.store.chains.get_mean_scores() == {chains[0].chain.id: 2}
    expect(page.locator(".mean-score")).to_have_text(["2.0", ""])
