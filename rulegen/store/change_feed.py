"""Lets a cache of the rules detect cheaply what has changed in the store."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from rulegen.store.database import Database
from rulegen.store.rules import CURRENT_RUN
from rulegen.store.schema import (
    decisions,
    link_decisions,
    new_scenes,
    rules,
    runs,
    scene_renames,
    scores,
)


class StoreVersion(NamedTuple):
    """The store's state at one time. Writes are serialised, so ids increase in commit order."""

    run_id: str | None
    published_at: datetime | None
    written_rule_count: int
    """With the new scenes and their proposals, which also change the rules between runs."""
    link_decision_count: int
    last_decision_id: int
    last_score_id: int
    scene_rename: int


def _select_last_id(table: sa.Table) -> sa.Select:
    return sa.select(sa.func.coalesce(sa.func.max(table.c.id), 0))


_NEW_SCENE_CHANGE_COUNT = sa.select(
    sa.func.coalesce(sa.func.sum(new_scenes.c.proposal_count + 1), 0)
)
_VERSION_FIELD_QUERIES: list[sa.Select] = [
    CURRENT_RUN,
    sa.select(runs.c.published_at).where(runs.c.id == CURRENT_RUN.scalar_subquery()),
    sa.select(sa.func.count(rules.c.author) + _NEW_SCENE_CHANGE_COUNT.scalar_subquery()),
    sa.select(sa.func.count()).select_from(link_decisions),
    _select_last_id(decisions),
    _select_last_id(scores),
    _select_last_id(scene_renames),
]
_VERSION_QUERY = sa.select(*(part.scalar_subquery() for part in _VERSION_FIELD_QUERIES))


class ChangeFeed:
    def __init__(self, database: Database) -> None:
        self.database = database

    def get_version(self) -> StoreVersion:
        with self.database.begin_read() as connection:
            return StoreVersion(*connection.execute(_VERSION_QUERY).one())

    def list_changed_rule_ids(self, version: StoreVersion) -> list[str]:
        """Return the ids of the rules that were decided on or scored after `version`."""
        query = sa.union(
            sa.select(decisions.c.rule_id).where(decisions.c.id > version.last_decision_id),
            sa.select(scores.c.rule_id).where(scores.c.id > version.last_score_id),
        )
        with self.database.begin_read() as connection:
            return list(connection.scalars(query))

    def get_reviewer_scores(self, reviewer: str) -> dict[str, int]:
        """Return the latest scores of `reviewer` that are not withdrawn, by rule id."""
        query = sa.select(scores.c.rule_id, scores.c.score).filter_by(reviewer=reviewer)
        with self.database.begin_read() as connection:
            latest_scores = {
                row.rule_id: row.score for row in connection.execute(query.order_by(scores.c.id))
            }
        return {rule_id: score for rule_id, score in latest_scores.items() if score is not None}
