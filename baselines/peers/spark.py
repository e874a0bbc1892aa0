"""Spark's FPGrowth, on the JVM.

It cannot limit the length of an itemset, and a product's common pairs produce billions of itemsets
at any support. Each step therefore gives it more of each scene's best pairs, at the lowest support.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.ml.fpm import FPGrowth
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from scipy.sparse import csr_array, vstack

from baselines.peers.exhaustive import MINING_FRACTION, calibrate_rules
from baselines.task import Prediction, Task
from rulegen.benchmark.budget import get_cpu_seconds
from rulegen.benchmark.calibration import FoldCounter
from rulegen.catalogue.sample import Sample
from rulegen.config.catalogue import SparkSettings
from rulegen.io.spark import get_spark_session
from rulegen.selection.encoding import EMPTY_CONJUNCTION_ROWS

PAIR_COUNTS = (12, 18, 24, 32, 48, 72, 108, 160)


def learn_with_spark(task: Task) -> Prediction:
    """Mine with each of `PAIR_COUNTS` while the budget lasts, and calibrate the last result."""
    spark = start_jvm("local[1]", task.budget.gigabytes)
    counter, max_length = FoldCounter(task.sample, task.settings), task.settings.max_body
    # The start-up and the first job of the JVM do not count against the budget.
    FPGrowth().fit(spark.createDataFrame(pa.table({"items": [[1]]}))).freqItemsets.toArrow()
    deadline = get_cpu_seconds() + MINING_FRACTION * task.budget.seconds
    rows, description = EMPTY_CONJUNCTION_ROWS, "no step finished"
    with _cancel_jobs_at(deadline, spark):
        for pair_count in PAIR_COUNTS:
            start_time = get_cpu_seconds()
            rows = _mine_rules(spark, task, counter, pair_count)
            description = f"bodies to {max_length} from each scene's best {pair_count} pairs"
            end_time = get_cpu_seconds()
            if end_time + (end_time - start_time) > deadline:
                break
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    return calibrate_rules(task, rows, dict.fromkeys(range(1, max_length + 1), 1), description)


def start_jvm(master: str, gigabytes: float) -> SparkSession:
    """Return a JVM session whose heap is 65% of `gigabytes`. The rest is off-heap and Python."""
    os.environ["SPARK_DRIVER_MEMORY"] = f"{int(650 * gigabytes)}m"
    return get_spark_session(SparkSettings(master=master))


def build_item_table(transactions: csr_array) -> pa.Table:
    """Return FPGrowth's input: the column indices of each row of `transactions`, as `items`."""
    offsets, items = transactions.indptr.astype(np.int32), transactions.indices.astype(np.int64)
    return pa.table({"items": pa.ListArray.from_arrays(offsets, items)})


@contextmanager
def _cancel_jobs_at(deadline: float, spark: SparkSession) -> Iterator[None]:
    """Leave the block, without an error, at the CPU time `deadline` or when the heap is full."""
    finished = threading.Event()

    def poll_deadline() -> None:
        while not finished.wait(1):
            if get_cpu_seconds() > deadline:
                spark.sparkContext.cancelAllJobs()

    threading.Thread(target=poll_deadline, daemon=True).start()
    try:
        yield
    except (Py4JError, PySparkException) as error:
        if get_cpu_seconds() < deadline and "OutOfMemoryError" not in str(error):
            raise
    finally:
        finished.set()


def _mine_rules(
    spark: SparkSession, task: Task, counter: FoldCounter, pair_count: int
) -> np.ndarray:
    """Return the confident rule rows from the best `pair_count` pairs of each scene."""
    table = build_item_table(_build_link_transactions(task.sample, counter.min_hits, pair_count))
    min_support = (task.settings.min_hits - 0.5) / len(table)
    model = FPGrowth(minSupport=min_support, numPartitions=1).fit(spark.createDataFrame(table))
    bodies = model.freqItemsets.where(F.size("items") <= task.settings.max_body).toArrow()["items"]
    rows = [EMPTY_CONJUNCTION_ROWS]
    for length in range(1, task.settings.max_body + 1):
        selected = bodies.filter(pc.equal(pc.list_value_length(bodies), length))
        items = pc.list_flatten(selected).to_numpy().reshape(-1, length)
        scenes, pairs = np.divmod(items, len(task.sample.pairs))
        rows.append(counter.filter_confident_in_any_fold(np.column_stack([scenes[:, 0], pairs])))
    return np.vstack(rows)


def _build_link_transactions(sample: Sample, min_hits: np.ndarray, pair_count: int) -> csr_array:
    """Return a transaction for each link, with the best `pair_count` pairs of its scene.

    An item is `scene * len(sample.pairs) + pair`, so that one job mines all scenes.
    """
    matches = sample.pair_matrix.sum(axis=0)
    item_count = len(sample.scenes) * len(sample.pairs)
    blocks = []
    for scene, is_linked in enumerate(sample.links.toarray().T):
        linked_rows = sample.pair_matrix[is_linked]
        hits = linked_rows.sum(axis=0)
        # Proportional to the z-score of a pair's hits under independence.
        association = (hits - matches * is_linked.mean()) / np.sqrt(matches + 1)
        ranking = np.argsort(-np.where(hits >= min_hits[scene], association, -np.inf))
        best_pairs = ranking[:pair_count]
        block = linked_rows[:, best_pairs]
        items = scene * len(sample.pairs) + best_pairs[block.indices]
        shape = (block.shape[0], item_count)
        blocks.append(csr_array((block.data, items, block.indptr), shape=shape))
    return vstack(blocks, format="csr")
