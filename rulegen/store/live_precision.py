"""The latest estimates of live precision, and the product titles that spot checks show."""

from collections.abc import Collection, Iterable
from itertools import batched

import sqlalchemy as sa

from rulegen.selection.live_precision import LiveEstimate, LivePrecision
from rulegen.store.database import Database
from rulegen.store.links import BATCH_SIZE
from rulegen.store.records import get_utc_now, read_estimate
from rulegen.store.schema import live_estimates, product_titles


class LivePrecisionRepository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def save(self, live_precision: LivePrecision) -> None:
        """Replace the stored estimates with `live_precision`."""
        scopes = {
            "overall": {"": live_precision.overall},
            "scene": live_precision.scenes,
            "rule": live_precision.rules,
        }
        rows = {
            (scope, key): {"scope": scope, "key": key, **estimate.to_dict()}
            for scope, estimates in scopes.items()
            for key, estimate in estimates.items()
        }
        names, measured_at = list(rows["overall", ""]), get_utc_now()
        with self.database.begin_write() as connection:
            # An answer changes few of the rows, and reading a row is faster than writing it.
            outdated_keys = []
            for row in connection.execute(sa.select(*live_estimates.c[*names])).all():
                if tuple(rows.get(row[:2], {}).values()) == row[:]:
                    del rows[row[:2]]
                else:
                    outdated_keys.append({"scope": row.scope, "key": row.key})
            if outdated_keys:
                deletion = live_estimates.delete().filter_by(
                    scope=sa.bindparam("scope"), key=sa.bindparam("key")
                )
                connection.execute(deletion, outdated_keys)
            connection.execute(live_estimates.update().values(measured_at=measured_at))
            if rows:
                insertion = live_estimates.insert().values(measured_at=measured_at)
                connection.execute(insertion, list(rows.values()))

    def load_estimate(self, rule_id: str | None = None) -> LiveEstimate | None:
        """Return the saved estimate of `rule_id`, or the overall one, if there is any."""
        scope = "rule" if rule_id else "overall"
        query = live_estimates.select().filter_by(scope=scope, key=rule_id or "")
        with self.database.begin_read() as connection:
            row = connection.execute(query).mappings().first()
        return _to_estimate(row) if row else None

    def list_rule_ids(self) -> set[str]:
        """Return the ids of the rules that have a saved estimate, measured or not."""
        query = sa.select(live_estimates.c.key).filter_by(scope="rule")
        with self.database.begin_read() as connection:
            return set(connection.scalars(query).all())

    def load(self, includes_unmeasured_rules: bool = True) -> LivePrecision:
        """Return the estimates that were saved last, or empty ones."""
        query, columns = live_estimates.select().order_by("key"), live_estimates.c
        if not includes_unmeasured_rules:
            query = query.where((columns.scope != "rule") | columns.precision.is_not(None))
        scopes: dict[str, dict[str, LiveEstimate]] = {"overall": {}, "scene": {}, "rule": {}}
        with self.database.begin_read() as connection:
            for row in connection.execute(query).mappings():
                scopes[row["scope"]][row["key"]] = _to_estimate(row)
        return LivePrecision(
            overall=scopes["overall"].get("", LiveEstimate()),
            scenes=scopes["scene"],
            rules=scopes["rule"],
        )


def _to_estimate(row: sa.RowMapping) -> LiveEstimate:
    return LiveEstimate.model_validate({**row, "precision": read_estimate("precision", row)})


class ProductTitleRepository:
    """The titles of products that have a predicted link and that no run has had since."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def save(self, titles: Iterable[tuple[str, str]]) -> None:
        """Store `titles`, which are pairs of a product id and a title."""
        statement = (
            "INSERT INTO product_titles (product_id, title) VALUES {rows} "
            "ON CONFLICT (product_id) DO UPDATE SET title = excluded.title"
        )
        titles_by_id = {key: title.replace("\0", "") for key, title in titles}
        for batch in batched(titles_by_id.items(), BATCH_SIZE, strict=False):
            self.database.insert_rows(statement, "(?, ?)", list(zip(*batch, strict=True)))

    def get(self, product_ids: Collection[str]) -> dict[str, str]:
        """Return the stored titles of `product_ids`, by id."""
        with self.database.begin_read() as connection:
            return {
                row.product_id: row.title
                for batch in batched(product_ids, BATCH_SIZE, strict=False)
                for row in connection.execute(
                    product_titles.select().where(product_titles.c.product_id.in_(batch))
                )
            }

    def list_product_ids(self) -> list[str]:
        with self.database.begin_read() as connection:
            return list(connection.scalars(sa.select(product_titles.c.product_id)))

    def count_products(self) -> int:
        with self.database.begin_read() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(product_titles)) or 0

    def delete(self, product_ids: Iterable[str]) -> None:
        for batch in batched(product_ids, BATCH_SIZE, strict=False):
            statement = product_titles.delete().where(product_titles.c.product_id.in_(batch))
            with self.database.begin_write() as connection:
                connection.execute(statement)
