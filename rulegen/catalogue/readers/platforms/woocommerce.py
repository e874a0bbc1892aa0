"""WooCommerce's product CSV. Its exporter translates the header, but not the product types."""

import re
from collections.abc import Iterable

from rulegen.catalogue.readers.platforms.format import (
    NamedCells,
    NormalisedRecord,
    PlatformFormat,
    build_translator,
)
from rulegen.catalogue.source_metadata import Platform

PRODUCT_TYPE_PATTERN = (
    r"(simple|variable|variation|grouped|external|bundle|composite|booking|[\w-]*subscription\w*)"
    r"(, ?(downloadable|virtual))*"
)
VARIATION_TYPE_PATTERN = r"(subscription_)?variation\b.*"

_ATTRIBUTE = r"(?=.*(?:attribut|atributo|eigenschaft|属性))"
# German, Spanish, French and Chinese. The wording varies between versions of each translation.
_PATTERNS_BY_KEY = {
    r"attribute \1 name": rf"{_ATTRIBUTE}(?=.*(?:name|nom|名))(?!meta)\D*(\d+)\D*",
    r"attribute \1 value(s)": rf"{_ATTRIBUTE}(?=.*(?:val[ueo]|wert|值))(?!meta"
    r"|.*(?:standard|默认))\D*(\d+)\D*",
    r"attribute \1 visible": rf"{_ATTRIBUTE}(?!meta)\D*(\d+)\D*",
    r"meta: \1": r"(?:meta|méta|元数据|元) ?: ?(.*)",
    "type": "typ|tipo|类型",
    "sku": r"artikelnummer|art\.-nr\.|ugs|référence|货号",
    "name": "nombre|nom|名称|名字",
    "published": "veröffentlicht|publicado|publié|已发布|发布",
    "is featured?": r"(?:ist )?hervorgehoben\?|¿?(?:está )?destacado\??|mis en avant ?\?"
    r"|是?推荐产品\?",
    "visibility in catalog": "sichtbarkeit im katalog|katalogsichtbarkeit"
    "|visibilidad en el catálogo"
    "|visibilité dans le catalogue|在列表页可见|目录.*可见性?",
    "short description": "kurzbeschreibung|descripción corta|description courte|简短描述",
    "description": "beschreibung|descripción|描述",
    "date sale price": "datum.*angebot.*|angebotspreis gültig .*|día en que .*"
    "|date de .* promo.*|促销.*日期",
    "tax status": "steuerstatus|estado del impuesto|état de la tva|税状态",
    "tax class": "steuerklasse|clase de impuesto|classe (?:de )?tva|税类",
    "stock status": r"vorrätig\?|¿en (?:inventario|stock)\?|¿existencias\?|en stock ?\?|有货\?"
    "|(?:lager)?bestand|lager|inventario|existencias|geringe.* lager.*|cantidad de bajo .*"
    "|montant de stock faible|库存|库存不足",
    "backorders allowed?": r".*rückst[aä]nde erlaubt\?|¿permitir reservas.*"
    r"|autoriser les commandes.*|允许缺货下单\?",
    "sold individually?": r"nur einzeln verkaufen\?|¿vendido individualmente\?"
    r"|vendre individuellement ?\?|单独出售\?",
    r"weight (\1)": r"(?:gewicht|peso|poids|重量) ?\((.*)\)",
    r"length (\1)": r"(?:länge|longitud|longueur|长度) ?\((.*)\)",
    r"width (\1)": r"(?:breite|anchura|ancho|largeur|宽度) ?\((.*)\)",
    r"height (\1)": r"(?:höhe|altura|hauteur|高度) ?\((.*)\)",
    "allow customer reviews?": r"kunden\w+ erlauben\?|¿permitir valoraciones.*"
    r"|autoriser les avis.*|允许.*评价\?",
    "purchase note": "hinweis zum kauf|nota de compra|note de (?:commande|l.achat)|购物备注",
    "sale price": "angebotspreis|precio rebajado|tarif promo|prix (?:promo|de vente)|促销价格?",
    "regular price": "regulärer preis|normaler preis|precio (?:normal|regular)|tarif régulier"
    "|prix (?:régulier|de base)|常规售价|常规价格",
    "categories": "kategorien|categorías|catégories|分类",
    "tags": "schlagwörter|schlagworte|etiquetas|étiquettes|标签",
    "brands": "marken|marcas|marques|品牌",
    "shipping class": "versandklasse|clase de envío|classe (?:de livraison|d.expédition)|运费类",
    "images": "bilder|imágenes|图片",
    "download limit": "download.*|ablauftage des downloads|.*\\bdescargas?\\b.*"
    "|.*téléchargement.*|下载.*",
    "parent": "übergeordnet.*|eltern.*|superior|padre|principal|produit parent|父级|父类|上级",
    "grouped products": "gruppierte produkte|productos agrupados|groupes de produits"
    "|produits groupés|分组产品",
    "upsells": "zusatzverkäufe|ventas dirigidas|produits suggérés|montée en gamme|追加销售"
    "|推荐销售",
    "cross-sells": "cross-sells .*|querverkäufe|ventas cruzadas|ventes croisées|交叉销售",
    "external url": "externe url|url externa|url externe|外部链接",
    "button text": "button-?text|texto del botón|(?:libellé|texte) du bouton|按钮文本",
    "position": "posición|位置",
    "gtin": "gtin.*isbn",
}


