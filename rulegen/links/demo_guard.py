"""Keeps the demo's synthetic rules away from every product that the demo did not generate."""

import filecmp
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rulegen.errors import WorkspaceError
from rulegen.workspace import Run, Workspace

DEMO_DIRECTORY = "demo"
DEMO_FILE_NAMES = ("catalogue.jsonl", "test.jsonl", "new-products.jsonl")


def get_demo_paths(workspace: Workspace) -> list[Path]:
    """Return the paths of the demo's catalogue, test products and new products in `workspace`."""
    return [Path(workspace.location, DEMO_DIRECTORY, name) for name in DEMO_FILE_NAMES]


class DemoGuard:
    """Raises `WorkspaceError` for foreign products if `run` is a demo run, and otherwise never."""

    def __init__(self, run: Run) -> None:
        self._workspace = Workspace.from_run(run)
        self._is_demo = run.manifest.demo
        self._titles_by_id: dict[str, str] | None = None

    def check_catalogue(self, catalogue: Any) -> None:
        """Accept as `catalogue` a demo file, a copy of one, or a pandas frame of demo products."""
        if not self._is_demo:
            return
        if hasattr(catalogue, "iloc") and {"id", "title"} <= set(catalogue.columns):
            for product in catalogue[["id", "title"]].to_dict("records"):
                self.check_product(product)
        elif not (isinstance(catalogue, str) and self._is_demo_file(Path(catalogue))):
            raise self._build_error()

    def check_product(self, product: Mapping[str, Any]) -> None:
        """Accept a `product` that has the id and the title of one of the demo's products."""
        if not self._is_demo:
            return
        if self._titles_by_id is None:
            self._titles_by_id = self._read_titles()
        expected_title = self._titles_by_id.get(str(product.get("id")))
        if expected_title is None or product.get("title") != expected_title:
            raise self._build_error()

    def _list_demo_files(self) -> list[Path]:
        return [path for path in get_demo_paths(self._workspace) if path.is_file()]

    def _is_demo_file(self, path: Path) -> bool:
        return path.is_file() and any(
            filecmp.cmp(path, demo_path, shallow=False) for demo_path in self._list_demo_files()
        )

    def _read_titles(self) -> dict[str, str]:
        titles_by_id = {}
        for path in self._list_demo_files():
            with path.open("rb") as file:
                for product in map(json.loads, file):
                    titles_by_id[product["id"]] = product["title"]
        return titles_by_id

    def _build_error(self) -> WorkspaceError:
        return WorkspaceError(
            f"The rules in {self._workspace} are the demo's. They are synthetic, and apply only to "
            f"the demo's own products, such as {get_demo_paths(self._workspace)[-1]}. "
            "To learn rules for your products, use `rulegen run CATALOGUE` first."
        )
