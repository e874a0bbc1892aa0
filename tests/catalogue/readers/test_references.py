"""Each product keeps its image address and its variant SKUs, and neither becomes a pair."""

import json

import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rulegen.catalogue.references import extract_image_url
from rulegen.rules.products import PRODUCT_SCHEMA, to_product_table

URL = "https://shop.example/w_30,h_20/z.jpg"
PRODUCT = {"id": "p", "title": "Tent", "image_url": URL, "variant_skus": ["T-2", "T-1"]}
SOURCES = {
    "native": json.dumps(PRODUCT),
    "nested": json.dumps(
        {"id": "p", "images": [{"src": URL}], "variants": [{"sku": "T-1"}, {"sku": "T-2"}]}
    ),
    "frame": pd.DataFrame([PRODUCT]),
    "wide": f'id,title,Thumbnail,Images,SKUs\np,Tent,a.png,"{URL},https://b.example/b",T-1|T-2\n',
    "long": f'id,property,value\np,sku,T-1\np,sku,T-2\np,image,"{URL}"\n',
    "shopify": "Handle,Title,Variant SKU,Image Src\n"
    f'p,,T-2,https://a.example/a.jpg\np,Tent,T-1,"{URL}"\np,,,https://a.example/b.jpg\n',
    "woocommerce": "ID,Type,SKU,Name,Regular price,Parent,Images\n"
    f'p,variable,T-1,Tent,,,"{URL}, https://a.example/a.jpg"\n'
    "v,variation,T-2,Tent - S,,T-1,https://a.example/b.jpg\n",
}


@pytest.mark.parametrize("kind", SOURCES)
def test_image_and_skus_are_kept(read, kind):
    shop = read(SOURCES[kind])
    product = shop.products["p"]
    assert (product["image_url"], product["variant_skus"]) == (URL, ["T-1", "T-2"])
    assert not shop.values("p")


def test_products_of_a_released_run_get_defaults(read):
    products = read("id,title\np,Tent\n").prepared.products.toArrow().cast(PRODUCT_SCHEMA)
    assert to_product_table(products.drop_columns(["image_url", "variant_skus"])) == products


@seed(0)
@settings(max_examples=100, deadline=None, database=None)
@given(st.text("ab/.:,_", max_size=12), st.sampled_from([",", ", ", "|", ";", " ", "~"]))
def test_first_of_several_urls_is_extracted(path, separator):
    url = f"https://shop.example/{path.replace('//', '')}x.jpg"
    assert extract_image_url(f"{url}{separator}{URL}") == url
    assert extract_image_url(json.dumps([url, URL]).replace("/", "\\/")) == url
