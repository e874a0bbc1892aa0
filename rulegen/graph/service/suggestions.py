"""Suggests scenes for the current run's products that no approved rule reaches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rulegen.config.settings import Settings
from rulegen.graph.catalogue_graph import SCENE_RELATION, format_path_description
from rulegen.graph.model_directory import CATALOGUE_GRAPH_NAME, ModelDirectory
from rulegen.graph.service.training import (
    RunGraph,
    build_run_graph,
    scale_training_steps,
    train_drl_mhr,
)
from rulegen.graph.suggestions import SceneSuggester
from rulegen.rules.products import get_labelled_mask
from rulegen.store import Store
from rulegen.store.suggestions import Suggestion
from rulegen.training.loop import require_device
from rulegen.workspace import Workspace

SUGGESTION_COLUMNS = ["product_id", "scene", "score", "path"]
_MIN_UNCOVERED_COUNT = 100


@dataclass(frozen=True)
class SuggestionResult:
    """The open suggestions, with the counts of products scored and omitted by `max_products`."""

    product_count: int
    omitted_count: int
    open_suggestions: list[Suggestion]

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the open suggestions as rows of SUGGESTION_COLUMNS."""
        return [
            dict(
                zip(
                    SUGGESTION_COLUMNS,
                    (
                        suggestion.product_id,
                        suggestion.shown_scene,
                        suggestion.score,
                        format_path_description(suggestion.path),
                    ),
                    strict=True,
                )
            )
            for suggestion in self.open_suggestions
        ]


def suggest_scenes(workspace: Workspace, settings: Settings) -> SuggestionResult:
    """Train the suggester, and replace the store's undecided suggestions with its output."""
    require_device(settings.device)
    with Store.open(workspace, create=False) as store:
        graph = build_run_graph(workspace, store, settings.graph.suggestions.max_products)
        unlabelled, suggestions = np.flatnonzero(~get_labelled_mask(graph.products)), []
        if len(unlabelled):
            suggester = train_suggester(workspace, graph, settings)
            scenes = graph.catalogue_graph.scenes
            ids, titles = (graph.products[name].to_pylist() for name in ("id", "title"))
            suggestions = [
                Suggestion(
                    ids[product],
                    titles[product] or "",
                    scenes[scene].key,
                    scenes[scene].shown,
                    score,
                    path,
                )
                for product, scene, score, path in suggester.iter_suggestions(
                    unlabelled, settings.graph.suggestions.min_score
                )
            ]
        store.suggestions.replace(suggestions)
        return SuggestionResult(
            len(unlabelled), graph.omitted_count, store.suggestions.list_by_verdict("open")
        )


def train_suggester(workspace: Workspace, graph: RunGraph, settings: Settings) -> SceneSuggester:
    """Return a calibrated suggester for `graph`, saving its DRL-MHR model in `workspace`."""
    scaled_settings = settings.model_copy(update={"graph": scale_training_steps(settings.graph)})
    reasoner = train_drl_mhr(
        ModelDirectory.from_name(workspace, CATALOGUE_GRAPH_NAME),
        graph.catalogue_graph.triples,
        [SCENE_RELATION],
        scaled_settings,
    )
    suggester = SceneSuggester(graph.catalogue_graph, reasoner, settings.classifier, settings.seed)
    suggester.fit_calibration(select_calibration_products(graph))
    return suggester


def select_calibration_products(graph: RunGraph) -> np.ndarray:
    """Return the indices of the held-out products; only the uncovered ones if there are enough."""
    held_out_mask = get_labelled_mask(graph.products) & ~graph.catalogue_graph.train_mask
    uncovered_mask = held_out_mask & graph.uncovered_mask
    return np.flatnonzero(
        uncovered_mask if uncovered_mask.sum() >= _MIN_UNCOVERED_COUNT else held_out_mask
    )
