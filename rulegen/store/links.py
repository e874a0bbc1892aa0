"""The links that rules predicted, and reviewers' verdicts on single links."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

import sqlalchemy as sa

from rulegen.errors import ConflictError
from rulegen.store.database import Database
from rulegen.store.records import Label, LinkState, Verdict, build_audit_columns, get_utc_now
from rulegen.store.schema import label_questions, link_decisions, links_given, pending_outputs

# Small enough that a reviewer's decision never waits long for the write lock.
BATCH_SIZE = 10_000

Link = tuple[str, str]
"""A product's id and a normalised scene."""
LABELS_BY_VERDICT: dict[Verdict, Label | None] = {"confirmed": "yes", "exempt": "no", "open": None}


class PredictedLink(NamedTuple):
    product_id: str
    scene: str
    rule_id: str
    other_rule_ids: str = ""
    is_censored: bool = True


type LinkColumns = Sequence[Sequence[Any]]
"""Links as a column for each field of `PredictedLink`."""


class UnconfirmedLink(NamedTuple):
    product_id: str
    scene: str
    rule_id: str
    other_rule_ids: str
    state: LinkState


class StateChange(NamedTuple):
    product_id: str
    scene: str
    old_state: str
    new_state: str


_IS_COMMITTED = ~sa.exists().where(pending_outputs.c.id == links_given.c.output_id)
_IS_LINK = (links_given.c.product_id == sa.bindparam("product")) & (
    links_given.c.scene == sa.bindparam("key")
)
_NEXT_REVISION = sa.select(sa.func.coalesce(sa.func.max(link_decisions.c.revision), 0) + 1).where(
    link_decisions.c.product_id == sa.bindparam("product"),
    link_decisions.c.scene == sa.bindparam("key"),
)
# A link starts a new delivery if its last one is over, or never reached a committed output.
_IS_NEW_DELIVERY = (
    "links_given.state = 'withdrawn' OR links_given.state = 'written' AND "
    "(links_given.output_id IS NULL OR links_given.output_id IN (SELECT id FROM pending_outputs))"
)
_ON_CONFLICT = (
    "ON CONFLICT (product_id, scene) DO UPDATE "
    "SET rule_id = excluded.rule_id, other_rule_ids = excluded.other_rule_ids, "
) + ", ".join(
    f"{name} = CASE WHEN {_IS_NEW_DELIVERY} THEN excluded.{name} ELSE links_given.{name} END"
    for name in ("state", "output_id", "returned_at", "listed_at")
)


