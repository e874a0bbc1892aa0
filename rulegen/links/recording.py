"""Decides which predicted links may be written, and records them with their label."""

from collections.abc import Iterable
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.product import PreparedProduct
from rulegen.errors import CatalogueError, WorkspaceError
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.finder import ANSWER_RULE_IDS
from rulegen.links.keys import NOT_FOUND, KeyIndex, list_links
from rulegen.links.labels import LABEL_COLUMNS, strip_predicted_links
from rulegen.links.predictions import PredictedLinks
from rulegen.rules.products import get_labelled_mask
from rulegen.store import Store
from rulegen.store.links import Link, LinkColumns, PredictedLink
from rulegen.store.records import LinkState
from rulegen.workspace import Run, artifacts

# With its scene, an id must fit in a PostgreSQL index row of 2,704 bytes.
MAX_ID_BYTES = 1000


class SceneData(Enum):
    """What a file says about scenes, which decides what the absence of a link means."""

    NO_COLUMN = auto()
    """Nothing, so only removals that are already recorded count."""
    EMPTY_COLUMN = auto()
    """A predicted link that had returned is gone."""
    HAS_LINKS = auto()
    """The file is an export, so a link that people had made is gone too."""

    @classmethod
    def detect(cls, has_scene_column: bool, has_links: bool) -> SceneData:
        if not has_scene_column:
            return cls.NO_COLUMN
        return cls.HAS_LINKS if has_links else cls.EMPTY_COLUMN


class LinkHistory:
    """What the store and the current run know of links, when new ones are predicted.

    Its methods take `matches`, a table of `finder.MATCH_SCHEMA`.
    """

    def __init__(self, store: Store, run: Run, predicted: PredictedLinks) -> None:
        self.predicted = predicted
        self.exempt = KeyIndex.from_tuples(store.links.list_exempt())
        batches = _read_labels(run)
        self.positives = KeyIndex(map(list_links, batches))
        self._products = KeyIndex([batch["id"]] for batch in batches)
        self._labelled = KeyIndex(
            [batch["id"].filter(get_labelled_mask(batch))] for batch in batches
        )
        removed, in_shop = (
            KeyIndex([predicted.table.filter(predicted.has_state(*states)).columns[:2]])
            for states in ([LinkState.REMOVED], [LinkState.RETURNED, LinkState.STALE])
        )
        self._removed_if_absent = {
            SceneData.NO_COLUMN: [removed],
            SceneData.EMPTY_COLUMN: [removed, in_shop],
            SceneData.HAS_LINKS: [removed, in_shop, self.positives],
        }

    def is_removed(self, matches: pa.Table, scene_data: SceneData) -> np.ndarray:
        """Flag the absent links that somebody has taken out of the shop."""
        indexes = self._removed_if_absent[scene_data]
        return _is_absent_and_in(matches, indexes)

    def is_exempt(self, matches: pa.Table) -> np.ndarray:
        """Flag the absent links that a person has barred."""
        return _is_absent_and_in(matches, [self.exempt])

    def is_blocked(self, link: Link, scene_data: SceneData) -> bool:
        """Return whether one absent `link` is exempt or removed."""
        indexes = self.exempt, *self._removed_if_absent[scene_data]
        return any(link in index for index in indexes)

    def is_positive(self, link: Link) -> bool:
        return link in self.positives

    def is_product_labelled(self, product: PreparedProduct) -> bool:
        """Return whether people have labelled one `product`, now or in the current run."""
        links = ((product.id, scene) for scene in product.scenes)
        has_positive = any(link not in self.predicted.index for link in links)
        return has_positive or product.has_other_tags or (product.id,) in self._labelled

    def label_new_links(self, matches: pa.Table, products: pa.RecordBatch) -> LinkColumns:
        """Return the records of `matches`, which are being written for `products`.

        A file with no scene column hides the links that people made. Those are not recorded.
        """
        if (is_positive := self.positives.contains(*matches.columns[:2])).any():
            matches = matches.filter(~is_positive)
        products = strip_predicted_links(products, self.predicted)
        labelled_ids = products["id"].filter(get_labelled_mask(products)).cast(pa.string())
        is_negative = self._labelled.contains(matches["product_id"])
        is_negative |= pc.is_in(matches["product_id"], labelled_ids).to_numpy()
        return _to_columns(matches, ~is_negative)

    def list_new_titles(self, links: pa.Table, products: pa.RecordBatch) -> list[tuple[str, str]]:
        """Return the id and title of each of `products` that has `links` and that the run lacks."""
        product_ids = products["id"].cast(pa.string())
        products = products.filter(pc.is_in(product_ids, links["product_id"].combine_chunks()))
        products = products.filter(~self._products.contains(products["id"]))
        titles = products["title"].fill_null("").to_pylist()
        return list(zip(products["id"].to_pylist(), titles, strict=True))

    def find_changed_rules(self, matches: pa.Table) -> list[PredictedLink]:
        """Return the recorded links among `matches` whose rules have changed.

        Removed links are included, or an edited rule would inherit only the correct ones.
        """
        if not len(self.predicted):
            return []
        matches = matches.filter(~pc.field("rule_id").isin(ANSWER_RULE_IDS))
        rows = self.predicted.index.find_rows(matches["product_id"], matches["scene"])
        matches = matches.filter(rows != NOT_FOUND)
        recorded = self.predicted.table.take(rows[rows != NOT_FOUND])
        is_changed = pc.or_(
            *(pc.not_equal(matches[name], recorded[name]) for name in ("rule_id", "other_rule_ids"))
        )
        is_censored = recorded["is_censored"].filter(is_changed).to_numpy()
        columns = _to_columns(matches.filter(is_changed), is_censored)
        return list(map(PredictedLink, *columns, strict=True))


def validate_product_ids(product_ids: Iterable[str], source_name: str) -> None:
    """Raise `CatalogueError` for an id that the store cannot hold."""
    for product_id in product_ids:
        if "\0" in product_id:
            raise CatalogueError(
                f"{source_name}: the product id {product_id[:80]!r} contains a NUL character. "
                "Remove it from the id, and export the file again."
            )
        if (byte_count := len(product_id.encode())) > MAX_ID_BYTES:
            raise CatalogueError(
                f"{source_name}: the product id that begins {product_id[:40]!r} has "
                f"{byte_count:,} bytes, and the limit is {MAX_ID_BYTES:,}. Shorten it, or check "
                "that the id column holds ids."
            )


def _is_absent_and_in(matches: pa.Table, indexes: list[KeyIndex]) -> np.ndarray:
    is_indexed = np.any([index.contains(*matches.columns[:2]) for index in indexes], axis=0)
    return is_indexed & ~matches["is_present"].to_numpy()


def _to_columns(matches: pa.Table, is_censored: np.ndarray) -> LinkColumns:
    return [
        *(matches[name].to_pylist() for name in PredictedLink._fields[:4]),
        is_censored.tolist(),
    ]


def _read_labels(run: Run) -> list[pa.RecordBatch]:
    """Read the ids and scenes of the products of `run`. Without them, provenance is unknown."""
    directory = run.get_path(artifacts.PRODUCTS)
    try:
        batches = list(read_parquet_batches(directory, LABEL_COLUMNS))
    except pa.ArrowInvalid:
        batches = []
    if sum(batch.num_rows for batch in batches) != run.load(artifacts.SUMMARY).products:
        raise WorkspaceError(
            f"{directory} is missing or damaged, so people's links cannot be told from predicted "
            "ones. `rulegen run CATALOGUE` makes a new run, and keeps every decision."
        )
    return batches
