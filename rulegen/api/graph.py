"""The Python API of `rulegen graph`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pandas as pd

from rulegen.config.loading import load_settings
from rulegen.errors import SettingsError
from rulegen.workspace import Workspace

GraphMethod = Literal["drl-mhr", "hai"]


class GraphApi:
    """Trains and queries the path reasoners of one workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def train(
        self,
        folder: str | os.PathLike | None = None,
        method: GraphMethod = "drl-mhr",
        relations: str | Sequence[str] = (),
        *,
        name: str | None = None,
        restart: bool = False,
        config: str | os.PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Train `method` on the triples in the directory `folder`, or on the current catalogue.

        `relations` restricts the relations that are learned. The model is saved under `name`.
        `restart` ignores the checkpoints of an interrupted training.
        """
        from rulegen.graph.service.training import GraphTrainingRequest, train_graph

        if method not in ("drl-mhr", "hai"):
            raise SettingsError(f"There is no method {method}. Use drl-mhr or hai.")
        relations = [relations] if isinstance(relations, str) else relations
        request = GraphTrainingRequest(
            str(folder) if folder else None, method, relations, name, restart
        )
        return pd.DataFrame(
            train_graph(self.workspace, request, load_settings(config, None, settings))
        )

    def evaluate(
        self,
        split: str | None = None,
        *,
        name: str | None = None,
        method: GraphMethod | None = None,
    ) -> pd.DataFrame:
        """Return the filtered ranking metrics of the model `name` on the held-out `split`."""
        from rulegen.graph.service.queries import evaluate_graph

        return pd.DataFrame(evaluate_graph(self.workspace, name, method, split))

    def ask(
        self,
        head: str,
        relation: str,
        top: int = 10,
        *,
        name: str | None = None,
        method: GraphMethod | None = None,
    ) -> pd.DataFrame:
        """Return the `top` most probable tails of (`head`, `relation`), each with a path."""
        from rulegen.graph.service.queries import ANSWER_COLUMNS, query_graph

        rows = query_graph(self.workspace, str(head), relation, top, name, method)
        return pd.DataFrame(rows, columns=ANSWER_COLUMNS)

    def suggest(
        self, *, config: str | os.PathLike | None = None, settings: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Suggest scenes for unlabelled products, and return the suggestions that await review."""
        from rulegen.graph.service.suggestions import SUGGESTION_COLUMNS, suggest_scenes

        result = suggest_scenes(self.workspace, load_settings(config, None, settings))
        return pd.DataFrame(result.to_rows(), columns=SUGGESTION_COLUMNS)
