"""Shopify's collection model (Admin API 2026-07): conditions, sources, limits and requests."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from upath import UPath

from rulegen.errors import SettingsError
from rulegen.export.alternatives import Alternatives, UnsupportedRuleError
from rulegen.rules.rule import Rule

MAX_SOURCE_COUNT = 10
MAX_SOURCE_VALUE_COUNT = 60
"""The limit counts each value of each inclusion and exclusion condition."""
COLLECTIONS_QUERY = (
    "{ collections(first: 250) "
    "{ nodes { id title sources { id title } } pageInfo { hasNextPage endCursor } } }"
)
_MUTATION_TEMPLATE = (
    "mutation ($collection: Collection{action}Input!) {{ collection{action}(collection: "
    "$collection) {{ collection {{ id title }} userErrors {{ field message }} }} }}"
)
_EXPORTED_SOURCE_TITLE = re.compile(r"r[0-9a-f]{12}(?: and \d+ more)?")


class ShopifyCondition(NamedTuple):
    """A test that `field` has `relation` to any of `values`.

    A value is a text, an id, a price, or a category id with whether its descendants match too.
    """

    field: str
    relation: str
    values: tuple[Any, ...]
    definition_id: str | None = None
    currency: str | None = None
    is_exclusion: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the condition's input object."""
        if self.currency:
            price = {"amount": self.values[0], "currencyCode": self.currency}
            return {self.field: {"relation": self.relation, "value": price}}
        values = list(self.values)
        if self.field == "productCategory":
            values = [{"categoryId": item[0], "includeDescendants": item[1]} for item in values]
        arguments = {"relation": self.relation, "values": values, "matchType": "ANY"}
        if self.definition_id:
            arguments["definitionId"] = self.definition_id
        return {self.field: arguments}


@dataclass(frozen=True)
class CollectionSource:
    """The products that match all `inclusions`, or one if `matches_any`, and no exclusion."""

    rules: tuple[Rule, ...]
    inclusions: tuple[ShopifyCondition, ...]
    exclusions: tuple[ShopifyCondition, ...]
    excluded_product_ids: tuple[str, ...]
    matches_any: bool = False

    def count_values(self) -> int:
        return sum(len(condition.values) for condition in self.inclusions + self.exclusions)

    def to_dict(self) -> dict[str, Any]:
        """Return the source's input object. `_EXPORTED_SOURCE_TITLE` must match its title."""
        first_rule, *other_rules = self.rules
        source: dict[str, Any] = {"title": first_rule.id, "description": str(first_rule)}
        if other_rules:
            source["title"] += f" and {len(other_rules)} more"
            source["description"] = " ".join(rule.id for rule in self.rules)
        source["inclusion"] = {
            "matchType": "ANY" if self.matches_any else "ALL",
            "conditions": [condition.to_dict() for condition in self.inclusions],
        }
        exclusion: dict[str, Any] = {}
        if self.exclusions:
            exclusion["matchType"] = "ANY"
            exclusion["conditions"] = [condition.to_dict() for condition in self.exclusions]
        if self.excluded_product_ids:
            exclusion["selections"] = [{"productId": item} for item in self.excluded_product_ids]
        return source | {"exclusion": exclusion} if exclusion else source


class ExistingSource(BaseModel):
    id: str
    title: str


class ExistingCollection(BaseModel):
    """A node of the response to `COLLECTIONS_QUERY`."""

    id: str
    title: str
    sources: list[ExistingSource]

    def list_exported_source_ids(self) -> list[str]:
        """Return the ids of the sources that an earlier export created."""
        return [item.id for item in self.sources if _EXPORTED_SOURCE_TITLE.fullmatch(item.title)]

    def count_other_sources(self) -> int:
        return len(self.sources) - len(self.list_exported_source_ids())


ExistingCollections = dict[str, ExistingCollection]
"""By title."""


def merge_conditions(conditions: Sequence[ShopifyCondition]) -> ShopifyCondition | None:
    """Return one condition that is the disjunction of `conditions`, or None if there is none."""
    first = conditions[0]
    if first.currency or first.relation == "DOES_NOT_CONTAIN":
        return None
    if any(condition._replace(values=first.values) != first for condition in conditions):
        return None
    values = dict.fromkeys(value for condition in conditions for value in condition.values)
    return first._replace(values=tuple(values))


