"""The rule editor and the import page in Chromium."""

import io

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.review.web.browser_input import press_keys


@pytest.fixture
def fields(base_url, page):
    page.goto(f"{base_url}/write?scene=Office")
    return page.locator("[name=pair]")


def list_written_rules(shop):
    return {
        str(stored.rule): stored.status
        for stored in shop.store.rules.list_current()
        if stored.author
    }


def upload_file(page, content, name="rules.csv"):
    page.set_input_files("#import input", {"name": name, "mimeType": "text/csv", "buffer": content})


def test_staff_wording_is_previewed_and_approved_as_a_set_with_an_exception(shop, page, fields):
    for text, sentence in {
        "Price >= 13,5": "Price is 13.5 or more",
        "Price=12-14": "Price is 12 to under 14",
        'Fabric="Wool"': "If Fabric is Wool,",
        "Fabric=Wool or Linen": "If Fabric is Linen or Wool,",
        "Wool or Linen, but not Slim": "Fabric is Linen or Wool except if Fit is Slim",
    }.items():
        fields.first.fill(text)
        expect(page.locator("#preview .sentence")).to_contain_text(sentence)
    press_keys(page, "Control+Enter")
    expect(page.locator("h1")).to_contain_text("except if Fit is Slim")
    expected = {"Fabric IN (Linen, Wool) AND NOT Fit=Slim => Office": "approved"}
    assert list_written_rules(shop) == expected
    press_keys(page, "e")
    expect(fields.nth(1)).to_have_value("NOT Fit=Slim")


@pytest.mark.parametrize("keys", [["Tab", "Control+Enter"], ["Control+Enter"]])
def test_a_marked_completion_is_what_gets_approved(shop, page, fields, keys):
    fields.first.fill("Fabric=Lin")
    expect(page.locator("#completions [role=option]")).to_have_count(1)
    press_keys(page, "ArrowDown", *keys)
    expect(page.locator("#toast")).to_contain_text("Approved.")
    assert list_written_rules(shop) == {"Fabric=Linen => Office": "approved"}


def test_a_draft_survives_a_visit_to_a_product_until_it_is_saved(base_url, page, fields):
    fields.first.fill("Fabric=Wool or Linen")
    page.locator("#preview[aria-busy=false] .products a").first.click()
    expect(page.locator(".properties")).to_be_visible()
    page.go_back()
    expect(fields.first).to_have_value("Fabric=Wool or Linen")
    page.click("[data-discard-draft]")
    expect(fields.first).to_have_value("")
    fields.first.fill("Fit=Slim")
    page.reload()
    expect(fields.first).to_have_value("Fit=Slim")
    press_keys(page, "Control+s")
    expect(page.locator("#toast")).to_contain_text("Saved.")
    page.go_back()
    expect(fields.first).to_have_value("")


def test_a_refused_save_stores_nothing_and_keeps_the_draft(shop, base_url, page, fields):
    page.goto(f"{base_url}/write?edit={shop.rule_ids['wool']}")
    fields.nth(1).fill("not Slim")
    shop.store.reviews.decide([shop.rule_ids["wool"]], "rejected", "bo")
    press_keys(page, "Control+Enter")
    expect(page.locator("#toast")).to_contain_text("Nothing was changed.")
    expect(fields.nth(1)).to_have_value("not Slim")
    assert list_written_rules(shop) == {}


def test_keys_of_an_input_method_do_not_act_on_the_editor(shop, page, fields):
    fields.first.fill("Fabric=Linen")
    fields.nth(1).focus()
    session = page.context.new_cdp_session(page)
    session.send(
        "Input.imeSetComposition", {"text": "lian", "selectionStart": 4, "selectionEnd": 4}
    )
    for modifiers in (0, 2):  # 2 is Ctrl.
        event = {"key": "Enter", "windowsVirtualKeyCode": 229, "modifiers": modifiers}
        session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", **event})
    expect(fields.nth(1)).to_be_focused()
    expect(page.locator("#completions")).to_be_hidden()
    session.send("Input.insertText", {"text": "标题含 连衣裙"})
    expect(page.locator("#preview .sentence")).to_contain_text("title has 连衣裙")
    assert list_written_rules(shop) == {}


def test_a_rejected_rule_is_not_called_saved_or_imported(shop, base_url, page, fields):
    shop.store.reviews.decide([shop.rule_ids["wool"]], "rejected", "bo")
    fields.first.fill("Fabric=Wool")
    press_keys(page, "Control+s")
    expect(page.locator("#toast")).to_contain_text("keeps the status rejected")
    page.goto(f"{base_url}/import")
    upload_file(page, b"scene,Fabric,Fit\nOffice,Wool,\nCasual,Cotton or Linen,not Slim\n")
    expect(page.locator("[data-import=false]")).to_have_text("Import 1 rule as a candidate")
    page.click("[data-import=true]")
    expect(page.locator("#toast")).to_contain_text("Imported 1 rule. 1 rule stays rejected")
    rule = "Fabric IN (Cotton, Linen) AND NOT Fit=Slim => Casual"
    assert list_written_rules(shop) == {rule: "approved"}
    press_keys(page, "u")
    assert list_written_rules(shop) == {rule: "candidate"}


def test_the_import_page_offers_the_sheets_of_a_workbook(shop, base_url, page):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for name, fabric in {"Old": "Cotton", "New  rules": "Linen"}.items():
        sheet = workbook.create_sheet(name)
        sheet.append(["scene", "Fabric"])
        sheet.append(["Casual", fabric])
    workbook.save(content)
    page.goto(f"{base_url}/import")
    upload_file(page, content.getvalue(), "rules.xlsx")
    expect(page.locator("#imported table")).to_contain_text("Cotton")
    page.select_option("[name=sheet]", index=1)
    expect(page.locator("#imported table")).to_contain_text("Linen")
    page.click("[data-import=false]")
    expect(page.locator("#toast")).to_contain_text("Imported 1 rule.")
    assert list_written_rules(shop) == {"Fabric=Linen => Casual": "candidate"}


def test_upload_errors_stay_on_the_page_in_its_language(base_url, page):
    page.goto(f"{base_url}/import")
    page.click("[data-language]")
    expect(page.locator("h1")).to_have_text("导入人工规则")
    page.wait_for_load_state()  # The heading is displayed before the scripts have loaded.
    for content, message in {
        b"scene,body\nOffice,Fit=Slim\nOffice,Fit=Slim,extra\n": "第 3 行与表头不符",
        b"": "是空文件",
        b"PK\x03\x04 broken": "读成一张表",
        b"a,b\n1,2\n": "第一行",
    }.items():
        upload_file(page, content)
        expect(page.locator("#imported [role=alert]")).to_contain_text(message)
        assert "--" not in page.inner_text("#imported")
    expect(page.locator("#toast")).to_be_hidden()