class LinkRepository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def record(self, links: Iterable[PredictedLink], output_id: str | None = None) -> None:
        """Store distinct `links` as written by the output `output_id`.

        A link that is already stored keeps its date and label, and takes the new rule ids.
        """
        for batch in batched(links, BATCH_SIZE, strict=False):
            self.record_columns(list(zip(*batch, strict=True)), output_id)

    def record_columns(self, columns: LinkColumns, output_id: str | None = None) -> None:
        """Do what `record` does, for the links in `columns`."""
        output_literal = f"'{uuid.UUID(output_id).hex}'" if output_id else "NULL"
        # SQLite's driver binds an integer much faster than a boolean.
        row_template = (
            f"(?, ?, ?, ?, ? = 1, {output_literal}, '{get_utc_now():%Y-%m-%d %H:%M:%S.%f}')"
        )
        column_names = ", ".join([*PredictedLink._fields, "output_id", "given_at"])
        statement = f"INSERT INTO links_given ({column_names}) VALUES {{rows}} {_ON_CONFLICT}"
        for start in range(0, len(columns[0]), BATCH_SIZE):
            *texts, flags = (column[start : start + BATCH_SIZE] for column in columns)
            self.database.insert_rows(statement, row_template, [*texts, list(map(int, flags))])

    def update_rules(self, links: Iterable[PredictedLink]) -> None:
        """Replace the rule ids of stored `links`."""
        self._update_in_batches(
            links_given.update().where(_IS_LINK),
            (
                {
                    "product": product_id,
                    "key": scene,
                    "rule_id": rule_id,
                    "other_rule_ids": other_rule_ids,
                }
                for product_id, scene, rule_id, other_rule_ids, _ in links
            ),
        )

    def change_states(self, changes: Iterable[StateChange]) -> None:
        """Apply the delivery state `changes`, with one transaction per batch."""
        for batch in batched(changes, BATCH_SIZE, strict=False):
            with self.database.begin_write() as connection:
                change_states(connection, batch)

    def mark_listed(self, links: Iterable[Link]) -> None:
        """Record that `links` were listed for removal. Those that have returned become stale."""
        state = links_given.c.state
        statement = links_given.update().values(
            listed_at=get_utc_now(),
            state=sa.case((state == LinkState.RETURNED, LinkState.STALE.value), else_=state),
        )
        self._update_in_batches(statement.where(_IS_LINK), _to_parameters(links))

    def reinstate(self, links: Iterable[Link]) -> int:
        """Make the removed links among `links` written again, and return their number."""
        statement = links_given.update().where(_IS_LINK, links_given.c.state == LinkState.REMOVED)
        statement = statement.values(state=LinkState.WRITTEN, output_id=None, returned_at=None)
        return self._update_in_batches(statement, _to_parameters(links))

    def read_predictions(self, column_names: Sequence[str]) -> Iterator[Sequence[sa.Row]]:
        """Yield batches of the committed links, with values as the driver returns them."""
        query: sa.Select = sa.select(*map(sa.column, column_names)).select_from(links_given)
        return self._read_batches(query.where(_IS_COMMITTED))

    def read_verdicts(self, column_names: Sequence[str]) -> Iterator[Sequence[sa.Row]]:
        """Yield batches of the latest verdicts, with values as the driver returns them."""
        verdicts = (
            select_by_verdict("confirmed", "exempt").with_only_columns(link_decisions).subquery()
        )
        return self._read_batches(sa.select(*map(sa.column, column_names)).select_from(verdicts))

    def list_product_ids(self) -> list[str]:
        """Return the ids of the products that have a predicted link."""
        with self.database.begin_read() as connection:
            return list(connection.scalars(sa.select(links_given.c.product_id).distinct()))

    def has_product(self, product_id: str) -> bool:
        """Return whether `product_id` has a predicted link."""
        if "\0" in product_id:  # PostgreSQL refuses it even in a query.
            return False
        with self.database.begin_read() as connection:
            query = links_given.select().filter_by(product_id=product_id).limit(1)
            return connection.execute(query).first() is not None

    def get_states(self, product_ids: Collection[str]) -> dict[Link, LinkState]:
        """Return the delivery state of each predicted link of `product_ids`."""
        columns = links_given.c
        query = sa.select(columns.product_id, columns.scene, columns.state)
        with self.database.begin_read() as connection:
            return {
                (row.product_id, row.scene): LinkState(row.state)
                for batch in batched(product_ids, BATCH_SIZE, strict=False)
                for row in connection.execute(query.where(columns.product_id.in_(batch)))
            }

    def has_predictions(self) -> bool:
        with self.database.begin_read() as connection:
            return connection.execute(links_given.select().limit(1)).first() is not None

    def list_delivering_rule_ids(self, scenes: Collection[str]) -> set[str]:
        """Return the ids of the rules that predicted a link to `scenes` which a shop may have."""
        columns = links_given.c
        states = [LinkState.WRITTEN, LinkState.RETURNED, LinkState.STALE]
        query = sa.select(columns.rule_id, columns.other_rule_ids).distinct()
        query = query.where(columns.scene.in_(scenes), columns.state.in_(states))
        with self.database.begin_read() as connection:
            return {
                rule_id for row in connection.execute(query) for rule_id in " ".join(row).split()
            }

    def get_version(self) -> list[tuple]:
        """Return counts that change when a link is recorded, decided on or changes its state."""
        count, state = sa.func.count(), links_given.c.state
        state_counts_query = sa.select(
            state, count, sa.func.count(links_given.c.listed_at)
        ).group_by(state)
        queries = (
            state_counts_query.where(_IS_COMMITTED).order_by(state),
            sa.select(count).select_from(link_decisions),
        )
        with self.database.begin_read() as connection:
            return [tuple(row) for query in queries for row in connection.execute(query)]

    def hash_predictions(self) -> int:
        """Return a value that changes when links are committed, withdrawn or given other rules."""
        columns = links_given.c
        query = sa.select(
            sa.func.aggregate_strings(columns.rule_id + columns.other_rule_ids, ","),
            sa.func.aggregate_strings(columns.product_id, ",").filter(
                columns.state == LinkState.WITHDRAWN
            ),
        )
        with self.database.begin_read() as connection:
            return hash(tuple(connection.execute(query.where(_IS_COMMITTED)).one()))

    def list_unconfirmed(
        self,
        rule_ids: Collection[str] | None = None,
        product_ids: Collection[str] | None = None,
        states: Collection[LinkState] = tuple(LinkState),
    ) -> Iterator[list[UnconfirmedLink]]:
        """Yield batches of the predicted links that are not confirmed, ordered by product id.

        `rule_ids`, `product_ids` and `states` filter them. A removal overrides a confirmation.
        """
        columns = links_given.c
        confirmation_query = select_by_verdict("confirmed").where(
            link_decisions.c.product_id == columns.product_id,
            link_decisions.c.scene == columns.scene,
        )
        query = sa.select(*(columns[name] for name in UnconfirmedLink._fields)).where(
            _IS_COMMITTED,
            columns.state.in_(states),
            ~confirmation_query.exists() | (columns.state == LinkState.REMOVED),
        )
        if rule_ids is not None:
            is_secondary_rule = (columns.other_rule_ids.contains(rule_id) for rule_id in rule_ids)
            query = query.where(sa.or_(columns.rule_id.in_(rule_ids), *is_secondary_rule))
        if product_ids is not None:
            query = query.where(columns.product_id.in_(product_ids))
        for rows in self._read_batches(query.order_by(columns.product_id, columns.scene)):
            yield [UnconfirmedLink(*row) for row in rows]

    def decide(
        self,
        links: Iterable[Link],
        verdict: Verdict,
        reviewer: str,
        comment: str = "",
        revisions: Mapping[Link, int] | None = None,
    ) -> None:
        """Record the `verdict` of `reviewer` on each of `links`.

        `confirmed` makes a link a positive label, `exempt` prevents rules from predicting it, and
        `open` clears either. `revisions` are those that the reviewer saw: if one is outdated, raise
        `ConflictError` and record nothing (optimistic locking).
        """
        with self.database.begin_write() as connection:
            for (product_id, scene), expected_revision in (revisions or {}).items():
                if (
                    connection.scalar(_NEXT_REVISION, {"product": product_id, "key": scene})
                    != expected_revision + 1
                ):
                    raise ConflictError(
                        f"Another reviewer has just decided on {scene} for product {product_id}. "
                        "Nothing was changed. Reload it and try again."
                    )
            audit_columns = build_audit_columns(reviewer, comment)
            write_verdicts(connection, dict.fromkeys(links, verdict), audit_columns)

    def list_verdicts(self, product_id: str) -> list[sa.Row]:
        """Return the `link_decisions` rows of `product_id`, ordered by scene and revision."""
        query = link_decisions.select().filter_by(product_id=product_id)
        with self.database.begin_read() as connection:
            return list(connection.execute(query.order_by("scene", "revision")))

    def group_verdicts(
        self, product_ids: Collection[str] | None = None, scene: str | None = None
    ) -> dict[Link, list[sa.Row]]:
        """Return the `link_decisions` rows of `product_ids` and `scene`, by link and revision."""
        query = link_decisions.select().order_by("revision")
        if scene is not None:
            query = query.filter_by(scene=scene)
        if product_ids is not None:
            query = query.where(link_decisions.c.product_id.in_(product_ids))
        rows_by_link = defaultdict(list)
        with self.database.begin_read() as connection:
            for row in connection.execute(query):
                rows_by_link[row.product_id, row.scene].append(row)
        return dict(rows_by_link)

    def list_exempt(self, state: LinkState | None = None) -> set[Link]:
        """Return the links whose latest verdict is `exempt`: all, or the predicted in `state`."""
        query, columns = select_by_verdict("exempt"), link_decisions.c
        if state:
            link_query = links_given.select().filter_by(
                product_id=columns.product_id, scene=columns.scene, state=state
            )
            query = query.where(link_query.exists())
        with self.database.begin_read() as connection:
            return {(row.product_id, row.scene) for row in connection.execute(query)}

    def list_blocked(self) -> set[Link]:
        """Return the links that no rule may predict: the exempt and the removed ones."""
        query = sa.select(links_given.c.product_id, links_given.c.scene)
        batches = self._read_batches(query.where(links_given.c.state == LinkState.REMOVED))
        return self.list_exempt() | {
            (row.product_id, row.scene) for rows in batches for row in rows
        }

    def _read_batches(self, query: sa.Select) -> Iterator[Sequence[sa.Row]]:
        with self.database.begin_read() as connection:
            yield from connection.execute(
                query.execution_options(yield_per=BATCH_SIZE)
            ).partitions()

    def _update_in_batches(self, statement: sa.Update, parameters: Iterable[dict[str, str]]) -> int:
        """Execute `statement` for each of `parameters`, and return the number of updated rows."""
        row_count = 0
        for rows in batched(parameters, BATCH_SIZE, strict=False):
            with self.database.begin_write() as connection:
                row_count += connection.execute(statement, rows).rowcount
        return row_count


