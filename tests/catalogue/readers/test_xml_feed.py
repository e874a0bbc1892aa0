"""Google Merchant feeds in RSS and Atom."""

import pytest

from rulegen.errors import CatalogueError

NAMESPACE = 'xmlns:g="http://base.google.com/ns/1.0"'
ITEM = """<g:id>{0}</g:id><title><![CDATA[Rain & wind jacket]]></title><!-- variant -->
<g:item_group_id>J</g:item_group_id><g:size>{0}</g:size>
<g:image_link>https://a.example/j.jpg</g:image_link>
<g:product_type>Café</g:product_type><g:product_type>Wet, cold</g:product_type>
<g:shipping><g:country>DE</g:country></g:shipping>
<g:product_detail><g:attribute_name>Mix</g:attribute_name>
<g:attribute_value>2:1</g:attribute_value></g:product_detail>"""
RSS = f"<rss {NAMESPACE}><channel><title>Shop</title>{{}}</channel></rss>"
RSS_FEED = RSS.format("".join(f"<item>{ITEM.format(size)}</item>" for size in "SL"))
ENTRIES = "".join(f"<entry><id>tag:1</id>{ITEM.format(size)}</entry>" for size in "SL")
FEEDS = {
    "RSS": RSS_FEED,
    "Atom": f'<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACE}>{ENTRIES}</feed>',
    "Latin-1": f'\n<?xml version="1.0" encoding="ISO-8859-1"?>{RSS_FEED}'.encode("latin-1"),
    "UTF-16": f'<?xml version="1.0" encoding="UTF-16"?>{RSS_FEED}'.encode("utf-16"),
}
ENTITY_ITEM = RSS.format("<item><g:id>1</g:id><title>&e9;</title></item>")
NESTED_ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
INVALID_FEEDS = {
    "expansion": (f'<!DOCTYPE rss [<!ENTITY e0 "x">{NESTED_ENTITIES}]>{ENTITY_ITEM}', "DOCTYPE"),
    "truncated": (RSS_FEED[:-30], "not valid XML.*line"),
    "undeclared entity": (ENTITY_ITEM, "not valid XML.*e9"),
    "no id": (RSS.format("\n<item><title>Cap</title></item>"), "line 2: this item has no <g:id>"),
    "no items": (RSS.format(""), "has no products"),
    "other root": ('<?xml version="1.0"?><products/>', "root <products>"),
}


@pytest.mark.parametrize("kind", FEEDS)
def test_feed_is_read(read, kind):
    shop = read(FEEDS[kind], name="feed.xml", scenes="product_type")
    product = shop.products["J"]
    assert (product["title"], product["variant_skus"]) == ("Rain & wind jacket", ["L", "S"])
    assert product["image_url"] == "https://a.example/j.jpg"
    assert shop.scenes("J") == {"café", "wet, cold"}
    assert shop.values("J") == {"size=s", "size=l", "mix=2:1"}


@pytest.mark.parametrize("kind", INVALID_FEEDS)
def test_invalid_feed_is_refused(read, kind):
    content, message = INVALID_FEEDS[kind]
    with pytest.raises(CatalogueError, match=message):
        read(content, name="feed.xml")


def test_external_entity_is_refused(read, tmp_path):
    (path := tmp_path / "entity.txt").write_text("Cap")
    with pytest.raises(CatalogueError, match="external entities are refused"):
        read(f'<!DOCTYPE rss [<!ENTITY e9 SYSTEM "{path.as_uri()}">]>{ENTITY_ITEM}')


def test_category_codes_get_no_ranges(read):
    item = "<item><g:id>{0}</g:id><g:google_product_category>{0}</g:google_product_category></item>"
    shop = read(RSS.format("".join(item.format(number * 37) for number in range(1, 30))))
    assert shop.values("37") == {"google_product_category=37"}
    assert not shop.recipe.properties["google_product_category"].cuts
