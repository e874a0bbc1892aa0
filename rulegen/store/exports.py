"""The rules that were exported to an external system, which may predict links with them."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from rulegen.store.database import Database
from rulegen.store.records import get_utc_now
from rulegen.store.rules import CURRENT_RUN, is_last_decision
from rulegen.store.schema import decisions, exported_rules, runs, scene_aliases
from rulegen.text.normalisation import normalise_text


class ExportedRuleRepository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def record(self, rule_ids: Collection[str], target: str) -> None:
        """Record that `rule_ids` were exported to `target`."""
        rows = [
            {"rule_id": rule_id, "target": target, "exported_at": get_utc_now()}
            for rule_id in rule_ids
        ]
        with self.database.begin_write() as connection:
            connection.execute(self.database.build_upsert(exported_rules, ["exported_at"]), rows)

    def record_scene_aliases(self, aliases: Mapping[str, str]) -> None:
        """Record `aliases`: the display name of a scene, by the normalised value written for it."""
        rows = [
            {"alias": alias, "scene": normalise_text(name), "shown_scene": name}
            for alias, name in aliases.items()
        ]
        if rows:
            statement = self.database.build_upsert(scene_aliases, ["scene", "shown_scene"])
            with self.database.begin_write() as connection:
                connection.execute(statement, rows)

    def load_scene_aliases(self) -> dict[str, str]:
        """Return all that `record_scene_aliases` has recorded, sorted by alias."""
        with self.database.begin_read() as connection:
            rows = connection.execute(sa.select(scene_aliases)).all()
        return {row.alias: row.shown_scene for row in sorted(rows)}

    def delete_target(self, target: str) -> int:
        """Delete the records of exports to `target`, and return their number."""
        with self.database.begin_write() as connection:
            return connection.execute(exported_rules.delete().filter_by(target=target)).rowcount

    def list_active_rule_ids(self) -> list[str]:
        """Return the sorted ids of the exported rules that may have links in the next export.

        That includes a rule that was rejected or retired after the current run started.
        """
        run_start_query = sa.select(runs.c.started_at).where(
            runs.c.id == CURRENT_RUN.scalar_subquery()
        )
        stopped_ids = sa.select(decisions.c.rule_id).where(
            is_last_decision(),
            decisions.c.status.in_(["rejected", "retired"]),
            decisions.c.made_at < run_start_query.scalar_subquery(),
        )
        id_column = exported_rules.c.rule_id
        with self.database.begin_read() as connection:
            return sorted(
                set(connection.scalars(sa.select(id_column).where(id_column.not_in(stopped_ids))))
            )
