"""The SQL engines on which the exported query must run."""

import sqlite3
from contextlib import closing

import duckdb
import pytest


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "sail"])
def run_sql(request):
    """Return a function that gives the sorted rows of a query on an Arrow table of pairs."""

    def run_sqlite(query, pairs):
        with closing(sqlite3.connect(":memory:")) as connection:
            pairs.to_pandas().to_sql("product_pairs", connection)
            return connection.execute(query).fetchall()

    def run_duckdb(query, pairs):
        with duckdb.connect() as connection:
            connection.register("product_pairs", pairs)
            return connection.execute(query).fetchall()

    def run_postgres(query, pairs):
        import psycopg

        with psycopg.connect(request.getfixturevalue("postgres_url")) as connection:
            columns = "product_id text, kind text, property text, value text, number float8"
            connection.execute(f"CREATE TEMP TABLE product_pairs ({columns})")
            with connection.cursor().copy("COPY product_pairs FROM STDIN") as copy:
                for row in pairs.to_pylist():
                    copy.write_row(list(row.values()))
            return connection.execute(query).fetchall()

    def run_sail(query, pairs):
        spark = request.getfixturevalue("spark")
        spark.createDataFrame(pairs).createOrReplaceTempView("product_pairs")
        return spark.sql(query).collect()

    engines = {
        "sqlite": run_sqlite,
        "duckdb": run_duckdb,
        "postgres": run_postgres,
        "sail": run_sail,
    }
    return lambda query, pairs: sorted(map(tuple, engines[request.param](query, pairs)))
