"""A graph's named entities and relations, and its triples by split."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from rulegen.errors import RulegenError
from rulegen.text.normalisation import normalise_text
from rulegen.text.similarity import find_similar_names
from rulegen.training.checkpoints import compute_fingerprint

TRAIN, VALID, TEST = "train", "valid", "test"
_MAX_COMPARED_NAMES = 2000


@dataclass(frozen=True)
class KnowledgeGraph:
    """A graph whose triples are indices into `entities` and `relations`."""

    entities: list[str]
    """The entities of the training triples come first."""
    relations: list[str]
    splits: dict[str, np.ndarray]
    """Rows of head, relation and tail."""
    titles: dict[int, str] = field(default_factory=dict)
    """Display titles by entity index, for entities whose name is only an id."""
    source_only_count: int = 0
    """The number of trailing entities that can start a path, but that no path enters."""

    @property
    def train_triples(self) -> np.ndarray:
        return self.splits[TRAIN]

    @property
    def train_entity_count(self) -> int:
        return int(self.train_triples[:, [0, 2]].max()) + 1

    def add_inverse_triples(self, triples: np.ndarray) -> np.ndarray:
        """Return `triples` and their inverses. Relation r has the inverse r + len(relations)."""
        return np.vstack([triples, triples[:, ::-1] + [0, len(self.relations), 0]])

    def find_entity(self, name: str, hint: str = "") -> int:
        """Return the index of the entity `name`, or raise RulegenError, ending with `hint`."""
        return _find_name_index(name, self.entities, "entity", hint)

    def find_relation(self, name: str) -> int:
        """Return the index of the relation `name`, or raise RulegenError."""
        return _find_name_index(name, self.relations, "relation")

    def get_split(self, name: str) -> np.ndarray:
        """Return the triples of the split `name`, or raise RulegenError if it is empty."""
        if not len(self.splits.get(name, ())):
            available = ", ".join(name for name, triples in self.splits.items() if len(triples))
            raise RulegenError(f"The graph has no {name} triples. Choose a --split of {available}.")
        return self.splits[name]

    def format_entity(self, entity: int) -> str:
        """Return the name of `entity`, with its title if it has one."""
        name = self.entities[entity]
        return f"{name} ({self.titles[entity]})" if entity in self.titles else name

    def format_relation(self, relation: int) -> str:
        """Return `relation` as a labelled arrow. `Chain.id` hashes this text."""
        name = self.relations[relation % len(self.relations)]
        return f"-[{name}]->" if relation < len(self.relations) else f"<-[{name}]-"

    def compute_fingerprint(self) -> str:
        return compute_fingerprint("\n".join(self.entities + self.relations), *self.splits.values())

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. Its keys are part of the model file format."""
        splits = {name: torch.from_numpy(triples) for name, triples in self.splits.items()}
        return {
            "entities": self.entities,
            "relations": self.relations,
            "splits": splits,
            "titles": self.titles,
            "outsiders": self.source_only_count,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> KnowledgeGraph:
        splits = {name: triples.numpy() for name, triples in data["splits"].items()}
        return cls(data["entities"], data["relations"], splits, data["titles"], data["outsiders"])


def _find_name_index(name: str, names: list[str], kind: str, hint: str = "") -> int:
    """Return the index of `name` in `names`, or raise RulegenError with the nearest names."""
    if name in names:
        return names.index(name)
    key, keys = normalise_text(name), [normalise_text(other) for other in names]
    if keys.count(key) == 1:
        return keys.index(key)
    # Prefilter by shared trigrams: comparing every name of a large graph takes many seconds.
    trigrams = {key[start : start + 3] for start in range(max(len(key) - 2, 1))}
    shortlist = sorted(
        range(len(names)),
        key=lambda index: (-sum(trigram in keys[index] for trigram in trigrams), len(keys[index])),
    )[:_MAX_COMPARED_NAMES]
    names_by_key = {keys[index]: names[index] for index in shortlist}
    containing = [other for other_key, other in names_by_key.items() if key in other_key]
    similar = find_similar_names(name, names_by_key.values(), max_count=3, min_similarity=0)
    nearest = ", ".join(list(dict.fromkeys([*containing[:2], *similar]))[:3])
    raise RulegenError(f"The graph has no {kind} {name}. The nearest are {nearest}.{hint}")
