"""The source of `label-issue` questions. A run's issues are ranked on first use, and cached."""

import logging
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from rulegen.catalogue.sample import FOLD_COUNT, Sample
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.keys import KeyIndex
from rulegen.links.label_queue.cache import load_cached_table
from rulegen.links.label_queue.context import QueueContext
from rulegen.links.label_queue.issue_ranking import LabelMatrices, find_evidence, rank_label_issues
from rulegen.links.labels import encode_cells
from rulegen.links.predictions import load_verdicts, read_verdicts
from rulegen.rules.products import PairEncoder, encode_links, get_labelled_mask
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.store.questions import Question, QuestionKind
from rulegen.workspace import Run, artifacts

logger = logging.getLogger(__name__)

ISSUE_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("product_id", "title", "scene", "condition")),
        ("is_linked", pa.bool_()),
        *((name, pa.float64()) for name in ("probability", "error_log_odds")),
        *((name, pa.int64()) for name in ("product_count", "link_count")),
    ]
)
"""`condition` is the text of a pair, and the counts are those of `find_evidence`."""
_MIN_STORED_QUESTION_COUNT = 200
"""A short request must not delete the questions that another reviewer is answering."""
_LINK_SCHEMA = pa.schema([("product_id", pa.string()), ("scene", pa.string())])


def list_label_issues(context: QueueContext, scene: str | None, limit: int) -> list[Question]:
    """Store and return the `limit` most likely errors of `scene`, or of all scenes."""
    issues = _list_open_issues(context)
    if scene is not None:
        issues = issues.filter(pc.field("scene") == scene)
    questions = [
        Question(
            QuestionKind.LABEL_ISSUE,
            issue["product_id"],
            issue["scene"],
            context.scene_names.get(issue["scene"], issue["scene"]),
            issue["title"] or "",
            CodedReason(
                ReasonCode.SIMILAR_PRODUCTS if issue["condition"] else ReasonCode.NO_SHARED_PAIR,
                {name: issue[name] for name in ("link_count", "product_count", "condition")},
            ),
            issue["is_linked"],
            issue["probability"],
            priority=issue["error_log_odds"],
        )
        for issue in issues.slice(0, max(limit, _MIN_STORED_QUESTION_COUNT)).to_pylist()
    ]
    context.store.questions.replace_open(QuestionKind.LABEL_ISSUE, questions, scene)
    return context.store.questions.list_questions(
        QuestionKind.LABEL_ISSUE, scene, is_answered=False, row_range=slice(0, limit)
    )


def load_label_issues(run: Run) -> pa.Table:
    """Return the issues of `run` as `ISSUE_SCHEMA`, the most likely error first."""
    # `scene rename` rewrites the run's files, which must invalidate the cache.
    scene_keys = sorted(scene.key for scene in run.load(artifacts.SUMMARY).scenes)
    find_issues = partial(_find_label_issues, run)
    return load_cached_table(run, f"issues {scene_keys}", ISSUE_SCHEMA, find_issues)


def _list_open_issues(context: QueueContext) -> pa.Table:
    """Return the current run's issues whose link has no verdict."""
    issues = load_label_issues(context.run)
    decided = KeyIndex([load_verdicts(context.store).select(_LINK_SCHEMA.names).columns])
    return issues.filter(~decided.contains(issues["product_id"], issues["scene"]))


def _find_label_issues(run: Run) -> pa.Table:
    logger.info("Ranking the label issues of run %s", run.id)
    run.require_intact_outputs([artifacts.PRODUCTS])
    sample = run.load(artifacts.SAMPLE)
    if not sample.pairs or not sample.scenes:
        return ISSUE_SCHEMA.empty_table()
    products, labels = _read_labels(run, sample)
    issues = rank_label_issues(labels)
    issues = issues.join(find_evidence(labels, issues, sample.pairs))
    products = products.take(issues["row"].to_numpy())
    issues = issues.assign(
        product_id=products["id"].to_pylist(),
        title=products["title"].to_pylist(),
        scene=[sample.scenes[column].key for column in issues["scene"]],
        condition=[str(sample.pairs[pair]) if pair >= 0 else "" for pair in issues["pair"]],
    )
    columns = [pa.array(issues[field.name].tolist(), field.type) for field in ISSUE_SCHEMA]
    return pa.table(columns, ISSUE_SCHEMA)


def _read_labels(run: Run, sample: Sample) -> tuple[pa.Table, LabelMatrices]:
    """Return the ids and titles of all labelled products of `run`, and their matrices."""
    encode_pairs, scenes = PairEncoder(sample.pairs), [scene.key for scene in sample.scenes]
    tables, pair_matrices, link_matrices = [], [], []
    for batch in read_parquet_batches(run.get_path(artifacts.PRODUCTS)):
        batch = batch.filter(get_labelled_mask(batch))
        tables.append(batch.select(["id", "title", "group"]))
        pair_matrices.append(encode_pairs(batch))
        link_matrices.append(encode_links(batch, scenes))
    products = pa.Table.from_batches(tables)
    # Training depends on the row order, which must not depend on Spark's partitions.
    order = pc.sort_indices(products["id"]).to_numpy()
    products = products.take(order).combine_chunks()
    pair_matrix, links = (
        vstack(matrices, format="csr")[order] for matrices in (pair_matrices, link_matrices)
    )

    def encode_table(table: pa.Table) -> csr_array:
        return encode_cells(table, products["id"].combine_chunks(), scenes)

    def encode_artifact(name: str) -> csr_array:
        batches = list(read_parquet_batches(run.get_path(name)))
        return encode_table(pa.Table.from_batches(batches, None if batches else _LINK_SCHEMA))

    verdicts = read_verdicts(run)
    confirmed, exempted = (
        encode_table(verdicts.filter(pc.field("verdict") == verdict))
        for verdict in ("confirmed", "exempt")
    )
    decided, censored = confirmed + exempted, encode_artifact(artifacts.CENSORED_LINKS)
    predicted = encode_artifact(artifacts.RETURNED_LINKS) + encode_artifact(artifacts.REMOVED_LINKS)
    return products, LabelMatrices(
        pair_matrix,
        links=(links + confirmed) > exempted,
        unknown=censored > decided,
        settled=censored + predicted + decided,
        folds=_find_groups(pair_matrix, products["group"].to_numpy(), sample) % FOLD_COUNT,
    )


def _find_groups(pair_matrix: csr_array, groups: np.ndarray, sample: Sample) -> np.ndarray:
    """Return `groups`, but the group in `sample` for each product with the pairs of a sampled one.

    The sample has split oversized groups, and merged those that share a description.
    """
    pair_hashes = np.array([pair.id() for pair in sample.pairs], np.int64)
    sample_groups = pd.Series(sample.group, sample.pair_matrix @ pair_hashes)
    sample_groups = sample_groups[~sample_groups.index.duplicated()]
    indices = sample_groups.index.get_indexer(pair_matrix @ pair_hashes)
    return np.where(indices >= 0, sample_groups.to_numpy()[indices], groups)
