"""Detects a later file in which the exception of a rule would exclude nothing."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from rulegen.catalogue.preparation import PreparedCatalogue
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.schema_drift import get_property_name
from rulegen.errors import CatalogueError
from rulegen.io.parquet import read_parquet_batches
from rulegen.rules.pair import Pair
from rulegen.rules.products import PairEncoder
from rulegen.store import StoredRule
from rulegen.workspace import Run, artifacts

MAX_EXPECTED_CELLS = 50
"""An empty column counts as lost if the run's catalogue predicts more filled cells than this."""
MIN_RESPELLED_PRODUCTS = 5
"""A value that fewer products have, or are expected to have, can disappear by chance."""


def check_exception_properties(
    prepared: PreparedCatalogue, schema: CatalogueSchema, rules: Sequence[StoredRule]
) -> None:
    """Raise `CatalogueError` if `prepared` lacks a property that an exception of `rules` tests.

    An empty column states that no product has the property, and is accepted where that is
    plausible.
    """
    for stored in rules:
        for exception in stored.rule.exceptions:
            if not (missing_names := prepared.find_missing_properties(exception.pairs)):
                continue
            name = get_property_name(exception.pair, schema)
            profile = schema.profiles.get(name)
            expected_count = profile.product_fraction * prepared.summary.products if profile else 0
            is_empty_column = name in prepared.column_names - prepared.present_properties
            if is_empty_column and expected_count <= MAX_EXPECTED_CELLS:
                continue
            fix = "Export the file again with that property."
            if name not in prepared.column_names:
                fix += (
                    " If none of these products has it, add it as an empty column, or in JSON as "
                    "a key of each product with the value null."
                )
            raise CatalogueError(
                f"No product of {prepared.summary.source} has the property '{missing_names[0]}', "
                f"so the exception {exception} of rule {stored.id} would exclude nothing, and the "
                f"rule would give wrong links. {fix}"
            )


def check_exception_values(
    run: Run, prepared: PreparedCatalogue, directory: UPath, rules: Sequence[StoredRule]
) -> list[str]:
    """Raise `CatalogueError` if `prepared` respells a value that an exception of `rules` tests.

    That is assumed if the value is absent, and the products that had it in `run` now have a new
    value. Return a warning if only the new value's frequency suggests it. `directory` has the
    products of `prepared`.
    """
    rule_ids = {
        exception.pair: stored.id
        for stored in reversed(rules)
        for exception in stored.rule.exceptions
        if exception.pair.kind == "value" and exception.property in prepared.schema.profiles
    }
    if not rule_ids:
        return []
    value_counts = _count_values(prepared, {pair.property for pair in rule_ids})
    new_values = [
        pair
        for pair in value_counts
        if pair.value not in prepared.schema.profiles[pair.property].values
    ]
    replacements = {}
    for pair in (pair for pair in rule_ids if pair not in value_counts):
        if candidates := [value for value in new_values if value.property == pair.property]:
            replacements[pair] = candidates
    if not replacements:
        return []

    warnings, run_product_count = [], run.load(artifacts.SUMMARY).products
    for pair, product_ids in _find_products(run, list(replacements)).items():
        if len(product_ids) < MIN_RESPELLED_PRODUCTS:
            continue
        consequence = f"the exception NOT {pair} of rule {rule_ids[pair]} excludes nothing"
        common_count, counts = _count_pairs(directory, product_ids, replacements[pair])
        replacement = max(counts, key=counts.__getitem__)
        min_count = max(common_count / 2, value_counts[replacement] / 2, MIN_RESPELLED_PRODUCTS)
        if counts[replacement] >= min_count:
            raise CatalogueError(
                f"No product of {prepared.summary.source} has {pair}, and {counts[replacement]:,} "
                f"that had it now have {replacement}. So {consequence}, and the rule would give "
                "wrong links. Export the earlier spelling, or retire the rule and approve one "
                "with the new value."
            )
        expected_count = len(product_ids) / run_product_count * prepared.summary.products
        replacement = replacements[pair][0]
        if MIN_RESPELLED_PRODUCTS <= expected_count <= 2 * value_counts[replacement]:
            warnings.append(
                f"No product of {prepared.summary.source} has {pair}, so {consequence}. If the "
                f"new value {replacement} replaces it, that rule gives wrong links."
            )
    return warnings


def _count_values(prepared: PreparedCatalogue, properties: set[str]) -> dict[Pair, int]:
    """Return the product count of each value of `properties`, most common first."""
    vocabulary = prepared.vocabulary
    is_selected = (vocabulary["kind"] == "value") & vocabulary["property"].isin(sorted(properties))
    table = vocabulary.where(is_selected).toArrow()
    table = table.sort_by([("products", "descending"), ("value", "ascending")])
    fields = ("kind", "property", "value", "shown_property", "shown_value")
    return {
        Pair(**{name: row[name] for name in fields}): row["products"] for row in table.to_pylist()
    }


def _find_products(run: Run, pairs: Sequence[Pair]) -> dict[Pair, pa.Array]:
    """Return the ids of the products of `run` that have each of `pairs`."""
    encoder = PairEncoder(pairs)
    product_ids: dict[Pair, list[str]] = {pair: [] for pair in pairs}
    for products in read_parquet_batches(run.get_path(artifacts.PRODUCTS), ["id", "pairs"]):
        for pair, mask in zip(pairs, encoder(products).T.toarray(), strict=True):
            product_ids[pair] += products["id"].filter(mask).to_pylist()
    return {pair: pa.array(ids, pa.string()) for pair, ids in product_ids.items()}


def _count_pairs(
    directory: UPath, product_ids: pa.Array, pairs: Sequence[Pair]
) -> tuple[int, dict[Pair, int]]:
    """Return how many of `product_ids` are in `directory`, and how many have each of `pairs`."""
    encoder, product_count, counts = PairEncoder(pairs), 0, dict.fromkeys(pairs, 0)
    for batch in read_parquet_batches(directory, ["id", "pairs"]):
        products = batch.filter(pc.is_in(batch["id"].cast(pa.string()), product_ids))
        product_count += products.num_rows
        for pair, count in zip(pairs, encoder(products).sum(axis=0).tolist(), strict=True):
            counts[pair] += count
    return product_count, counts
