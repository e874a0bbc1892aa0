"""The files that rulegen and the release both read. Each is written once, and then reused."""

import gzip
import json
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from baselines.catalogues import TEST_FILE, join_training_files
from rulegen.catalogue.synthetic import Shop, write_catalogue
from rulegen.console import print_status
from rulegen.io.atomic import open_atomic
from rulegen.text.prose import tokenise_prose

DEFAULT_SHOP_OPTIONS: dict[str, Any] = {"scenes": 200, "pairs": 30}
DESCRIPTION_PROPERTY = "description"
NEW_PRODUCT_FRACTION = 0.01


@dataclass(frozen=True)
class InputCache:
    directory: Path

    def get_synthetic_catalogue(self, product_count: int, batch: int = 0, **overrides: Any) -> Path:
        """Return the file of a `Shop` with the options `overrides`."""
        options = DEFAULT_SHOP_OPTIONS | overrides
        suffix = "".join(f"-{name}{value}" for name, value in options.items())
        path = self.directory / f"synth{product_count}-{batch}{suffix}.jsonl"
        if not path.exists():
            print_status(f"Writing {path}")
            write_catalogue(Shop(**options), path, product_count, batch)
        return path

    def get_real_catalogue(self, catalogue: Path) -> Path:
        """Return one file with the training and unlabelled products of `catalogue`."""
        return join_training_files(catalogue, self.directory)

    def get_next_night_catalogue(self, catalogue: Path) -> Path:
        """Return `get_real_catalogue` with `NEW_PRODUCT_FRACTION` more products."""
        lines = self.get_real_catalogue(catalogue).read_bytes().splitlines(keepends=True)
        with gzip.open(catalogue / TEST_FILE) as test_lines:
            lines += islice(test_lines, round(NEW_PRODUCT_FRACTION * len(lines)))
        path = self.directory / f"{catalogue.name}-next-night.jsonl"
        path.write_bytes(b"".join(lines))
        return path

    def get_word_list_catalogue(self, source_path: Path) -> Path:
        """Return `source_path` with each description as a list of words, if it has descriptions.

        Release 0.1.0 learns from a list property, but not from prose.
        """
        with source_path.open("rb") as lines:
            if DESCRIPTION_PROPERTY not in json.loads(next(lines)).get("attributes", {}):
                return source_path
        path = self.directory / f"{source_path.stem}-word-lists.jsonl"
        if not path.exists():
            with source_path.open("rb") as lines, open_atomic(path) as file:
                file.writelines(_split_description(line) for line in lines if line.strip())
        return path


def _split_description(line: bytes) -> bytes:
    """Return the JSON `line` with the distinct words of its description as a list."""
    product = json.loads(line)
    texts = product["attributes"].pop(DESCRIPTION_PROPERTY, [])
    words = {word for text in texts for word, _ in tokenise_prose(text)}
    product["attributes"]["words"] = sorted(words)
    return json.dumps(product).encode() + b"\n"
