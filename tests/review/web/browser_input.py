"""Keyboard input for the browser tests, with latency that does not depend on time."""

from contextlib import contextmanager

FETCH_GATE_SCRIPT = """
const sendRequest = fetch;
window.fetch = async (...parameters) => {
  await window.fetchGate?.promise;
  return sendRequest(...parameters);
};
"""


def wait_until_idle(page):
    page.wait_for_selector("body[aria-busy=false]")


def open_page(page, url):
    page.goto(url)
    wait_until_idle(page)


def list_item_ids(page):
    return page.locator("[data-item]").evaluate_all("items => items.map(item => item.dataset.item)")


def press_keys(page, *keys):
    """Press each of `keys` after the page has handled the previous one."""
    for key in keys:
        wait_until_idle(page)
        page.keyboard.press(key)
    wait_until_idle(page)


@contextmanager
def hold_requests(page):
    """Delay the requests of `page` until the block ends, then wait until it is idle."""
    wait_until_idle(page)
    page.evaluate("void (window.fetchGate = Promise.withResolvers())")
    yield
    page.evaluate("fetchGate.resolve()")
    wait_until_idle(page)


def type_ahead(page, *keys):
    """Press all `keys` before the page gets any response."""
    with hold_requests(page):
        for key in keys:
            page.keyboard.press(key)