def format_link_id(link: Link) -> str:
    """Return the item id of `link`, under which its comments are stored."""
    return json.dumps(link)


def write_verdicts(
    connection: sa.Connection, verdicts: Mapping[Link, Verdict], audit_columns: Mapping[str, Any]
) -> None:
    """Append `verdicts` with `audit_columns`, and make each the answer to its link's questions.

    A random question is left as it is, because only its own answer may enter an estimate.
    """
    insertion = link_decisions.insert().values(
        product_id=sa.bindparam("product"),
        scene=sa.bindparam("key"),
        revision=_NEXT_REVISION.scalar_subquery(),
        **audit_columns,
    )
    columns = label_questions.c
    update = label_questions.update().where(
        columns.product_id == sa.bindparam("product"),
        columns.scene == sa.bindparam("key"),
        columns.draw_id.is_(None),
    )
    for verdict, label in LABELS_BY_VERDICT.items():
        links = (link for link, link_verdict in verdicts.items() if link_verdict == verdict)
        answer_values = {
            "answer": label,
            "reviewer": audit_columns["reviewer"] if label else None,
            "answered_at": audit_columns["made_at"] if label else None,
        }
        for rows in batched(_to_parameters(links), BATCH_SIZE, strict=False):
            connection.execute(insertion.values(verdict=verdict), rows)
            connection.execute(update.values(answer_values), rows)