def pack_rule(
    sources: Sequence[CollectionSource],
    rule: Rule,
    alternatives: Alternatives,
    excluded_product_ids: tuple[str, ...],
    max_source_count: int,
) -> list[CollectionSource]:
    """Return `sources` with the `alternatives` of `rule` added, each to the first that it fits.

    Raise `UnsupportedRuleError` if that takes more than `max_source_count` sources.
    """
    packed = list(sources)
    for alternative in alternatives:
        conditions = dict.fromkeys(alternative)
        inclusions = tuple(condition for condition in conditions if not condition.is_exclusion)
        exclusions = tuple(condition for condition in conditions if condition.is_exclusion)
        source = CollectionSource((rule,), inclusions, exclusions, excluded_product_ids)
        for part in _split_source(source):
            for index, packed_source in enumerate(packed):
                merged = _merge_sources(packed_source, part)
                if merged and merged.count_values() <= MAX_SOURCE_VALUE_COUNT:
                    packed[index] = merged
                    break
            else:
                packed.append(part)
            if len(packed) > max_source_count:
                raise UnsupportedRuleError(
                    f"It does not fit in its collection, which Shopify limits to "
                    f"{MAX_SOURCE_COUNT} sources of {MAX_SOURCE_VALUE_COUNT} condition values. "
                    "Rules with more hits were placed first."
                )
    return packed


def build_collection_request(
    title: str, sources: Sequence[CollectionSource], existing: ExistingCollection | None
) -> dict[str, Any]:
    """Return the request that creates the collection `title`, or else updates `existing`."""
    source_inputs = [{"source": source.to_dict()} for source in sources]
    collection: dict[str, Any] = {"title": title, "sources": source_inputs}
    if existing:
        collection = {
            "id": existing.id,
            "sourcesToDelete": existing.list_exported_source_ids(),
            "sourcesToCreate": source_inputs,
        }
    query = _MUTATION_TEMPLATE.format(action="Update" if existing else "Create")
    return {"query": query, "variables": {"collection": collection}}


def load_existing_collections(path: str) -> ExistingCollections:
    """Read the JSON file `path`: the response to `COLLECTIONS_QUERY`, or a list of its pages."""
    try:
        document = json.loads(UPath(path).read_bytes())
        responses = document if isinstance(document, list) else [document]
        pages = [response["data"]["collections"] for response in responses]
        collections = [
            ExistingCollection.model_validate(node) for page in pages for node in page["nodes"]
        ]
        has_next_page = pages[-1]["pageInfo"]["hasNextPage"]
    except OSError as error:
        raise SettingsError(f"--collections {path} cannot be read: {error}.") from None
    except ValueError, LookupError, TypeError, ValidationError:
        raise SettingsError(
            f"--collections {path} is not Shopify's JSON response to the query {COLLECTIONS_QUERY}"
        ) from None
    if has_next_page:
        raise SettingsError(
            f"--collections {path} lacks the last page, so a collection could be created twice. "
            "Query the other pages with `after`, and save all responses as a JSON list."
        )
    collections_by_title: ExistingCollections = {}
    for collection in collections:
        other = collections_by_title.setdefault(collection.title, collection)
        if other.id == collection.id or not collection.list_exported_source_ids():
            continue
        if other.list_exported_source_ids():
            raise SettingsError(
                f"--collections {path}: {other.id} and {collection.id} were both exported as "
                f"{collection.title!r}. Delete or rename one in Shopify, and query them again."
            )
        collections_by_title[collection.title] = collection
    return collections_by_title


def _split_source(source: CollectionSource) -> Iterator[CollectionSource]:
    """Yield sources within the value limit whose union is `source`, by splitting its sets."""
    excess_count = source.count_values() - MAX_SOURCE_VALUE_COUNT
    if excess_count <= 0:
        yield source
        return
    largest = max(source.inclusions, key=lambda condition: len(condition.values))
    if len(largest.values) == 1:
        raise UnsupportedRuleError(
            f"It needs more than the {MAX_SOURCE_VALUE_COUNT} condition values of a Shopify source."
        )
    split_index = max(len(largest.values) - excess_count, len(largest.values) // 4, 1)
    for values in (largest.values[:split_index], largest.values[split_index:]):
        inclusions = tuple(
            condition._replace(values=values) if condition is largest else condition
            for condition in source.inclusions
        )
        yield from _split_source(replace(source, inclusions=inclusions))


def _merge_sources(source: CollectionSource, other: CollectionSource) -> CollectionSource | None:
    """Return one source for the union of `source` and the conjunction `other`, or None."""
    if (set(source.exclusions), source.excluded_product_ids) != (
        set(other.exclusions),
        other.excluded_product_ids,
    ):
        return None
    merged = replace(source, rules=tuple(dict.fromkeys(source.rules + other.rules)))
    if len(other.inclusions) == 1 and (source.matches_any or len(source.inclusions) == 1):
        inclusions = tuple(dict.fromkeys(source.inclusions + other.inclusions))
        return replace(merged, inclusions=inclusions, matches_any=True)
    if source.matches_any:
        return None
    # (a AND b) OR (a AND c) is a AND (b OR c).
    shared = [condition for condition in source.inclusions if condition in other.inclusions]
    remainders = [
        [condition for condition in item.inclusions if condition not in shared]
        for item in (source, other)
    ]
    if all(len(remainder) == 1 for remainder in remainders) and (
        union := merge_conditions([remainder[0] for remainder in remainders])
    ):
        return replace(merged, inclusions=(*shared, union))
    return None
