"""The calls that a worker times. Each imports its libraries before its timed block."""

from collections import deque
from dataclasses import replace

import numpy as np

from baselines.speed.worker import CallContext

PYFIM_BODY_LENGTH = 4
PYFIM_MIN_HITS = 10
ESTIMATOR_ROW_COUNT = 10_000
MATCHED_PRODUCT_COUNT = 1000


def time_learning(context: CallContext) -> None:
    """Time the stages classify, mine and select.

    The same seed proposes the same rules again, so the counts of the measure stage stay valid.
    """
    from rulegen.pipeline.stages import classify, mine, select

    with context.stopwatch.time_block():
        classify.train_run_classifier(context.run)
        mine.mine_rules(context.run)
        select.select_rules(context.run)


def time_pyfim(context: CallContext) -> None:
    """Time PyFIM scene by scene on the longest bodies only, without confidences: a lower bound.

    A body needs the hits that rulegen's head coverage requires, and at least `PYFIM_MIN_HITS`.
    """
    from baselines.peers.exhaustive import mine_with_pyfim

    pair_matrix, links = context.encode_labelled_products()
    weights = np.ones(pair_matrix.shape[0])
    full_sample = replace(context.sample, pair_matrix=pair_matrix, links=links, weight=weights)
    min_hits = np.ceil(context.run.settings.min_head_coverage * links.sum(axis=0))
    batches = mine_with_pyfim(full_sample, min_hits.clip(min=PYFIM_MIN_HITS), PYFIM_BODY_LENGTH)
    with context.stopwatch.time_block():
        deque(batches, maxlen=0)


def time_project_run(context: CallContext) -> None:
    """Time `Project.run` in a new workspace, including its imports."""
    import rulegen

    with context.stopwatch.time_block():
        rulegen.Project(context.stopwatch.directory / "workspace").run(context.run.catalogue)


def time_matcher(context: CallContext) -> None:
    """Time `MATCHED_PRODUCT_COUNT` calls of a matcher, which records no link."""
    import rulegen

    matcher = rulegen.Project(context.workspace.location).matcher(
        include_candidates=True, trial=True
    )
    products = context.read_products(MATCHED_PRODUCT_COUNT)
    with context.stopwatch.time_block():
        for index in range(MATCHED_PRODUCT_COUNT):
            matcher.match(products[index % len(products)])


def time_estimator(context: CallContext) -> None:
    """Time `RuleClassifier.fit` and `predict` on the attributes of the first labelled products."""
    import pandas as pd
    from sklearn.preprocessing import MultiLabelBinarizer

    from rulegen import RuleClassifier

    products = [row for row in context.read_products(ESTIMATOR_ROW_COUNT) if row.get("scenes")]
    frame = pd.DataFrame(product["attributes"] for product in products)
    labels = MultiLabelBinarizer().fit_transform(product["scenes"] for product in products)
    with context.stopwatch.time_block():
        RuleClassifier().fit(frame, labels).predict(frame)
