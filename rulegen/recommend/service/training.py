"""Trains a workspace's recommender from an event log, a catalogue and the approved rules."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from rulegen.catalogue.preparation import PreparedCatalogue, prepare_catalogue
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.vocabulary import VocabularyEntry, read_vocabulary
from rulegen.config.settings import Settings
from rulegen.console import show_progress
from rulegen.errors import CatalogueError
from rulegen.graph.catalogue_graph import SCENE_RELATION, get_relation_name, is_graph_entity
from rulegen.io import spark
from rulegen.io.dataframes import create_scratch_directory, materialise_frame
from rulegen.io.parquet import read_parquet_batches
from rulegen.io.paths import resolve_source
from rulegen.links.demo_guard import DemoGuard
from rulegen.links.keys import KeyIndex
from rulegen.recommend.event_files import EventTable, read_event_table
from rulegen.recommend.event_log import build_event_log, infer_catalogue, list_product_references
from rulegen.recommend.histories import EventLog
from rulegen.recommend.knowledge import ProductKnowledge, create_empty_knowledge
from rulegen.recommend.model import require_min_history, train_recommender
from rulegen.recommend.product_join import ProductJoin, build_sku_index
from rulegen.recommend.service.queries import MODEL_DIRECTORY_NAME, MODEL_FILE_NAME
from rulegen.recommend.training import (
    KNOWLEDGE_REWARD_METRIC,
    LOSS_METRIC,
    SEQUENCE_REWARD_METRIC,
    VALID_NDCG_METRIC,
)
from rulegen.rules.matching import RuleLinker
from rulegen.rules.pair import Pair
from rulegen.rules.products import PRODUCT_SCHEMA, PairEncoder, encode_links
from rulegen.rules.rule import Rule
from rulegen.store import Store
from rulegen.store.current_run import open_current_run
from rulegen.training.checkpoints import Checkpoint, compute_fingerprint, save_tensor_file
from rulegen.training.loop import plot_training_curves, require_device
from rulegen.workspace import Workspace, artifacts

logger = logging.getLogger(__name__)

_MIN_PAIR_PRODUCT_COUNT = 2
_PLOTTED_METRICS = [LOSS_METRIC, SEQUENCE_REWARD_METRIC, KNOWLEDGE_REWARD_METRIC, VALID_NDCG_METRIC]


@dataclass(frozen=True)
class _CatalogueSubset:
    """The catalogue's products that a log names, with their feature pairs."""

    source_name: str
    products: pa.Table
    pairs: list[Pair]
    scene_names: dict[str, str]
    """Display names by scene key."""


def _load_approved_rules(
    workspace: Workspace, catalogue: Any
) -> tuple[list[Rule], KeyIndex, CatalogueSchema | None]:
    """Return the approved rules, the blocked links and, if there are rules, their run's schema.

    Raise WorkspaceError if the rules are the demo's and `catalogue` is not.
    """
    workspace.create()
    with Store.open(workspace) as store:
        rules = [stored.rule for stored in store.rules.list_active()]
        blocked_links = KeyIndex.from_tuples(store.links.list_blocked())
        if not rules:
            return rules, blocked_links, None
        run = open_current_run(workspace, store)
    DemoGuard(run).check_catalogue(resolve_source(catalogue))
    return rules, blocked_links, run.load(artifacts.SCHEMA)


def _build_knowledge(
    subset: _CatalogueSubset, ids: list[str], rules: list[Rule], blocked_links: KeyIndex
) -> ProductKnowledge:
    """Return the features in `subset` of the products `ids`.

    They include the links that `rules` predict, except for `blocked_links`.
    """
    products, pairs = subset.products, subset.pairs
    display_names = {rule.scene: rule.shown_scene for rule in rules}
    display_names |= subset.scene_names
    scene_keys = sorted(display_names)
    links = encode_links(products, scene_keys)
    if rules:
        rows, columns = RuleLinker(rules, scene_keys)(products).nonzero()
        allowed_mask = ~blocked_links.contains(
            products["id"].take(rows), pa.array(scene_keys).take(columns)
        )
        links = links + csr_array((allowed_mask, (rows, columns)), shape=links.shape)
    # Products that the catalogue lacks map to an extra, empty row.
    product_rows = (
        pc.index_in(pa.array(ids, pa.string()), products["id"])
        .fill_null(products.num_rows)
        .to_numpy()
    )
    feature_matrix = hstack([links, PairEncoder(pairs)(products)], format="csr")
    feature_matrix.resize(products.num_rows + 1, feature_matrix.shape[1])
    feature_matrix.eliminate_zeros()
    _, pair_relations = np.unique([get_relation_name(pair) for pair in pairs], return_inverse=True)
    titles, link_counts = [*products["title"].to_pylist(), ""], links.sum(axis=0)
    return ProductKnowledge(
        feature_matrix=feature_matrix[product_rows],
        feature_relations=np.append(
            np.full(len(scene_keys), SCENE_RELATION), pair_relations + 1
        ).astype(np.int64),
        titles=[titles[index] or "" for index in product_rows],
        in_catalogue_mask=product_rows < products.num_rows,
        scene_columns={
            display_names[key]: index for index, key in enumerate(scene_keys) if link_counts[index]
        },
    )