def change_states(connection: sa.Connection, changes: Iterable[StateChange]) -> None:
    """Apply each of `changes`, unless another process has moved its link out of `old_state`."""
    statement = links_given.update().where(_IS_LINK, links_given.c.state == sa.bindparam("old"))
    changed_at = get_utc_now()
    for batch in batched(changes, BATCH_SIZE, strict=False):
        links_by_transition = defaultdict(list)
        for product_id, scene, old_state, new_state in batch:
            parameters = {"product": product_id, "key": scene, "old": old_state}
            links_by_transition[old_state, new_state].append(parameters)
        for (old_state, new_state), rows in links_by_transition.items():
            values: dict[str, object] = {"state": new_state}
            if new_state == LinkState.WRITTEN:
                values |= {"output_id": None, "returned_at": None}
            elif (old_state, new_state) == (LinkState.STALE, LinkState.RETURNED):
                # A rule supports it again, so a later removal is staff's own.
                values["listed_at"] = None
            elif new_state == LinkState.RETURNED:
                values["returned_at"] = changed_at
            connection.execute(statement.values(values), rows)


def _to_parameters(links: Iterable[Link]) -> Iterator[dict[str, str]]:
    return ({"product": product_id, "key": scene} for product_id, scene in links)


def select_by_verdict(*verdicts: Verdict) -> sa.Select:
    """Return a query for the links whose latest verdict is one of `verdicts`."""
    columns, later = link_decisions.c, link_decisions.alias().c
    is_superseded = sa.exists().where(
        later.product_id == columns.product_id,
        later.scene == columns.scene,
        later.revision > columns.revision,
    )
    return sa.select(columns.product_id, columns.scene).where(
        columns.verdict.in_(verdicts), ~is_superseded
    )
