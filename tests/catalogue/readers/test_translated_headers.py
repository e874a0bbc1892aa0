"""WooCommerce's translated headers, and a header that changes between a run and a later file."""

import pytest

from rulegen.errors import CatalogueError

WOOCOMMERCE_HEADERS = {
    "English": "ID,Type,SKU,Name,Published,Visibility in catalog,Regular price,Tags,Parent,"
    "Images,Attribute 1 name,Attribute 1 value(s),Attribute 1 visible",
    "German": "ID,Typ,Artikelnummer,Name,Veröffentlicht,Sichtbarkeit im Katalog,Regulärer Preis,"
    "Schlagwörter,Übergeordnetes Produkt,Bilder,Attribut 1 Name,Attribut 1 Wert(e),"
    "Attribut 1 Sichtbar",
    "Spanish": "ID,Tipo,SKU,Nombre,Publicado,Visibilidad en el catálogo,Precio normal,Etiquetas,"
    "Superior,Imágenes,Nombre del atributo 1,Valor(es) del atributo 1,Atributo visible 1",
    "French": "ID,Type,UGS,Nom,Publié,Visibilité dans le catalogue,Tarif régulier,Étiquettes,"
    "Parent,Images,Nom de l’attribut 1,Valeur(s) de l’attribut 1 ,Attribut 1 visible",
    "Chinese": "ID,类型,SKU,名称,已发布,在列表页可见,常规售价,标签,父级,图片,"
    "属性 1 名称,属性 1 值,属性 1 可见",
}
WOOCOMMERCE_ROWS = """
7,variable,K,Kettle,1,visible,,"Tea, Camp",,https://a.example/k.jpg,Finish,"Matt, Gloss",1
8,"variation, virtual",K-M,Kettle - Matt,1,visible,30,,K,,Finish,Matt,
9,simple,P,Pan,1,visible,12,Camp,,,State,\"\"\"Used, clean\"\", Boxed",0
"""
ITALIAN_HEADER = "ID,Tipo,SKU,Nome,Pubblicato,Visibilità,Prezzo,Tag,Genitore,Immagini,A,B,C"
OLDER_SHOPIFY = "Handle,Title,Tags,Option1 Name,Option1 Value,Variant SKU,Variant Price\n"
NEWER_SHOPIFY = "URL handle,Title,Tags,Option1 name,Option1 value,SKU,Price\n"
SHOPIFY_ROWS = "cap,Cap,Sun,Size,S,C-S,9\ncap,,,,L,,11\n"


@pytest.mark.parametrize("language", WOOCOMMERCE_HEADERS)
def test_woocommerce_is_read_in_each_language(read, language):
    header = WOOCOMMERCE_HEADERS[language]
    price, tags = header.lower().split(",")[6:8]
    shop = read(header + WOOCOMMERCE_ROWS, scenes=tags)
    assert shop.products.keys() == {"7", "9"}
    assert shop.scenes("7") == {"tea", "camp"}
    assert shop.values("7") == {"finish=matt", "finish=gloss", f"{price}=30"}
    assert shop.values("9") == {"state=used, clean", "state=boxed", f"{price}=12"}
    assert shop.products["7"]["variant_skus"] == ["K", "K-M"]
    assert shop.products["7"]["image_url"] == "https://a.example/k.jpg"


def test_later_file_may_be_in_another_language(read):
    shop = read(WOOCOMMERCE_HEADERS["French"] + WOOCOMMERCE_ROWS, scenes="Étiquettes")
    later = read(WOOCOMMERCE_HEADERS["German"] + WOOCOMMERCE_ROWS, recipe=shop.recipe)
    assert later.products == shop.products


@pytest.mark.parametrize(
    "header", [ITALIAN_HEADER, WOOCOMMERCE_HEADERS["Spanish"].replace("Superior", "Raíz")]
)
def test_variations_without_a_known_parent_column_are_refused(read, header):
    with pytest.raises(CatalogueError, match="'variation' in the column 'Tipo'"):
        read(header + WOOCOMMERCE_ROWS)


@pytest.mark.parametrize("reader_version", [1, 2])
@pytest.mark.parametrize(
    "headers", [(OLDER_SHOPIFY, NEWER_SHOPIFY), (NEWER_SHOPIFY, OLDER_SHOPIFY)]
)
def test_shopify_header_may_change_after_a_run(read, headers, reader_version):
    shop = read(headers[0] + SHOPIFY_ROWS, scenes="Tags")
    schema = shop.recipe.model_copy(update={"reader_version": reader_version})
    assert read(headers[1] + SHOPIFY_ROWS, recipe=schema).products == shop.products


def test_shopify_without_options_splits_list_metafields(read):
    shop = read(
        "Title,URL handle,SKU,Fit (product.metafields.shopify.fit),"
        "Care (product.metafields.custom.care)\n"
        "Cap,cap,,slim fit; short,Wash cold; do not bleach\n,cap,,,\nHat,hat,H,,\n"
    )
    assert shop.products.keys() == {"cap", "hat"}
    assert shop.values("cap") == {"fit=slim fit", "fit=short", "care=wash cold; do not bleach"}