def _prepare_products(
    workspace: Workspace,
    catalogue: Any,
    join: ProductJoin,
    settings: Settings,
    schema: CatalogueSchema | None,
) -> _CatalogueSubset:
    """Return the products of `catalogue` that `join` selects. `schema` is inferred if None."""
    with create_scratch_directory(workspace.root / artifacts.SCRATCH) as scratch:
        session = spark.get_spark_session(settings.spark)
        prepared = prepare_catalogue(session, catalogue, settings.catalogue, scratch, schema)
        materialise_frame(prepared.products, scratch / "products")
        materialise_frame(prepared.vocabulary, scratch / "vocabulary")
        tables = [PRODUCT_SCHEMA.empty_table()]
        for batch in read_parquet_batches(scratch / "products"):
            tables.append(join.filter_products(pa.table(batch).cast(PRODUCT_SCHEMA)))
        products = pa.concat_tables(tables).combine_chunks()
        pair_ids = pc.unique(pc.list_flatten(products["pairs"])).to_numpy()
        vocabulary = read_vocabulary(scratch / "vocabulary", pair_ids, _MIN_PAIR_PRODUCT_COUNT)
        pairs = _select_feature_pairs(prepared, list(vocabulary.values()))
    scene_names = {scene.key: scene.shown for scene in prepared.summary.scenes}
    return _CatalogueSubset(prepared.summary.source, products, pairs, scene_names)


def _select_product_column(
    references_by_column: dict[str, list[str]], joined_references: Collection[str]
) -> str:
    """Return the first column of `references_by_column` that mostly has `joined_references`.

    If there is none, return the first that has any, or else the first.
    """

    def rank_column(column: str) -> tuple[bool, bool]:
        references = references_by_column[column]
        joined_count = sum(reference in joined_references for reference in references)
        return 2 * joined_count > len(references), joined_count > 0

    return max(references_by_column, key=rank_column)


def _join_catalogue(
    workspace: Workspace,
    table: EventTable,
    log: EventLog,
    catalogue: Any,
    settings: Settings,
    from_log: bool,
) -> tuple[EventLog, ProductKnowledge]:
    """Return the `log` of `table` with the ids of `catalogue`, and its products' knowledge.

    If rules are approved, the current run's schema is used. `from_log` says that `catalogue` was
    inferred from `table`, so the schema's id and title columns do not apply.
    """
    rules, blocked_links, schema = _load_approved_rules(workspace, catalogue)
    if from_log:
        if schema:
            schema = schema.model_copy(update={"id_column": None, "title_column": None})
        subset = _prepare_products(
            workspace, catalogue, ProductJoin(log.products), settings, schema
        )
        return log, _build_knowledge(subset, log.products, rules, blocked_links)

    references_by_column = {
        column: list_product_references(table.with_product_column(column))
        for column in table.candidates_by_role["product"]
    }
    join = ProductJoin(set().union(*references_by_column.values()))
    subset = _prepare_products(workspace, catalogue, join, settings, schema)
    column = _select_product_column(
        references_by_column, join.match_references(subset.products).keys()
    )
    ids_by_reference = ProductJoin(references_by_column[column]).resolve_references(subset.products)
    aliases = {name: value for name, value in ids_by_reference.items() if name != value}
    if column != table.columns_by_role["product"]:
        logger.info(f"The catalogue matches the column '{column}', so it names the products.")
    if aliases or column != table.columns_by_role["product"]:
        log = build_event_log(table.with_product_column(column), settings.events, ids_by_reference)
        require_min_history(log, table.source_name)
    knowledge = _build_knowledge(subset, log.products, rules, blocked_links)
    if not knowledge.in_catalogue_mask.any():
        raise CatalogueError(
            f"{subset.source_name} has none of the log's products, such as {log.products[0]!r}, "
            "as an id, a SKU or a title. Check that --id-column and --product-column name the "
            "same kind of id."
        )
    purchased_ids = set(log.products)
    product_ids_by_sku = {
        sku: product_id
        for sku, product_id in (build_sku_index(subset.products) | aliases).items()
        if product_id in purchased_ids and sku != product_id
    }
    return replace(log, product_ids_by_sku=product_ids_by_sku), knowledge


