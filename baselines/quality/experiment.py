"""A temporary workspace in which the pipeline runs on in-memory products."""

import gzip
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulegen.config import Settings
from rulegen.links.evaluate import Evaluation, evaluate_rules
from rulegen.links.input import CatalogueInput
from rulegen.pipeline import run_pipeline
from rulegen.rules.rule import Rule
from rulegen.selection.results import SelectionResult
from rulegen.workspace import Run, Workspace, artifacts

type Products = list[dict[str, Any]]


def read_products(*paths: Path) -> Products:
    """Return the products in the gzipped JSON Lines files `paths`. Missing files are skipped."""
    contents = [gzip.decompress(path.read_bytes()) for path in paths if path.exists()]
    return [json.loads(line) for content in contents for line in content.splitlines()]


@dataclass(frozen=True)
class RunResult:
    run: Run
    """Its files exist only while the experiment is open."""
    selection: SelectionResult

    @property
    def rules(self) -> set[Rule]:
        return {candidate.rule for candidate in self.selection.candidates}


class Experiment:
    def __init__(self, directory: Path) -> None:
        self.directory, self.workspace = directory, Workspace(directory / "workspace")

    def run_pipeline(self, products: Products | Path, **settings: Any) -> RunResult:
        """Run all stages on `products`. `settings` is nested as in the settings file."""
        catalogue = self._ensure_file(products, "catalogue.jsonl")
        run = run_pipeline(self.workspace, catalogue, Settings.model_validate(settings))
        return RunResult(run, run.load(artifacts.SELECTION))

    def evaluate_rules(self, products: Products | Path) -> Evaluation:
        """Evaluate the rules of the latest run on `products`."""
        catalogue = CatalogueInput(self._ensure_file(products, "test.jsonl"))
        return evaluate_rules(self.workspace, catalogue)

    def _ensure_file(self, products: Products | Path, file_name: str) -> str:
        """Return the path of `products`, writing them to `file_name` if they are in memory."""
        if isinstance(products, Path):
            return str(products)
        path = self.directory / file_name
        path.write_text("".join(json.dumps(product) + "\n" for product in products))
        return str(path)


@contextmanager
def open_experiment() -> Iterator[Experiment]:
    """Yield an experiment with an empty workspace, which is deleted afterwards."""
    with tempfile.TemporaryDirectory() as directory:
        yield Experiment(Path(directory))
