"""Finds columns by their conventional names, in English and Chinese."""

import re
from collections.abc import Collection
from typing import Any

from rulegen.catalogue.schema import SCENES_PROPERTY
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_column_name
from rulegen.text.similarity import find_similar_names

# Space-separated, in order of preference, and in the form of `normalise_column_name`.
PRODUCT_ID_COLUMN_NAMES = (
    "productid itemid 商品id 产品id 宝贝id 商品编号 产品编号 商品编码 产品编码"
)
ID_COLUMN_NAMES = (
    f"id {PRODUCT_ID_COLUMN_NAMES} sku productsku handle asin articleid productcode itemcode "
    "articlenumber itemnumber itemno productnumber productno identifier "
    "货号 商品货号 编号 编码 skuid spu spuid 款号"
)
TITLE_COLUMN_NAMES = (
    "title producttitle itemtitle productname itemname name displayname productdisplayname "
    "商品标题 宝贝标题 产品标题 标题 商品名称 产品名称 宝贝名称 商品名 品名 名称"
)
OTHER_TITLE_COLUMN_NAMES = (
    "prodname prodtitle productnm itemnm articlename articletitle goodsname goodstitle posttitle "
    "listingtitle name* titel produktname produkttitel artikelname artikelbezeichnung bezeichnung "
    "titre nom nomduproduit désignation título titulo nombre nombredelproducto nome naam"
)
"""Abbreviated and translated names, which reader version 1 does not detect."""
_FALLBACK_ID_COLUMN_NAMES = (
    "numid numiid 数字id itemsku sellersku prodid goodsid artikelnummer artikelnr produktid "
    "référence referencia ugs"
)
ROW_NUMBER_PATTERN = re.compile(
    r"unnamed: \d+|_c0|index|idx|__index_level_0__|level_0|#|n[or]\.?|s[lr]?[./ ]{0,2}no?\.?"
    r"|(?:row|line)[ _]?(?:id|no\.?|num|number|index|#)?|序号|行号"
)
"""The normalised names of a column that numbers the rows."""
SCENE_COLUMN_NAMES = f"{SCENES_PROPERTY} scene 场景"
PROPERTY_COLUMN_NAMES = (
    "property attribute propertyname attributename attr key field feature 属性 属性名 属性名称"
)
VALUE_COLUMN_NAMES = "value values propertyvalue attributevalue val 属性值 值"

_ID_SUFFIX_PATTERN = re.compile(r"(?:[a-z]I[Dd]|[\W_](?i:id))\s*$")


def find_column(columns: Collection[Any], names: str) -> Any:
    """Return the first of `columns` that matches the most preferred of `names`, or None.

    `names` is a space-separated list of normalised column names.
    """
    columns_by_name = {normalise_column_name(column): column for column in reversed(list(columns))}
    return next((columns_by_name[name] for name in names.split() if name in columns_by_name), None)


def find_id_column(columns: Collection[Any]) -> Any:
    """Return the column with a conventional id name, or a first column such as WineID, or None."""
    first_column = next(iter(columns), "")
    return (
        find_column(columns, ID_COLUMN_NAMES)
        or (first_column if normalise_column_name(first_column).endswith("id") else None)
        or find_column(columns, _FALLBACK_ID_COLUMN_NAMES)
    )


def find_title_column(columns: Collection[Any], id_column: Any) -> Any:
    """Return the column with a conventional title name, or None.

    If `id_column` is WineID, then WineTitle and WineName are conventional too.
    """
    entity = normalise_column_name(id_column).removesuffix("id")
    return find_column(columns, f"{TITLE_COLUMN_NAMES} {entity}title {entity}name")


def is_product_header(cells: list[str]) -> bool:
    """Return whether `cells` are the header of a product table.

    The suffix "id" alone is insufficient, because a data row may begin with Solid or Plaid.
    """
    id_column = find_id_column(cells)
    if not id_column:
        return False
    is_unambiguous = find_column(cells, ID_COLUMN_NAMES) or _ID_SUFFIX_PATTERN.search(id_column)
    return bool(is_unambiguous or find_title_column(cells, id_column))


def describe_unknown_column(name: str, names: Collection[Any]) -> str:
    """Return an error message for the column `name`, which suggests or lists the known `names`."""
    if similar_names := find_similar_names(name, map(str, names)):
        hint = f"Did you mean '{similar_names[0]}'?"
    else:
        hint = f"There are {format_name_list(names)}."
    return f"there is no column or property '{name}'. {hint}"
