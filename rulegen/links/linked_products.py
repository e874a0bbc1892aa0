"""The titles and images of the products that got links after a run, for the review app's search.

They are kept in the run's directory, since the next run's catalogue has those products.
"""

import logging
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rulegen.errors import RulegenError
from rulegen.io.atomic import open_atomic
from rulegen.workspace import Run, artifacts

LINKED_PRODUCT_SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "title", "image_url")])

logger = logging.getLogger(__name__)


def select_linked_products(products: pa.RecordBatch, links: pa.Table) -> pa.RecordBatch:
    """Return the `products` that have one of `links`, with `LINKED_PRODUCT_SCHEMA`."""
    products = products.select(LINKED_PRODUCT_SCHEMA.names).cast(LINKED_PRODUCT_SCHEMA)
    return products.filter(pc.is_in(products["id"], links["product_id"].combine_chunks()))


def read_linked_products(run: Run) -> pa.Table:
    """Return the linked products of `run`, the latest first. A damaged file counts as empty."""
    try:
        with run.get_path(artifacts.LINKED_PRODUCTS).open("rb") as file:
            return pq.read_table(file)
    except FileNotFoundError, pa.ArrowInvalid:
        return LINKED_PRODUCT_SCHEMA.empty_table()


def add_linked_products(run: Run, batches: Sequence[pa.RecordBatch]) -> None:
    """Add `batches` to the linked products of `run`. A failure is logged: no link depends on it."""
    added = pa.Table.from_batches(batches, LINKED_PRODUCT_SCHEMA)
    if not added.num_rows:
        return
    try:
        previous = read_linked_products(run)
        is_replaced = pc.is_in(previous["id"], added["id"].combine_chunks())
        with open_atomic(run.get_path(artifacts.LINKED_PRODUCTS)) as file:
            pq.write_table(pa.concat_tables([added, previous.filter(pc.invert(is_replaced))]), file)
    except (OSError, RulegenError) as error:
        logger.warning("The review app will find the linked products by id only: %s", error)
