"""Published runs, and which of them is current."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from typing import Any

import sqlalchemy as sa

from rulegen.errors import ConflictError, WorkspaceError
from rulegen.rules.decay import RemovalCounts, RemovalStatistics, RuleDecay
from rulegen.selection.results import MeasuredRule, SceneResult, SelectionResult
from rulegen.store.database import Database
from rulegen.store.links import StateChange, change_states
from rulegen.store.records import RunRecord, estimate_to_columns, get_utc_now, read_estimate
from rulegen.store.rules import CURRENT_RUN, build_measurement_row, insert_rules
from rulegen.store.schema import measurements, publications, runs, scenes


def list_runs_since_restore(database: Database, max_count: int) -> list[str]:
    """Return the ids of the last `max_count` current runs, oldest first.

    The list starts no earlier than the last restored run, and never mixes demo runs with others.
    """
    query = (
        sa.select(publications.c.run_id, publications.c.restored_by, runs.c.demo)
        .join(runs)
        .order_by(publications.c.id.desc())
        .limit(max_count)
    )
    with database.begin_read() as connection:
        rows = connection.execute(query).all()
    run_ids = []
    for row in rows:
        if row.demo != rows[0].demo:
            break
        run_ids.append(row.run_id)
        if row.restored_by is not None:
            break
    return run_ids[::-1]


class RunRepository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def publish(
        self,
        record: RunRecord,
        selection: SelectionResult,
        decayed: Mapping[str, RuleDecay] | None = None,
        removals: RemovalStatistics | None = None,
        state_changes: Iterable[StateChange] = (),
    ) -> None:
        """Store the run `record` and make it current, in one transaction. This is idempotent.

        `decayed` is keyed by rule id. Raise `ConflictError` if the current run started later.
        """
        removals = removals or RemovalStatistics()
        roles: dict[str, tuple[str, MeasuredRule]] = {}
        roles |= {held.rule.id: ("held", held) for held in selection.held_back}
        roles |= {tracked.rule.id: ("tracked", tracked) for tracked in selection.tracked}
        roles |= {candidate.rule.id: ("candidate", candidate) for candidate in selection.candidates}
        measurement_rows = [
            build_measurement_row(record.id, role, measured, (decayed or {}).get(rule_id))
            | asdict(removals.get_rule_counts(rule_id))
            for rule_id, (role, measured) in roles.items()
        ]
        scene_rows = [
            {
                "run_id": record.id,
                **dict(scene),
                **estimate_to_columns("precision", scene.precision),
            }
            | asdict(removals.get_scene_counts(scene.scene))
            for scene in selection.scenes
        ]
        run_row = asdict(record) | estimate_to_columns("precision", record.precision)
        run_row |= asdict(removals.total)

        with self.database.begin_write() as connection:
            if connection.scalar(sa.select(runs.c.id).where(runs.c.id == record.id)):
                return
            current_id = connection.scalar(CURRENT_RUN)
            if current_id and _load_record(connection, current_id).started_at > record.started_at:
                raise ConflictError(
                    f"Run {record.id} was not published, because the later run {current_id} was "
                    "published first. Its rules remain current. Start a new run to replace them."
                )
            connection.execute(runs.insert(), run_row)
            insert_rules(
                self.database, connection, [measured.rule for _, measured in roles.values()]
            )
            for table, rows in ((measurements, measurement_rows), (scenes, scene_rows)):
                if rows:
                    connection.execute(table.insert(), rows)
            change_states(connection, state_changes)
            connection.execute(
                publications.insert().values(run_id=record.id, made_at=get_utc_now())
            )

    def get_current(self) -> RunRecord | None:
        query = sa.select(runs).where(runs.c.id == CURRENT_RUN.scalar_subquery())
        with self.database.begin_read() as connection:
            row = connection.execute(query).first()
        return None if row is None else _read_record(row)

    def list_published(self) -> list[RunRecord]:
        """Return all published runs, pruned ones included, newest first."""
        query = sa.select(runs).order_by(runs.c.started_at.desc(), runs.c.id)
        with self.database.begin_read() as connection:
            return [_read_record(row) for row in connection.execute(query)]

    def get(self, run_id: str) -> RunRecord:
        """Return the published run `run_id`, or raise `WorkspaceError` if there is none."""
        with self.database.begin_read() as connection:
            return _load_record(connection, run_id)

    def list_scenes(self, run_id: str) -> list[SceneResult]:
        """Return the scenes of the run `run_id`, by descending link count."""
        with self.database.begin_read() as connection:
            rows = connection.execute(sa.select(scenes).where(scenes.c.run_id == run_id)).mappings()
            scene_results = [
                SceneResult.model_validate({**row, "precision": read_estimate("precision", row)})
                for row in rows
            ]
        return sorted(scene_results, key=lambda result: (-result.links, result.scene))

    def get_scene_removals(self, run_id: str) -> dict[str, RemovalCounts]:
        """Return the returned and removed link counts of the run `run_id`, by scene key."""
        query = sa.select(scenes.c.scene, scenes.c.returned_links, scenes.c.removed_links)
        with self.database.begin_read() as connection:
            rows = connection.execute(query.filter_by(run_id=run_id))
            return {scene: RemovalCounts(*counts) for scene, *counts in rows}

    def restore(self, run_id: str, reviewer: str) -> None:
        """Make the run `run_id` current again. Decisions do not change."""
        with self.database.begin_write() as connection:
            if _load_record(connection, run_id).pruned_at:
                raise WorkspaceError(
                    f"Run {run_id} was pruned, so its files are gone. "
                    "`rulegen runs` lists those that can be restored."
                )
            row = {"run_id": run_id, "made_at": get_utc_now(), "restored_by": reviewer}
            connection.execute(publications.insert(), row)

    def mark_pruned(self, run_id: str) -> bool:
        """Mark the run `run_id` as pruned. Return False, and do nothing, if it is current."""
        with self.database.begin_write() as connection:
            if connection.scalar(CURRENT_RUN) == run_id:
                return False
            connection.execute(
                runs.update().where(runs.c.id == run_id).values(pruned_at=get_utc_now())
            )
            return True


def _load_record(connection: sa.Connection, run_id: str) -> RunRecord:
    row = connection.execute(sa.select(runs).where(runs.c.id == run_id)).first()
    if row is None:
        raise WorkspaceError(f"No published run has the id {run_id}. `rulegen runs` lists them.")
    return _read_record(row)


def _read_record(row: sa.Row) -> RunRecord:
    values: dict[str, Any] = {
        field.name: row._mapping.get(field.name) for field in fields(RunRecord)
    }
    values["removals"] = RemovalCounts(row.returned_links, row.removed_links)
    values["precision"] = read_estimate("precision", row._mapping)
    return RunRecord(**values)
