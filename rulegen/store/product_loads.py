"""Copies of a run's products and pairs, which the SQL views read.

A load is written in short transactions, so that it never blocks a reviewer for long. It becomes
visible at once when it is complete.
"""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any, Literal

import sqlalchemy as sa

from rulegen.store.database import Database
from rulegen.store.schema import (
    loaded_links,
    loaded_pairs,
    loaded_products,
    loaded_vocabulary,
    product_loads,
)

type LoadPart = Literal["products", "pairs"]
type RowBatch = tuple[sa.Table, Iterable[Sequence[Any]]]
"""A table of a load, and rows with each of its columns but `load_id`."""

ROWS_PER_TRANSACTION = 50_000
_TABLES: dict[LoadPart, tuple[sa.Table, ...]] = {
    "products": (loaded_products, loaded_links),
    "pairs": (loaded_vocabulary, loaded_pairs),
}


def get_source_hash(database: Database, part: LoadPart) -> str | None:
    """Return the `source_hash` of the visible load of `part`, or None if there is none."""
    query = sa.select(product_loads.c.source_hash).filter_by(part=part, is_complete=True)
    with database.begin_read() as connection:
        return connection.scalar(query.order_by(product_loads.c.id.desc()).limit(1))


def replace_load(
    database: Database, part: LoadPart, run_id: str, source_hash: str, batches: Iterable[RowBatch]
) -> None:
    """Store `batches` as the load of `part`, and delete earlier loads, interrupted ones included.

    Stop early if a load that another process started later is complete.
    """
    row = {"part": part, "run_id": run_id, "source_hash": source_hash, "is_complete": False}
    with database.begin_write() as connection:
        load_id = connection.execute(
            product_loads.insert().values(row).returning(product_loads.c.id)
        ).scalar_one()
    load_query = sa.select(product_loads.c.id).filter_by(id=load_id)
    for table, rows in batches:
        for batch in batched(rows, ROWS_PER_TRANSACTION, strict=False):
            with database.begin_write() as connection:
                if connection.scalar(load_query) is None:
                    return
                _insert_rows(connection, table, [(load_id, *values) for values in batch])
    with database.begin_write() as connection:
        connection.execute(product_loads.update().filter_by(id=load_id).values(is_complete=True))
        connection.execute(
            product_loads.delete().filter_by(part=part).where(product_loads.c.id < load_id)
        )
    for table in _TABLES[part]:
        _delete_earlier_rows(database, table, load_id)
        if not database.is_sqlite:
            with database.begin_write() as connection:
                connection.exec_driver_sql(f"ANALYZE {table.name}")


def _insert_rows(connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]]) -> None:
    """Insert `rows` through the driver, which avoids SQLAlchemy's work for each row."""
    if connection.dialect.name == "sqlite":
        placeholders = ", ".join("?" * len(table.columns))
        connection.exec_driver_sql(f"INSERT INTO {table.name} VALUES ({placeholders})", rows)
        return
    import psycopg

    statement = f"COPY {table.name} FROM STDIN"
    try:
        with connection.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:  # `Database` converts SQLAlchemy's errors only.
        raise sa.exc.DBAPIError(statement, None, error) from error


def _delete_earlier_rows(database: Database, table: sa.Table, load_id: int) -> None:
    """Delete the rows of `table` whose load precedes `load_id`, in key order."""
    key_columns = list(table.primary_key)
    is_earlier = table.c.load_id < load_id
    boundary_query = sa.select(*key_columns).where(is_earlier).order_by(*key_columns)
    while True:
        with database.begin_write() as connection:
            boundary = connection.execute(
                boundary_query.offset(ROWS_PER_TRANSACTION).limit(1)
            ).first()
            if boundary is None:
                connection.execute(table.delete().where(is_earlier))
                return
            connection.execute(table.delete().where(sa.tuple_(*key_columns) < tuple(boundary)))
