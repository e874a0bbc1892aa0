"""Variant, image and continuation rows are merged into their product."""

import pytest

from rulegen.errors import CatalogueError

SOURCES = {
    "legacy BigCommerce": """\
Item Type,Product ID,Product Name,Product Code/SKU,Price,Category
Product,p,Flask,F,,Camp;Gift
  SKU,q,"[CS]Colour=Red:#ff0000,[S]Size=S",F-1,,
  SKU,2,"[CS]Colour=Blue:#0000ff,[S]Size=S",F-2,,
  Rule,3,,F-2,[ADD]5,
Product,q,Mug,M,,Gift
""",
    "modern BigCommerce": """\
Item,ID,Name,SKU,Options,Category,Internal Image URL (Export),Image is Thumbnail
Product,p,Flask,F,,Camp;Gift,,
Variant,1,,F-1,Type=Swatch|Name=Colour|Value=Red[#ff0000]Type=Rectangle|Name=Size|Value=S,,,
Variant,2,,F-2,Type=Swatch|Name=Colour|Value=Blue[#0000ff],,,
Image,3,,,,,https://a.example/f.jpg,TRUE
Product,q,Mug,M,,Gift,,
""",
    "Google Merchant": """\
id\titem group id\ttitle\tcolour\tproduct detail\tcategory
F-1\tp\tFlask\tRed\t:Size:S\tCamp|Gift
q\t\tMug\t\t\tGift
F-2\tp\tFlask\tBlue\tGeneral:Size:S\tCamp|Gift
""",
    "Amazon": """\
TemplateType=custom\tVersion=1\t\t\t\t\t\t
Seller SKU\tProduct Name\tProduct ID\tParentage\tParent SKU\tColour\tSize\tCategory
item_sku\titem_name\texternal_product_id\tparent_child\tparent_sku\tcolor_name\tsize_name\tuse
F-1\tFlask red\t4000000000013\tChild\tp\tRed\tS\t
p\tFlask\t\tParent\t\t\t\tCamp|Gift
F-2\tFlask blue\t4000000000020\tChild\tp\tBlue\tS\t
q\tMug\t4000000000037\t\t\t\t\tGift
""",
    "Akeneo without SKUs": """\
uuid;enabled;family;parent;category;name;colour;size
F-1;1;;p;Camp|Gift;Flask;Red;S
F-2;1;;p;Camp|Gift;Flask;Blue;S
q;1;;;Gift;Mug;;
""",
    "Akeneo product models": """\
code;family_variant;parent;category;name-en_US;colour;size
p;by_colour;;Camp|Gift;Flask;;S
p-red;by_colour;p;;Flask;Red;
p-blue;by_colour;p;;Flask;Blue;
q;by_colour;;Gift;Mug;;
""",
    "Odoo": """\
External ID,Name,Category,Product Attributes/Attribute,Product Attributes/Values
p,Flask,Camp,Colour,Colour: Red
,,Gift,,Colour: Blue
,,,Size,Size: S
q,Mug,Gift,,
""",
    "continuation rows": "id,title,category,colour,size\n"
    "p,Flask,Camp,Red,S\n,,Gift,,\n,,,Blue,\nq,Mug,Gift,,\n,,Total,,3\n",
    "parent column": "id,sku,parent_sku,title,category,colour,size\n"
    "1,F-1,F,Flask red,,Red,S\np,F,,Flask,Camp|Gift,,\n2,F-2,F,,,Blue,S\nq,M,,Mug,Gift,,\n",
}


@pytest.mark.parametrize("kind", SOURCES)
def test_child_rows_are_merged(read, kind):
    shop = read(SOURCES[kind], scenes="category")
    assert {key: row["title"] for key, row in shop.products.items()} == {"p": "Flask", "q": "Mug"}
    assert shop.scenes("p") == {"camp", "gift"}
    assert shop.values("p") == {"colour=red", "colour=blue", "size=s"}
    assert not shop.values("q")
    assert read(SOURCES[kind], recipe=shop.recipe).products == shop.products


def test_prestashop_lists_are_split(read):
    shop = read(
        "Product ID;Active (0/1);Name *;Tags (x,y,z...);Reference #;Image URLs (x,y,z...)\n"
        "1;1;Flask;camp,gift;F;https://a.example/f.jpg,https://a.example/g.jpg\n",
        scenes="Tags",
    )
    product = shop.products["1"]
    assert (product["title"], product["variant_skus"]) == ("Flask", ["F"])
    assert product["image_url"] == "https://a.example/f.jpg"
    assert (shop.scenes("1"), shop.values("1")) == ({"camp", "gift"}, set())


def test_prestashop_combinations_are_merged(read):
    shop = read(
        "Product ID*;Attribute (Name:Type:Position)*;Value (Value:Position)*;Reference\n"
        "1;Colour:color:0, Size:select:1;Red:0, S:1;F-1\n1;Colour:color:0;Blue:0;F-2\n"
    )
    assert shop.values("1") == {"colour=red", "colour=blue", "size=s"}


@pytest.mark.parametrize(
    "source",
    [
        "id,title,parent_id\n1,Flask,\n2,Mug,1\n3,Pan,1\n",
        "id,title,parent_id\n1,Acme Drill,\n2,Acme Battery,1\n3,Acme Carrying Case,1\n",
        "id,title,price\n1,Flask,4\n,,4\n2,Mug,5\n,,5\n3,Pan,1\n",
        "id,title,note\n1,Flask,\n2,Mug,\n3,Pan,\n,,Exported on Monday\n",
    ],
    ids=["category as parent", "accessories", "subtotals", "note"],
)
def test_other_rows_are_not_merged(read, source):
    shop = read(source)
    assert shop.summary.products == 3
    assert not any("folded" in reason for reason in shop.rows)


def test_released_schema_keeps_variant_ids(read):
    schema = read("id,title\n1,Flask\n").recipe.model_copy(update={"reader_version": 1})
    assert read(SOURCES["Google Merchant"], recipe=schema).products.keys() == {"F-1", "F-2", "q"}


def test_unknown_row_type_is_refused(read):
    with pytest.raises(CatalogueError, match="unknown item type 'Produkt'"):
        read(SOURCES["legacy BigCommerce"].replace("Product,q", "Produkt,q"))