def _extract_attributes(record: NormalisedRecord) -> NamedCells:
    """Yield each name and list of values in the numbered attribute columns of `record`."""
    for key, name in record.items():
        if name and key.startswith("attribute ") and key.endswith(" name"):
            yield name, record.get(key.removesuffix("name") + "value(s)", "")


def _find_parent_ids(records: Iterable[NormalisedRecord], id_key: str) -> dict[str, str]:
    """Return each variation's product id. A variation refers to its parent by SKU or as `id:44`."""
    ids_by_reference = {}
    references_by_variant = {}
    for record in records:
        sku = record.get("sku", "")
        product_id = record[id_key] or sku
        ids_by_reference[sku.casefold()] = product_id
        ids_by_reference[f"id:{record.get('id')}"] = product_id
        if record.get("parent"):
            references_by_variant[record.get("id") or sku] = record["parent"]
    return {
        variant: ids_by_reference.get(reference.casefold()) or re.sub("(?i)^id:", "", reference)
        for variant, reference in references_by_variant.items()
    }


WOOCOMMERCE = PlatformFormat(
    Platform.WOOCOMMERCE,
    signatures=(
        ("type", "id|sku", "name", r"visibility in catalog(ue)?|attribute 1 name"),
        ("type", "sku", "name", "regular price", "parent|published"),
    ),
    released_signature=("type", "sku", "name", r"visibility in catalog(ue)?|regular price"),
    partial_signature=("type", "id|sku", "name", "parent|regular price"),
    row_type_pattern=PRODUCT_TYPE_PATTERN,
    translate_column=build_translator(_PATTERNS_BY_KEY),
    has_translations=True,
    id_patterns=("id", "sku"),
    title_patterns=("name",),
    shipping_column_pattern=r"(weight|length|width|height) \(.*\)",
    ignored_column_pattern=r"sku|type|published|visibility in .*|date sale .*|tax .*"
    r"|backorders .*|parent|stock status"
    r"|sold individually\?|allow customer .*|purchase note|download .*|grouped products|upsells"
    r"|cross-sells|button text|position|attribute \d+ (visible|global|default)|meta: _.*",
    attribute_column_pattern=r"attribute \d+ (name|value\(s\))",
    extract_attributes=_extract_attributes,
    has_list_attributes=True,
    find_parent_ids=_find_parent_ids,
    get_property_name=lambda column: re.sub(r"(?i)^(?:m[eé]ta|元数据|元) ?[:：]\s*", "", column),
    list_column_pattern="categories|tags|brands",
)
