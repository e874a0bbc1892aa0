"""Finds products whose id has changed, and ids that now identify another product."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.io.parquet import read_parquet_batches
from rulegen.pipeline.guards.product_snapshot import ProductSnapshot, is_member
from rulegen.rules.pair import Pair
from rulegen.text.normalisation import tokenise_title
from rulegen.text.plurals import singularise_word
from rulegen.workspace import artifacts

# A few products are relisted under a new id in any shop. A change of format affects most of them.
MIN_CHANGED_COUNT = 5
MIN_MATCHED_FRACTION = 0.5
MIN_CATALOGUE_FRACTION = 0.2

# The test for reused ids compares a sample of the products that both catalogues have.
SAMPLE_SIZE = 2_000
MIN_REUSED_COUNT = 5
MIN_SIMILARITY = 0.4

_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_DIGITS = re.compile(r"\d+")
_FLOAT = re.compile(r"\d+[.,]0{1,2}|\d[.,]\d+e\+?\d{1,2}")
_GROUPED_INTEGER = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


def find_changed_ids(
    previous: ProductSnapshot | None, snapshot: ProductSnapshot, stored_links: pa.Table
) -> dict[str, str]:
    """Map each known id that `snapshot` lacks to the id that its product has there.

    Known ids are those of `previous` and of `stored_links`, the predicted and decided links, which
    also cover products that only `apply` has read.
    """
    previous_ids = previous.ids if previous else pa.array([], pa.string())
    stored_ids = pc.unique(stored_links["product_id"])
    known_ids = pc.unique(pa.concat_arrays([previous_ids, stored_ids]))
    missing_ids = known_ids.filter(~is_member(known_ids, snapshot.ids)).to_pylist()
    if not missing_ids:
        return {}
    added_ids = snapshot.ids.filter(~is_member(snapshot.ids, previous_ids)).to_pylist()

    new_ids = _match_ids(missing_ids, added_ids, normalise_id)
    if len(new_ids) < MIN_CHANGED_COUNT and set(new_ids).isdisjoint(stored_ids.to_pylist()):
        new_ids = {}
    other_matches = [_match_affixed_ids(missing_ids, added_ids)]
    if previous:
        other_matches.append(_match_content(previous, snapshot))
        other_matches.append(_match_returned_links(previous, snapshot, stored_links))
    for matches in other_matches:
        used_ids = set(new_ids.values())
        new_ids = {old: new for old, new in matches.items() if new not in used_ids} | new_ids
    return dict(sorted(new_ids.items()))


def normalise_id(product_id: str) -> tuple[str, ...]:
    """Return `product_id` without case, punctuation, zero padding and number formatting."""
    text = product_id.casefold().strip("'\"= ")
    if _GROUPED_INTEGER.fullmatch(text):
        text = text.replace(",", "")
    elif _FLOAT.fullmatch(text):
        text = f"{Decimal(text.replace(',', '.')).normalize():f}"
    return tuple(token.lstrip("0") for token in _TOKEN.findall(text)) or (text,)


def _match_affixed_ids(missing_ids: list[str], added_ids: list[str]) -> dict[str, str]:
    """Match ids that gained or lost a prefix or suffix, such as `17` and `SKU-17`."""

    def extract_numbers(product_id: str) -> tuple[str, ...]:
        return tuple(filter(_DIGITS.fullmatch, normalise_id(product_id)))

    matches = {}
    for old_id, new_id in _match_ids(missing_ids, added_ids, extract_numbers).items():
        old_tokens, new_tokens = set(normalise_id(old_id)), set(normalise_id(new_id))
        if old_tokens <= new_tokens or new_tokens <= old_tokens:
            matches[old_id] = new_id
    min_count = MIN_MATCHED_FRACTION * min(len(missing_ids), len(added_ids))
    return matches if len(matches) >= max(min_count, MIN_CHANGED_COUNT) else {}


def _match_content(previous: ProductSnapshot, snapshot: ProductSnapshot) -> dict[str, str]:
    """Match missing and added products with equal pairs, if much of the catalogue matches so."""
    is_missing = ~is_member(previous.ids, snapshot.ids)
    is_added = ~is_member(snapshot.ids, previous.ids)
    min_count = max(
        MIN_CHANGED_COUNT,
        MIN_MATCHED_FRACTION * is_missing.sum(),
        MIN_CATALOGUE_FRACTION * len(previous.ids),
    )
    if is_missing.sum() < min_count:
        return {}
    missing_ids = previous.ids.filter(is_missing).to_pylist()
    added_ids = snapshot.ids.filter(is_added).to_pylist()
    fingerprints = dict(zip(missing_ids, previous.fingerprints[is_missing].tolist(), strict=True))
    fingerprints.update(zip(added_ids, snapshot.fingerprints[is_added].tolist(), strict=True))
    matches = _match_ids(missing_ids, added_ids, fingerprints.__getitem__)
    return matches if len(matches) >= min_count else {}


def _match_returned_links(
    previous: ProductSnapshot, snapshot: ProductSnapshot, stored_links: pa.Table
) -> dict[str, str]:
    """Match ids that `apply` read in another format than both runs, where their link returned."""
    stored_ids = stored_links["product_id"]
    is_known = is_member(stored_ids, snapshot.ids) | is_member(stored_ids, previous.ids)
    if is_known.all():
        return {}
    added_links = snapshot.links.join(
        previous.links, ["product_id", "scene"], join_type="left anti"
    )
    ids_by_link = {
        (normalise_id(link["product_id"]), link["scene"]): link["product_id"]
        for link in added_links.to_pylist()
    }
    unknown_links = stored_links.filter(~is_known)
    matches = {}
    for old_id, scene in zip(*unknown_links.to_pydict().values(), strict=True):
        if new_id := ids_by_link.get((normalise_id(old_id), scene)):
            matches[new_id] = old_id
    return {old_id: new_id for new_id, old_id in matches.items()}


def _match_ids(
    old_ids: Iterable[str], new_ids: Iterable[str], get_key: Callable[[str], Hashable]
) -> dict[str, str]:
    """Pair the ids whose key is unique among both `old_ids` and `new_ids`."""
    old_index, new_index = _index_unique(old_ids, get_key), _index_unique(new_ids, get_key)
    return {old_id: new_index[key] for key, old_id in old_index.items() if key in new_index}


def _index_unique(ids: Iterable[str], get_key: Callable[[str], Hashable]) -> dict[Hashable, str]:
    """Return `ids` by `get_key(id)`, without those whose key is not unique."""
    index: dict[Hashable, str | None] = {}
    for product_id in ids:
        key = get_key(product_id)
        index[key] = None if key in index else product_id
    return {key: product_id for key, product_id in index.items() if product_id is not None}


@dataclass(frozen=True)
class _Product:
    title: str
    word_pairs: frozenset[int]
    property_pairs: frozenset[int]

    @property
    def pairs(self) -> frozenset[int]:
        return self.word_pairs | self.property_pairs


def find_reused_ids(
    previous: ProductSnapshot, snapshot: ProductSnapshot, max_fraction: float
) -> str | None:
    """Describe the change if over `max_fraction` of the common ids now name another product.

    A product is another one if neither its title nor its properties resemble the earlier ones.
    """
    common_ids = snapshot.ids.filter(is_member(snapshot.ids, previous.ids)).sort()
    sampled_ids = common_ids[:: max(math.ceil(len(common_ids) / SAMPLE_SIZE), 1)]
    before, after = _read_products(previous, sampled_ids), _read_products(snapshot, sampled_ids)
    weights = _compute_pair_weights(before, after)
    reused_ids = [key for key in sorted(after) if _is_replaced(before[key], after[key], weights)]
    if len(reused_ids) < MIN_REUSED_COUNT or len(reused_ids) <= max_fraction * len(after):
        return None
    example_id = reused_ids[0]
    old_title, new_title = before[example_id].title, after[example_id].title
    example = f"{example_id} has other properties"
    if old_title != new_title:
        example = f"{example_id} was {old_title!r} and is now {new_title!r}"
    return (
        f"{len(reused_ids) / len(after):.0%} of the {len(common_ids):,} ids that both catalogues "
        f"have now name other products: {example}."
    )


def _read_products(snapshot: ProductSnapshot, ids: pa.Array) -> dict[str, _Product]:
    """Return the title and pairs, by id, of the products of `snapshot` in `ids`."""
    products = {}
    for batch in read_parquet_batches(
        snapshot.directory / artifacts.PRODUCTS, ["id", "title", "pairs"]
    ):
        for row in batch.filter(is_member(batch["id"], ids)).to_pylist():
            title, pairs = row["title"] or "", frozenset(row["pairs"] or ())
            words = {
                Pair("word", value=form).id()
                for word, _ in tokenise_title(title)
                for form in (word, singularise_word(word))
            }
            products[row["id"]] = _Product(title, pairs & words, pairs - words)
    return products


def _compute_pair_weights(
    before: Mapping[str, _Product], after: Mapping[str, _Product]
) -> dict[int, float]:
    """Return the inverse document frequency of each pair that occurs in `before` and in `after`.

    Other pairs have no weight, so a new column or a translation does not make products differ.
    """
    old_counts, new_counts = (
        Counter(pair for product in products.values() for pair in product.pairs)
        for products in (before, after)
    )
    return {
        pair: math.log(len(after) / max(old_counts[pair], new_counts[pair]))
        for pair in old_counts.keys() & new_counts.keys()
    }


def _is_replaced(old: _Product, new: _Product, weights: Mapping[int, float]) -> bool:
    """Compare title words and properties separately, by their weighted Dice coefficients."""
    similarities = []
    for old_pairs, new_pairs in (
        (old.word_pairs, new.word_pairs),
        (old.property_pairs, new.property_pairs),
    ):
        total_weight = sum(weights.get(pair, 0) for pair in [*old_pairs, *new_pairs])
        if total_weight:
            common_weight = sum(weights.get(pair, 0) for pair in old_pairs & new_pairs)
            similarities.append(2 * common_weight / total_weight)
    if similarities:
        return max(similarities) < MIN_SIMILARITY
    return 2 * len(old.pairs & new.pairs) < MIN_SIMILARITY * (len(old.pairs) + len(new.pairs))
