"""The relation chains that HAI has mined, with their reviewer scores."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

import sqlalchemy as sa

from rulegen.store.database import Database
from rulegen.store.schema import chain_scores, chains


@dataclass(frozen=True)
class Chain:
    graph: str
    relation: str
    steps: tuple[str, ...]
    """As `KnowledgeGraph.format_relation` formats them."""

    @property
    def id(self) -> str:
        text = json.dumps([self.graph, self.relation, *self.steps], ensure_ascii=False)
        return "c" + hashlib.blake2b(text.encode(), digest_size=6).hexdigest()

    def __str__(self) -> str:
        return f"A {' · '.join(self.steps)} B => A -[{self.relation}]-> B"


@dataclass(frozen=True)
class MinedChain:
    chain: Chain
    walks: int
    """The number of the agent's walks that reached an answer along it."""
    matches: int
    """The number of positive and negative training pairs that it connects."""
    hits: int
    example: str


@dataclass(frozen=True)
class StoredChain:
    id: str
    statistics: MinedChain
    scores: dict[str, int]
    """The latest score of each reviewer."""

    @property
    def score(self) -> float | None:
        return mean(self.scores.values()) if self.scores else None


class ChainRepository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def publish(self, graph: str, relation: str, mined_chains: Sequence[MinedChain]) -> None:
        """Make `mined_chains` the current chains of `relation` in `graph`."""
        rows = [
            {
                "id": mined.chain.id,
                **vars(mined.chain),
                "walks": mined.walks,
                "matches": mined.matches,
                "hits": mined.hits,
                "example": mined.example,
                "is_current": True,
            }
            for mined in mined_chains
        ]
        updated_columns = ["walks", "matches", "hits", "example", "is_current"]
        with self.database.begin_write() as connection:
            update_previous = chains.update().filter_by(graph=graph, relation=relation)
            connection.execute(update_previous.values(is_current=False))
            if rows:
                connection.execute(self.database.build_upsert(chains, updated_columns), rows)

    def has_chains(self) -> bool:
        with self.database.begin_read() as connection:
            return bool(connection.scalar(sa.select(sa.exists().where(chains.c.is_current))))

    def list_current(self) -> list[StoredChain]:
        """Return the current chains of all graphs, with their scores."""
        with self.database.begin_read() as connection:
            rows = connection.execute(chains.select().where(chains.c.is_current)).all()
            scores = _read_latest_scores(connection)
        return [StoredChain(row.id, _read_mined_chain(row), scores[row.id]) for row in rows]

    def get_mean_scores(self) -> dict[str, float]:
        """Return the mean reviewer score of each scored chain, current or not, by chain id."""
        with self.database.begin_read() as connection:
            scores = _read_latest_scores(connection)
        return {
            chain_id: mean(by_reviewer.values())
            for chain_id, by_reviewer in scores.items()
            if by_reviewer
        }


def _read_mined_chain(row: sa.Row) -> MinedChain:
    chain = Chain(row.graph, row.relation, tuple(row.steps))
    return MinedChain(chain, row.walks, row.matches, row.hits, row.example)


def _read_latest_scores(connection: sa.Connection) -> dict[str, dict[str, int]]:
    """Return each reviewer's latest score, unless withdrawn, by chain id and reviewer."""
    latest_scores: dict[str, dict[str, int]] = defaultdict(dict)
    for row in connection.execute(chain_scores.select().order_by(chain_scores.c.id)):
        latest_scores[row.chain_id][row.reviewer] = row.score
        if row.score is None:
            del latest_scores[row.chain_id][row.reviewer]
    return latest_scores
