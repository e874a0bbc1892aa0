"""Scores the scenes that the agent reaches from a product, combining paths and fastText."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from rulegen.config.learning import ClassifierSettings
from rulegen.console import show_progress
from rulegen.errors import RulegenError
from rulegen.graph.catalogue_graph import SCENE_RELATION, CatalogueGraph, PathDescription
from rulegen.graph.multihop.beam_search import BeamSearchResult
from rulegen.graph.multihop.reasoner import MultiHopReasoner
from rulegen.graph.ranking import iter_query_batches
from rulegen.mining.classifier import extract_classifier, train_fasttext

PATH_FEATURE_INDEX, FASTTEXT_FEATURE_INDEX = range(2)
"""Columns of `CandidateLinks.features`. The third is the scene's prior."""
_MIN_CANDIDATE_PROBABILITY = 0.02
_MIN_CALIBRATION_LINKS = 10


@dataclass(frozen=True)
class CandidateLinks:
    """Links that a path reaches, and that the agent or fastText gives a minimum probability."""

    search_result: BeamSearchResult
    query_index: np.ndarray
    product_index: np.ndarray
    scene_index: np.ndarray
    features: np.ndarray
    """Logits, with shape (link_count, 3)."""


class SceneSuggester:
    """Stacks path and fastText probabilities. Call `fit_calibration` before scoring."""

    def __init__(
        self,
        catalogue_graph: CatalogueGraph,
        reasoner: MultiHopReasoner,
        settings: ClassifierSettings,
        seed: int,
    ) -> None:
        self.catalogue_graph, self.reasoner = catalogue_graph, reasoner
        pair_matrix = catalogue_graph.pair_matrix[catalogue_graph.train_mask]
        link_matrix = catalogue_graph.link_matrix[catalogue_graph.train_mask]
        model = train_fasttext(pair_matrix, link_matrix, settings, seed)
        self.classifier = extract_classifier(model, pair_matrix.shape[1], link_matrix.shape[1])
        self.scene_priors = (link_matrix.sum(axis=0) + 0.5) / (link_matrix.shape[0] + 1)
        self.calibration = LogisticRegression()

    def fit_calibration(self, products: np.ndarray) -> None:
        """Fit the calibration on labelled `products` that the graph and fastText held out."""
        # Every candidate may be a true link, so a synthetic negative guarantees two classes.
        features, labels = [np.full((1, 3), logit(_MIN_CANDIDATE_PROBABILITY))], [False]
        for candidates in self.iter_candidates(products):
            features.append(candidates.features)
            labels += self.is_true_link(candidates).tolist()
        if sum(labels) < _MIN_CALIBRATION_LINKS:
            raise RulegenError(
                f"Scores cannot be calibrated on {len(products):,} held-out products. "
                "Suggestions need a few hundred labelled products, so label more."
            )
        self.calibration.fit(np.vstack(features), labels)

    def is_true_link(self, candidates: CandidateLinks) -> np.ndarray:
        """Return, for each of `candidates`, whether the catalogue has the link."""
        links = self.catalogue_graph.link_matrix[candidates.product_index].toarray()
        return links[np.arange(len(links)), candidates.scene_index]

    def iter_candidates(self, products: np.ndarray) -> Iterator[CandidateLinks]:
        """Yield the candidate links of the indices `products`, in batches."""
        catalogue_graph, sum_paths = self.catalogue_graph, self.reasoner.settings.sum_paths
        with show_progress("Following paths", len(products)) as advance:
            for _, batch in iter_query_batches(products, len(catalogue_graph.triples.entities)):
                queries = np.column_stack(
                    [
                        catalogue_graph.first_product_index + batch,
                        np.full(len(batch), SCENE_RELATION),
                    ]
                )
                result = self.reasoner.search_answers(queries)
                path_probabilities = result.compute_probabilities(sum_paths)[
                    :, : len(catalogue_graph.scenes)
                ]
                fasttext_probabilities = self.classifier.predict_probabilities(
                    catalogue_graph.pair_matrix[batch]
                )
                rows, scenes = np.nonzero(
                    (path_probabilities > 0)
                    & (
                        np.maximum(path_probabilities, fasttext_probabilities)
                        > _MIN_CANDIDATE_PROBABILITY
                    )
                )
                probabilities = [
                    path_probabilities[rows, scenes],
                    fasttext_probabilities[rows, scenes],
                    self.scene_priors[scenes],
                ]
                features = logit(np.clip(np.column_stack(probabilities), 1e-4, 1 - 1e-4))
                if len(rows):
                    yield CandidateLinks(result, rows, batch[rows], scenes, features)
                advance(len(batch))

    def score_candidates(self, candidates: CandidateLinks) -> np.ndarray:
        """Return the calibrated probability of each of `candidates`."""
        return self.calibration.predict_proba(candidates.features)[:, 1]

    def iter_suggestions(
        self, products: np.ndarray, min_score: float
    ) -> Iterator[tuple[int, int, float, PathDescription]]:
        """Yield (product, scene, score, best path) for links that score at least `min_score`."""
        for candidates in self.iter_candidates(products):
            scores = self.score_candidates(candidates)
            selected = np.flatnonzero(scores >= min_score)
            paths = candidates.search_result.get_best_paths(
                candidates.query_index[selected], candidates.scene_index[selected]
            )
            for index, path in zip(selected, paths, strict=True):
                link = int(candidates.product_index[index]), int(candidates.scene_index[index])
                yield *link, float(scores[index]), self.catalogue_graph.describe_path(path)
