"""Product pictures in Chromium, from a local image server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rulegen.config.loading import load_settings
from rulegen.pipeline import create_run
from rulegen.pipeline.stages import prepare
from rulegen.review.web.access import AccessPolicy
from tests.review.conftest import build_product, publish_fixed_rules

PICTURE = b'<svg xmlns="http://www.w3.org/2000/svg" width="900" height="300"/>'


@pytest.fixture
def image_server():
    """A server whose `referrers` has the Referer header of each requested path."""

    class ImageHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.referrers[self.path] = self.headers["referer"]
            self.send_response(200)
            self.send_header("content-type", "image/svg+xml")
            self.end_headers()
            self.wfile.write(b"broken" if self.path == "/1.svg" else PICTURE)

    with ThreadingHTTPServer(("127.0.0.1", 0), ImageHandler) as server:
        server.referrers = {}
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_browser_loads_pictures_only_when_enabled(shop, start_server, page, image_server, tmp_path):
    other_urls = {2: "media/2.svg", 3: "", 4: "javascript:alert(1).svg"}
    products = list(map(build_product, range(240)))
    for number, product in enumerate(products):
        url = f"http://127.0.0.1:{image_server.server_port}/{number}.svg"
        product["attributes"]["Image"] = other_urls.get(number, url)
    (path := tmp_path / "pictures.jsonl").write_text("\n".join(map(json.dumps, products)))
    prepare.prepare_run(create_run(shop.workspace, str(path), load_settings(), "pictures"))
    publish_fixed_rules(shop.workspace, "pictures")
    page.set_viewport_size({"width": 390, "height": 700})

    disabled_url = start_server(shop.snapshot_cache, AccessPolicy(local_reviewer="ana"))
    assert "img-src" not in page.goto(f"{disabled_url}/products").headers["content-security-policy"]
    assert page.locator(".picture").count() == 0

    access = AccessPolicy(local_reviewer="ana", shows_pictures=True)
    base_url = start_server(shop.snapshot_cache, access)
    assert shop.create_client(access=access).get("/products").text.count("<img loading") > 90
    assert image_server.referrers == {}
    page.goto(f"{base_url}/products")
    page.locator(".picture img").first.evaluate("image => image.decode()")
    assert 0 < len(image_server.referrers) < 90
    assert set(image_server.referrers.values()) == {None}

    page.goto(f"{base_url}/products?text=no")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for number, image_count in enumerate([1, 1, 0, 0, 0]):
        page.goto(f"{base_url}/products?text=no{number}")
        picture = page.locator(f"li:has([href$='=p{number}']) .picture")
        picture.scroll_into_view_if_needed()
        assert picture.locator("img").count() == image_count
        assert [picture.bounding_box()[side] for side in ("width", "height")] == [56, 56]
    for path in ("/product?id=p0", f"/rules/{shop.rule_ids['wool']}"):
        page.goto(base_url + path)
        assert page.locator(".picture img").count() > 0
