"""The directory layout of a workspace's trained graph models."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from upath import UPath

from rulegen.errors import WorkspaceError
from rulegen.io.atomic import open_atomic
from rulegen.training.checkpoints import (
    Checkpoint,
    compute_fingerprint,
    load_tensor_file,
    save_tensor_file,
)
from rulegen.workspace import Workspace

GraphMethod = Literal["drl-mhr", "hai"]
CATALOGUE_GRAPH_NAME = "catalogue"
"""The name of the workspace's own graph."""
_LATEST_FILE_NAME = ".latest"


@dataclass(frozen=True)
class ModelDirectory:
    """The directory graph/NAME, with one model file for each method."""

    path: UPath

    @classmethod
    def from_name(cls, workspace: Workspace, name: str) -> ModelDirectory:
        """Return the directory for the graph `name`, sanitised for use as a file name."""
        return cls(
            workspace.root / "graph" / (re.sub(r"[^\w.-]", "-", name).lstrip(".")[:80] or "graph")
        )

    @classmethod
    def find_trained(
        cls, workspace: Workspace, name: str | None, method: GraphMethod | None
    ) -> tuple[ModelDirectory, GraphMethod]:
        """Return the directory and method of a trained model, or raise WorkspaceError.

        `name` and `method` default to those of the latest training.
        """
        root = workspace.root / "graph"
        methods: list[GraphMethod] = [method] if method else ["drl-mhr", "hai"]
        if (root / _LATEST_FILE_NAME).exists() and not name:
            name, latest_method = (root / _LATEST_FILE_NAME).read_text("utf-8").split()
            methods.sort(key=lambda candidate: candidate != latest_method)
        directory = cls.from_name(workspace, name or CATALOGUE_GRAPH_NAME)
        for candidate in methods:
            if directory.has_model(candidate):
                return directory, candidate
        models = sorted(f"{path.parent.name} ({path.stem})" for path in root.glob("*/*.pt"))
        hint = (
            f"It has {', '.join(models)}: choose with --name and --method, or run"
            if models
            else "Run"
        )
        raise WorkspaceError(
            f"The workspace {workspace} has no such trained graph. "
            f"{hint} `rulegen graph train DIR`."
        )

    @property
    def name(self) -> str:
        return self.path.name

    def get_checkpoint(self, method: GraphMethod, *inputs: str) -> Checkpoint:
        """Return the root checkpoint of `method`, fingerprinted by `inputs`."""
        return Checkpoint(self.path / "checkpoints" / method, compute_fingerprint(*inputs))

    def has_model(self, method: GraphMethod) -> bool:
        return (self.path / f"{method}.pt").exists()

    def load_model(self, method: GraphMethod) -> dict[str, Any]:
        return load_tensor_file(self.path / f"{method}.pt")

    def save_model(self, method: GraphMethod, content: dict[str, Any]) -> None:
        save_tensor_file(self.path / f"{method}.pt", content)

    def mark_latest(self, method: GraphMethod) -> None:
        """Record this graph and `method` as the default of `find_trained`."""
        with open_atomic(self.path.parent / _LATEST_FILE_NAME) as file:
            file.write(f"{self.name} {method}".encode())
