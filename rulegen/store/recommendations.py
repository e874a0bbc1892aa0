"""The stored next-product recommendations, behind the view `next_products`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import sqlalchemy as sa

from rulegen.store.database import Database
from rulegen.store.records import get_utc_now
from rulegen.store.schema import recommendation_sets, recommendations

_BECAUSE_COLUMNS = ("because_1", "because_2", "because_3")


def replace_recommendations(
    database: Database, scene: str | None, batches: Iterable[Sequence[Mapping[str, Any]]]
) -> None:
    """Replace the recommendations for `scene` with the rows in `batches`.

    Readers see either the previous set or the complete new one. Each batch has a separate
    transaction, so that no other writer waits long.
    """
    with database.begin_write() as connection:
        set_id = connection.execute(
            recommendation_sets.insert().values(scene=scene).returning(recommendation_sets.c.id)
        ).scalar_one()
    for batch in filter(None, batches):
        rows = [
            {"set_id": set_id, **row, **dict(zip_longest(_BECAUSE_COLUMNS, row["because"]))}
            for row in batch
        ]
        with database.begin_write() as connection:
            connection.execute(recommendations.insert(), rows)
    is_previous_set = (
        recommendation_sets.c.id < set_id
    ) & recommendation_sets.c.scene.is_not_distinct_from(scene)
    with database.begin_write() as connection:
        connection.execute(recommendation_sets.update().where(is_previous_set).values(made_at=None))
        connection.execute(
            recommendation_sets.update().filter_by(id=set_id).values(made_at=get_utc_now())
        )
    with database.begin_write() as connection:
        is_outdated = recommendations.c.set_id.in_(
            sa.select(recommendation_sets.c.id).where(is_previous_set)
        )
        connection.execute(recommendations.delete().where(is_outdated))
        connection.execute(recommendation_sets.delete().where(is_previous_set))
