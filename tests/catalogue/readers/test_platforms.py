"""Each platform's export format is read, from a few handwritten rows."""

SHOPIFY = """\
Handle,Title,Body (HTML),Tags,Option1 Name,Option1 Value,Variant SKU,Variant Price,\
Variant Inventory Qty,Image Src,Fabric (product.metafields.custom.fabric)
tent,,,,,"Red, dark",T-2,120,4,,
tent,Ridge tent,<p>Dry</p>,"scene:Camping, New",Colour,Green,T-1,100,3,https://a.example/t.jpg,Nylon
tent,,,,,,,,,https://a.example/u.jpg,
mug,Mug,<p>Hot</p>,scene:Office,Title,Default Title,M-1,8,1,,
"""
WOOCOMMERCE = """\
ID,Type,SKU,Name,Regular price,Categories,Parent,Stock,Attribute 1 name,Attribute 1 value(s)
3,variation,coat-s,Coat - S,40,,coat,2,Size,S
1,variable,coat,Coat,,"Men &amp; boys, Wet\\, cold",,,Size,"S, M"
4,variation,,Coat - L,45,,id:1,2,Size,L
2,simple,cap,Cap,9,Hats,,7,,
"""
MAGENTO = """\
sku,store_view_code,attribute_set_code,product_type,name,qty,additional_attributes,\
configurable_variations
C-S,default,Top,simple,Coat-S,5,"has_options=0,size=S",
C,,Top,configurable,Coat,0,"climate=Cold|Wet,care=Wash, dry flat,size=M","sku=C-S,size=S"
C,de,Top,configurable,Mantel,,,
"""
AKENEO = """\
sku;categories;enabled;family;parent;name-de_DE;name-en_US;weight;weight-unit;color
2;winter,sale;1;coats;ulster;Mantel;Ulster red;900;GRAM;red
1;winter;1;coats;ulster;Mantel;Ulster blue;900;GRAM;blue
3;summer;1;caps;;Kappe;Cap;;;white
"""


def test_shopify_options_and_metafields_become_pairs(read):
    shop = read(SHOPIFY, scenes="Tags=scene:*")
    assert shop.summary.layout.startswith("Shopify")
    assert shop.values("tent") == {
        *("colour=green", "colour=red, dark", "variant price=100", "variant price=120"),
        *("fabric=nylon", "tags=new"),
    }
    assert shop.values("mug") == {"variant price=8"}
    assert shop.scenes("tent") == {"scene:camping"}


def test_stored_schema_gives_the_same_product_from_a_partial_export(read):
    shop = read(SHOPIFY, scenes="Tags")
    header, *_, last_row = SHOPIFY.splitlines()
    assert read(f"{header}\n{last_row}", recipe=shop.recipe).products["mug"] == shop.products["mug"]


def test_woocommerce_variations_merge_into_their_parent(read):
    shop = read(WOOCOMMERCE, scenes="categories")
    assert shop.products.keys() == {"1", "2"}
    assert shop.scenes("1") == {"men & boys", "wet, cold"}
    assert shop.values("1") == {
        "size=s",
        "size=m",
        "size=l",
        "regular price=40",
        "regular price=45",
    }


def test_woocommerce_sku_can_be_the_id_column(read):
    shop = read(WOOCOMMERCE, id_column="SKU")
    assert shop.products.keys() == {"coat", "cap"}
    assert "size=l" in shop.values("coat")


def test_magento_attributes_are_extracted_and_store_views_skipped(read):
    shop = read(MAGENTO, scenes="climate")
    assert shop.scenes("C") == {"cold", "wet"}
    assert shop.values("C") == {"attribute_set_code=top", "size=s", "size=m", "care=wash, dry flat"}
    assert shop.products["C"]["title"] == "Coat"
    assert shop.summary.products + sum(shop.rows.values()) == 3


def test_akeneo_variants_merge_into_their_product_model(read):
    shop = read(AKENEO, scenes="categories")
    assert shop.products.keys() == {"ulster", "3"}
    assert shop.products["ulster"]["title"] == "Ulster blue"
    assert shop.values("ulster") >= {"color=red", "color=blue", "weight=900 gram"}
    assert shop.scenes("ulster") == {"winter", "sale"}
