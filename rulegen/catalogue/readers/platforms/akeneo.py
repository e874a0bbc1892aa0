"""Akeneo's exports of products, whose SKU is optional, and of product models."""

from dataclasses import replace

from rulegen.catalogue.readers.platforms.format import (
    NEVER_MATCHES,
    PlatformFormat,
)
from rulegen.catalogue.source_metadata import Platform

AKENEO = PlatformFormat(
    Platform.AKENEO,
    signatures=(
        ("uuid", "enabled", "family"),
        ("uuid", "family", "groups|parent"),
    ),
    released_signature=("sku", "enabled", "family", "categories|groups|parent"),
    id_patterns=("sku", "uuid"),
    fallback_id_key="uuid",
    title_patterns=("name", "name-en_.*", "name-.*"),
    ignored_column_pattern=r"uuid|enabled|parent|.*-(groups|products|product_(models|uuids))"
    r"|meta_.*|(erp|variation)_name.*",
    parent_key="parent",
    list_column_pattern="categories|groups",
)
AKENEO_PRODUCT_MODELS = replace(
    AKENEO,
    signatures=(("code", "family_variant"),),
    released_signature=(NEVER_MATCHES,),
    id_patterns=("code",),
    ignored_column_pattern=f"family_variant|{AKENEO.ignored_column_pattern}",
)
