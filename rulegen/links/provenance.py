"""Resolves the provenance of a run's links, once its catalogue is prepared."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from rulegen.catalogue.sample import Sample
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.delivery import MassLoss, Observation, advance_states
from rulegen.links.keys import KeyIndex, list_links
from rulegen.links.labels import encode_cells
from rulegen.links.predictions import (
    VERDICT_SCHEMA,
    PredictedLinks,
    load_answered_links,
    load_verdicts,
    read_predictions,
    read_table,
    read_verdicts,
    write_table,
)
from rulegen.rules.products import PairEncoder, get_labelled_mask
from rulegen.store import Store
from rulegen.store.link_keys import LINK_KEY_SCHEMA
from rulegen.store.links import Link
from rulegen.store.records import LinkState
from rulegen.workspace import Run, artifacts

MAX_FEEDBACK_ONLY_PRODUCTS = 20_000
_KEY_COLUMNS = ["product_id", "scene"]


@dataclass(frozen=True)
class RunProvenance:
    """The predicted links before and after a run's export, and what that export shows of them."""

    before: PredictedLinks
    after: PredictedLinks
    observation: Observation
    mass_loss: MassLoss | None

    @property
    def censored(self) -> pa.Table:
        mask = self.observation.has_product & self.after.get_column("is_censored")
        return self.after.table.filter(mask).select(_KEY_COLUMNS)

    @property
    def removed(self) -> pa.Table:
        mask = self.observation.has_product & self.after.has_state(LinkState.REMOVED)
        return self.after.table.filter(mask).select(_KEY_COLUMNS)


def resolve_provenance(run: Run) -> RunProvenance:
    """Compare the snapshot of `run` with its prepared products and returned links."""
    links = read_predictions(run)
    products = read_parquet_batches(run.get_path(artifacts.PRODUCTS), ["id"]) if len(links) else ()
    observation = Observation(
        has_product=KeyIndex(batch.columns for batch in products).contains(
            links.table["product_id"]
        ),
        has_link=links.build_mask(
            batch.columns for batch in read_parquet_batches(run.get_path(artifacts.RETURNED_LINKS))
        ),
    )
    after, mass_loss = advance_states(links, observation)
    return RunProvenance(links, after, observation, mass_loss)


def write_label_masks(run: Run, provenance: RunProvenance) -> None:
    """Write the censored and the removed links of the products of `run`, for later readers."""
    for name, table in (
        (artifacts.CENSORED_LINKS, provenance.censored),
        (artifacts.REMOVED_LINKS, provenance.removed),
    ):
        if table.num_rows:
            write_table(table, run.get_path(name) / "links.parquet")


def resolve_feedback(run: Run, previous_run: Run | None, provenance: RunProvenance) -> pa.Table:
    """Return the verdicts that are labels for learning. Of two human actions, the later wins.

    A confirmation counts while the export has the link, and a yes also until `apply` delivers it.
    An exemption or a no counts unless people made the link after it.
    """
    verdicts = read_verdicts(run)
    if not verdicts.num_rows:
        return verdicts
    keys = verdicts["product_id"], verdicts["scene"]
    products = read_parquet_batches(run.get_path(artifacts.PRODUCTS), ["id", "scenes"])
    is_positive = KeyIndex(map(list_links, products)).contains(*keys)
    returned = provenance.before.table.filter(provenance.observation.has_link)
    is_returned = KeyIndex([returned.select(_KEY_COLUMNS).columns]).contains(*keys)
    is_exempt = pc.equal(verdicts["verdict"], "exempt").to_numpy()
    answered_links = read_table(run.get_path(artifacts.ANSWERED_LINKS), LINK_KEY_SCHEMA)
    was_absent_at_answer = KeyIndex([answered_links.columns]).contains(*keys)
    is_removed = KeyIndex([provenance.removed.columns]).contains(*keys)
    is_confirmed = is_returned | (was_absent_at_answer & ~is_removed & ~is_positive)
    is_overruled = is_positive & (
        was_absent_at_answer | _was_absent_after_verdict(verdicts, previous_run)
    )
    # The next run needs to know which exempt links were in the shop before their exemption.
    write_table(
        verdicts.filter(is_exempt & is_positive & ~is_overruled),
        run.get_path(artifacts.EXEMPT_POSITIVES),
    )
    return verdicts.filter(np.where(is_exempt, ~is_overruled, is_confirmed))


def list_standing_exemptions(store: Store, run: Run) -> list[Link]:
    """Return the exempt links, except those that people may have made after their exemption.

    `run` is the current run. As in `resolve_feedback`, the later human action wins.
    """
    verdicts = load_verdicts(store).filter(pc.field("verdict") == "exempt")
    was_absent = KeyIndex([load_answered_links(store).columns]).contains(*verdicts.columns[:2])
    verdicts = verdicts.filter(~(was_absent | _was_absent_after_verdict(verdicts, run)))
    return list(zip(*(verdicts[name].to_pylist() for name in _KEY_COLUMNS), strict=True))


def add_feedback(sample: Sample, product_ids: pa.Array, feedback: pa.Table, run: Run) -> Sample:
    """Return `sample` with the labels of `feedback`, and rows for its unlabelled products.

    `product_ids` are those of the sample's rows.
    """
    if not feedback.num_rows:
        return sample
    products = _read_unlabelled_products(run, KeyIndex([[feedback["product_id"]]]))
    product_ids = pa.concat_arrays(
        [product_ids.cast(pa.string()), products["id"].combine_chunks().cast(pa.string())]
    )
    scenes = [scene.key for scene in sample.scenes]
    no_links = csr_array((products.num_rows, len(scenes)), dtype=bool)
    confirmed, exempted = (
        encode_cells(feedback.filter(pc.field("verdict") == verdict), product_ids, scenes)
        for verdict in ("confirmed", "exempt")
    )
    return replace(
        sample,
        pair_matrix=vstack([sample.pair_matrix, PairEncoder(sample.pairs)(products)], format="csr"),
        links=vstack([sample.links, no_links], format="csr"),
        censored=vstack([sample.censored, no_links], format="csr"),
        group=np.append(sample.group, products["group"].to_numpy()),
        weight=np.append(sample.weight, np.ones(products.num_rows, sample.weight.dtype)),
        feedback_only_mask=np.arange(len(product_ids)) >= len(sample.group),
        confirmed=confirmed,
        exempted=exempted,
    )


def _read_unlabelled_products(run: Run, product_index: KeyIndex) -> pa.Table:
    batches = [
        batch.filter(~get_labelled_mask(batch) & product_index.contains(batch["id"]))
        for batch in read_parquet_batches(run.get_path(artifacts.PRODUCTS))
    ]
    products = pa.Table.from_batches(batches).sort_by([("group", "ascending"), ("id", "ascending")])
    return products.slice(0, MAX_FEEDBACK_ONLY_PRODUCTS).combine_chunks()


def _was_absent_after_verdict(verdicts: pa.Table, previous_run: Run | None) -> np.ndarray:
    """Flag the verdicts that `previous_run` already had, with no earlier link against them."""
    if previous_run is None:
        return np.zeros(verdicts.num_rows, bool)
    try:
        tables = [
            read_table(previous_run.get_path(name), VERDICT_SCHEMA)
            for name in (artifacts.LINK_VERDICTS, artifacts.EXEMPT_POSITIVES)
        ]
    except pa.ArrowInvalid:  # A damaged run must not block the run that replaces it.
        return np.zeros(verdicts.num_rows, bool)
    known, contradicted = (
        KeyIndex([table.columns]).contains(*verdicts.columns) for table in tables
    )
    return known & ~contradicted
