"""A graph in which one chain always holds: a person lives where their employer is based."""

import random

QUICK = [
    f"--set=graph.{setting}"
    for setting in (
        "dimensions=16",
        "hidden_size=16",
        "embedding_steps=20",
        "agent_steps=32",
        "beam=16",
    )
]
QUICK += ["--set=graph.chains.steps=15", "--set=graph.learning_rate=0.02"]


def make_splits(person_count=120):
    """Return the named triples of each split. Only `lives_in` triples are held out."""
    rng = random.Random(0)
    facts = [(f"firm{n}", "based_in", f"city{n % 12}") for n in range(24)]
    residences = []
    for number in range(person_count):
        firm = rng.randrange(24)
        facts += [(f"p{number}", "works_for", f"firm{firm}")]
        facts += [(f"p{number}", "visited", f"city{rng.randrange(12)}") for _ in range(2)]
        residences.append((f"p{number}", "lives_in", f"city{firm % 12}"))
    return {"train": facts + residences[40:], "valid": residences[20:40], "test": residences[:20]}


def write_splits(directory):
    """Create `directory` with one file per split, and return it."""
    directory.mkdir()
    for name, triples in make_splits().items():
        (directory / f"{name}.txt").write_text(
            "".join("\t".join(triple) + "\n" for triple in triples)
        )
    return directory
