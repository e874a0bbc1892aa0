"""PrestaShop's CSV files of products and of combinations, and its back office's product list."""

import re
from dataclasses import replace

from rulegen.catalogue.raw_rows import RawRowError
from rulegen.catalogue.readers.platforms.format import (
    NamedCells,
    NormalisedRecord,
    PlatformFormat,
)
from rulegen.catalogue.readers.platforms.lists import split_comma_list
from rulegen.catalogue.source_metadata import Platform
from rulegen.catalogue.splitting import escape_list_item

# A header states its cells' syntax, as in `Tags (x,y,z...)`, and marks a required column with `*`.
_HINT_PATTERN = re.compile(r" ?\((?:x,y,z.*|0 ?[/=].*|yyyy.*|\w+:.*)\)| ?[*#]$")


def _translate_column(name: str) -> str:
    """Return the normalised column `name` without its syntax hints."""
    key = _HINT_PATTERN.sub("", name)
    return "id" if key == "product id" else key


def _extract_combination(record: NormalisedRecord) -> NamedCells:
    """Yield the attributes of `record`, written as `Size:select:0` and `M:0` in two lists."""
    names, values = (split_comma_list(record[key]) for key in ("attribute", "value"))
    if len(names) != len(values):
        raise RawRowError(
            f"A combination of the product '{record['id']}' has {len(names)} attributes and "
            f"{len(values)} values. Give each attribute one value."
        )
    for name, value in zip(names, values, strict=True):
        yield name.partition(":")[0], escape_list_item(re.sub(r":\d+$", "", value))


PRESTASHOP = PlatformFormat(
    Platform.PRESTASHOP,
    signatures=(
        (
            r"(product )?id|reference( ?#)?",
            r"name ?\*?",
            r".*\(x,y,z.*|active \(0/1\)|feature ?\(name:.*",
        ),
        ("product id", "name", "reference", r"price \(tax excl\.?\)|base price"),
    ),
    translate_column=_translate_column,
    id_patterns=("id", "reference"),
    title_patterns=("name",),
    sku_key="reference",
    fallback_id_key="reference",
    shipping_column_pattern="weight|width|height|depth",
    ignored_column_pattern=r"active|status|position|(supplier )?reference|tax rules? id|ecotax"
    r"|(wholesale|cost|show) price|discount .*|(minimal )?quantity|.*stock.*|visibility|meta .*"
    r"|.* when .*|delivery time .*|additional shipping cost|url rewritten|.*\bimages?\b.*|.* date"
    r"|available (for order|online only)|uploadable files|text fields|file url|number of .*"
    r"|id / name of shop|warehouse|acc?essories|default|impact on .*",
    list_column_pattern="categories|tags",
)
PRESTASHOP_COMBINATIONS = replace(
    PRESTASHOP,
    signatures=((r"product id ?\*?", r"attribute ?\(name:type.*", r"value ?\(value:.*"),),
    variants_share_id=True,
    attribute_column_pattern="attribute|value",
    extract_attributes=_extract_combination,
)