def _select_feature_pairs(
    prepared: PreparedCatalogue, entries: Sequence[VocabularyEntry]
) -> list[Pair]:
    """Return the bounded ranges of `prepared`, and the `entries` that not every product has."""
    ranges = prepared.build_range_pairs()
    informative_pairs = [
        entry.pair for entry in entries if entry.product_count < prepared.summary.products
    ]
    return sorted(filter(is_graph_entity, [*informative_pairs, *ranges]), key=Pair.key)


def train_from_events(
    workspace: Workspace, events: Any, catalogue: Any, settings: Settings, restart: bool
) -> dict[str, Any]:
    """Train and save a recommender. Return the event counts and the validation score.

    `events` and `catalogue` are paths or data frames. `restart` discards any checkpoint.
    """
    require_device(settings.device)
    log, knowledge = read_training_inputs(workspace, events, catalogue, settings)
    count_texts = (
        f"{name.replace('_', ' ')} {count:,}" for name, count in log.counts.items() if count
    )
    logger.info(f"The log: {', '.join(count_texts)}.")
    directory, feature_matrix = workspace.root / MODEL_DIRECTORY_NAME, knowledge.feature_matrix
    arrays = (
        *log.histories,
        feature_matrix.indices,
        feature_matrix.indptr,
        knowledge.feature_relations,
    )
    fingerprint = compute_fingerprint(
        *arrays, settings.recommend.model_dump_json(), str(settings.seed)
    )
    checkpoint = Checkpoint(directory / "checkpoints", fingerprint)
    if restart:
        checkpoint.delete_directory()
    model = train_recommender(
        log, knowledge, settings.recommend, settings.seed, settings.device, checkpoint
    )
    save_tensor_file(directory / MODEL_FILE_NAME, model.to_dict())
    plot_training_curves(model.training_log, _PLOTTED_METRICS, directory / "training.png")
    best_ndcg = max(metrics[VALID_NDCG_METRIC] for metrics in model.training_log)
    return log.counts | {
        "repeats": model.policy.allow_repeats,
        "valid_ndcg_at_10": best_ndcg,
        "plot": str(directory / "training.png"),
    }


def read_training_inputs(
    workspace: Workspace, events: Any, catalogue: Any, settings: Settings
) -> tuple[EventLog, ProductKnowledge]:
    """Return the event log of `events`, and its products' knowledge from `catalogue`.

    If `catalogue` is None, it is inferred from the log's columns.
    """
    with show_progress("Reading the log"):
        # With two files, the file format options apply to the catalogue only.
        file_settings = settings.catalogue if catalogue is None else type(settings.catalogue)()
        table = read_event_table(events, settings.events, file_settings)
        log = build_event_log(table, settings.events)
    logger.info(
        "Columns: "
        + ", ".join(f"{role} '{name}'" for role, name in table.columns_by_role.items())
        + "."
    )
    require_min_history(log, table.source_name)
    from_log = catalogue is None
    if from_log and (catalogue := infer_catalogue(table)) is None:
        logger.warning("the log has no product columns, so no graph guides it. Give a --catalogue.")
        return log, create_empty_knowledge(len(log.products))
    if from_log:
        columns = ", ".join(catalogue.columns[1:])
        logger.info(f"With no --catalogue, the log's own columns describe products: {columns}.")
        catalogue_settings = settings.catalogue.model_copy(
            update={"id_column": "id", "title_column": None, "links": None}
        )
        settings = settings.model_copy(update={"catalogue": catalogue_settings})
    with show_progress("Reading the catalogue"):
        log, knowledge = _join_catalogue(workspace, table, log, catalogue, settings, from_log)
    if from_log:
        knowledge = replace(knowledge, in_catalogue_mask=np.ones_like(knowledge.in_catalogue_mask))
    log.counts["products_not_in_catalogue"] = int((~knowledge.in_catalogue_mask).sum())
    return log, knowledge
