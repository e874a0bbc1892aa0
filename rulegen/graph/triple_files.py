"""Reads a knowledge graph from files of tab-separated triples."""

import re
from collections.abc import Iterator

import numpy as np
from upath import UPath

from rulegen.config.catalogue import CatalogueSettings
from rulegen.config.secrets import redact_secrets
from rulegen.errors import CatalogueError
from rulegen.graph.triples import TEST, TRAIN, VALID, KnowledgeGraph
from rulegen.io.files import open_input_file, parse_input_path

MAX_TRIPLE_COUNT = 20_000_000
MAX_RELATION_COUNT = 4_000
_SUFFIX_PATTERN = re.compile(r"(\.(txt|tsv|triples|pairs))?(\.(gz|bz2|xz|zst|zip))?$")
_SPLIT_ALIASES = {"dev": VALID, "val": VALID, "validation": VALID}
_HEADER_PATTERN = re.compile(
    r"(?i)(head|subject|source|src|from|[hs])\t(relation|predicate|rel|edge|type|label|[rp])\t"
    r"(tail|object|target|dst|to|[to])"
)
_VALIDATION_FRACTION, _MAX_VALIDATION_TRIPLES = 0.05, 2000


def read_triples(location: str, settings: CatalogueSettings) -> KnowledgeGraph:
    """Return the graph in the file or directory `location`.

    If there is no validation file, a sample of the training triples is held out as that split.
    """
    entities: dict[str, int] = {}
    relations: dict[str, int] = {}
    splits = {}
    for split, path in _find_split_files(location).items():
        indexed_triples = (
            (
                entities.setdefault(head, len(entities)),
                relations.setdefault(relation, len(relations)),
                entities.setdefault(tail, len(entities)),
            )
            for head, relation, tail in _iter_named_triples(path, settings)
        )
        splits[split] = np.unique(np.fromiter(indexed_triples, (np.int64, 3)), axis=0)
        if len(relations) > MAX_RELATION_COUNT:
            raise CatalogueError(
                f"{redact_secrets(str(path))} has more than {MAX_RELATION_COUNT:,} "
                "relations, which is the limit. Check that its columns are head, relation and "
                "tail, in that order."
            )
    if VALID not in splits:
        splits[TRAIN], splits[VALID] = _split_off_validation(splits[TRAIN])
    return KnowledgeGraph(list(entities), list(relations), splits)


def get_file_stem(path: UPath) -> str:
    """Return the lower-case name of `path` without its format and compression suffixes."""
    return _SUFFIX_PATTERN.sub("", path.name.lower())


def iter_located_lines(path: UPath, settings: CatalogueSettings) -> Iterator[tuple[str, str]]:
    """Yield (location for error messages, text) for each non-blank line of `path`."""
    with open_input_file(path) as file:
        for line_number, line in enumerate(
            file.iter_lines(file.detect_encoding(settings.encoding)), 1
        ):
            if line := line.strip(" \n").rstrip("\t"):
                yield f"{file.name}, line {line_number}", line


def _find_split_files(location: str) -> dict[str, UPath]:
    """Return the file of each split at `location`, with the training file first."""
    input_path, name = parse_input_path(location), redact_secrets(location)
    if not input_path.is_dir():
        if not input_path.exists():
            raise CatalogueError(f"{name} does not exist. Check the path.")
        return {TRAIN: input_path}
    paths_by_split: dict[str, UPath] = {}
    for path in sorted(input_path.iterdir(), key=str):
        split = _SPLIT_ALIASES.get(get_file_stem(path), get_file_stem(path))
        is_split = path.is_file() and re.fullmatch(rf"{TRAIN}|{VALID}|{TEST}([_-]\w+)?", split)
        if is_split and paths_by_split.setdefault(split, path) != path:
            raise CatalogueError(
                f"{name} has both {paths_by_split[split].name} and {path.name}. Remove one of them."
            )
    if TRAIN not in paths_by_split:
        raise CatalogueError(
            f"{name} has no train.txt or train.tsv. Give the file of triples that name, "
            "or name the file itself instead of its directory."
        )
    return {TRAIN: paths_by_split[TRAIN]} | paths_by_split


def _iter_named_triples(path: UPath, settings: CatalogueSettings) -> Iterator[list[str]]:
    """Yield the head, relation and tail names of each line of `path`, skipping a header."""
    triple_count = 0
    for location, line in iter_located_lines(path, settings):
        cells = [cell.strip() for cell in line.split("\t")]
        if len(cells) != 3 or not all(cells):
            raise CatalogueError(
                f"{location}: this is not a head, a relation and a tail with tabs between them. "
                "Fix the line, or remove it."
            )
        if not triple_count and _HEADER_PATTERN.fullmatch("\t".join(cells)):
            continue
        if (triple_count := triple_count + 1) > MAX_TRIPLE_COUNT:
            raise CatalogueError(
                f"{location}: a file may have {MAX_TRIPLE_COUNT:,} triples. Use fewer."
            )
        yield cells
    if not triple_count:
        raise CatalogueError(f"{redact_secrets(str(path))} has no triples. Fill it, or remove it.")


def _split_off_validation(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split `triples` into training and validation, leaving every entity a training triple."""
    order = np.random.default_rng(0).permutation(len(triples))
    _, first_occurrences = np.unique(triples[order][:, [0, 2]], return_index=True)
    validation_rows = np.delete(order, first_occurrences // 2)[
        : min(int(_VALIDATION_FRACTION * len(triples)), _MAX_VALIDATION_TRIPLES)
    ]
    return np.delete(triples, validation_rows, axis=0), triples[np.sort(validation_rows)]
