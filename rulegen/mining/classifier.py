"""Trains the fastText scene classifier, and extracts its weights for batch prediction."""

import io
import tempfile
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import fasttext
import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from rulegen.catalogue.sample import Sample
from rulegen.config.learning import ClassifierSettings, LearningSettings
from rulegen.mining.metrics import ClassifierMetrics

_END_OF_LINE = "</s>"
_LABEL_PREFIX = "__label__"
_NO_SCENE = f"{_LABEL_PREFIX}none"
"""The label of a product with no links, since fastText skips a line that has no label."""
_MAX_RETRIES = 10
_MIN_UPDATES = 30_000
_MAX_UPDATES = 200_000
_VALIDATION_FOLD = 0


@dataclass(frozen=True)
class SceneClassifier:
    """fastText's weights. The field names are the keys of the stored .npz file.

    A product's embedding is the mean of `end_vector` and the vectors of its known pairs.
    """

    pair_vectors: np.ndarray
    known_pairs: np.ndarray
    end_vector: np.ndarray
    scene_vectors: np.ndarray
    known_scenes: np.ndarray

    def predict_probabilities(self, pair_matrix: csr_array) -> np.ndarray:
        """Return the (product_count, scene_count) link probabilities for `pair_matrix`."""
        token_counts = pair_matrix @ self.known_pairs.astype(np.float32) + 1
        mean = (pair_matrix @ self.pair_vectors + self.end_vector) / token_counts[:, None]
        return expit(mean @ self.scene_vectors.T) * self.known_scenes

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **vars(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> SceneClassifier:
        return cls(**np.load(io.BytesIO(content)))


def train_fasttext(
    pair_matrix: csr_array, links: csr_array, settings: ClassifierSettings, seed: int
) -> fasttext.FastText._FastText:
    """Train a one-vs-all model to predict `links`, halving the learning rate if it diverges.

    The tokens are column indices of `pair_matrix`, since fastText splits text at spaces.
    """
    # A small catalogue needs more epochs to converge, and a large one fewer.
    update_count = np.clip(settings.epochs * pair_matrix.shape[0], _MIN_UPDATES, _MAX_UPDATES)
    pairs = np.array([str(pair) for pair in range(pair_matrix.shape[1])], object)
    labels = np.array([f"{_LABEL_PREFIX}{scene}" for scene in range(links.shape[1])], object)
    tokens, scenes = _get_names_by_row(pairs, pair_matrix), _get_names_by_row(labels, links)
    order = np.random.default_rng(seed).permutation(pair_matrix.shape[0])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "products.txt")
        lines = (" ".join((scenes[row] or [_NO_SCENE]) + tokens[row]) + "\n" for row in order)
        path.write_text("".join(lines))
        train = partial(
            fasttext.train_supervised,
            str(path),
            loss="ova",
            dim=settings.dimensions,
            epoch=int(np.clip(update_count // pair_matrix.shape[0], 1, 200)),
            seed=seed,
            # Two threads give a different model each time.
            thread=1,
            verbose=0,
        )
        learning_rate = settings.learning_rate
        for _ in range(_MAX_RETRIES):
            try:
                return train(lr=learning_rate)
            except RuntimeError as error:
                # Gradient descent diverged.
                if "NaN" not in str(error):
                    raise
                learning_rate /= 2
        return train(lr=learning_rate)


def _get_names_by_row(names: np.ndarray, matrix: csr_array) -> list[list[str]]:
    """Return, for each row of `matrix`, the `names` of its non-zero columns."""
    cells = names[matrix.indices].tolist()
    return [cells[start:stop] for start, stop in pairwise(matrix.indptr.tolist())]


def extract_classifier(
    model: fasttext.FastText._FastText, pair_count: int, scene_count: int
) -> SceneClassifier:
    """Return the weights of `model`, ordered by pair index and scene index."""
    words = [pair_count if word == _END_OF_LINE else int(word) for word in model.get_words()]
    labels = [
        scene_count if label == _NO_SCENE else int(label.removeprefix(_LABEL_PREFIX))
        for label in model.get_labels()
    ]
    word_vectors = np.zeros((pair_count + 1, model.get_dimension()), np.float32)
    word_vectors[words] = model.get_input_matrix()
    scene_vectors = np.zeros((scene_count + 1, model.get_dimension()), np.float32)
    scene_vectors[labels] = model.get_output_matrix()
    return SceneClassifier(
        pair_vectors=word_vectors[:pair_count],
        known_pairs=np.isin(np.arange(pair_count), words),
        end_vector=word_vectors[pair_count],
        scene_vectors=scene_vectors[:scene_count],
        known_scenes=np.isin(np.arange(scene_count), labels),
    )


def train_classifier(
    sample: Sample, settings: LearningSettings
) -> tuple[SceneClassifier, ClassifierMetrics]:
    """Train on all folds of `sample` but one. Return the classifier and its metrics on that one."""
    in_fold, labelled = sample.fold == _VALIDATION_FOLD, sample.labelled_mask
    # fastText takes every absent link for a negative, so it reads only rows with no unknown cell.
    unknown_cells = sample.censored > sample.feedback_cells
    train_mask = ~in_fold & labelled & (unknown_cells.sum(axis=1) == 0)
    validation_mask = in_fold & labelled & (sample.censored.sum(axis=1) == 0)
    if not train_mask.any():
        validation_mask, train_mask = train_mask, labelled
    model = train_fasttext(
        sample.pair_matrix[train_mask],
        sample.training_links[train_mask],
        settings.classifier,
        settings.seed,
    )
    classifier = extract_classifier(model, len(sample.pairs), len(sample.scenes))
    metrics = _evaluate_classifier(classifier, sample, validation_mask, settings.target_precision)
    return classifier, metrics


def _evaluate_classifier(
    classifier: SceneClassifier, sample: Sample, row_mask: np.ndarray, target_precision: float
) -> ClassifierMetrics:
    """Return the weighted metrics of `classifier` on the rows `row_mask` of `sample`."""
    probabilities = classifier.predict_probabilities(sample.pair_matrix[row_mask])
    linked, weights = sample.links[row_mask].toarray(), sample.weight[row_mask]
    actual_count = max(weights @ linked.sum(axis=1), 1)
    # Less likely links are below any useful threshold, and are most of the matrix.
    products, scenes = np.nonzero(probabilities > 0.05)
    order = np.argsort(-probabilities[products, scenes], kind="stable")
    products, scenes = products[order], scenes[order]
    predicted = np.cumsum(np.append(0, weights[products]))
    hits = np.cumsum(np.append(0, weights[products] * linked[products, scenes]))
    cutoff = np.count_nonzero(probabilities >= 0.5)
    return ClassifierMetrics(
        held_out_products=len(weights),
        precision=hits[cutoff] / max(predicted[cutoff], 1),
        coverage=hits[cutoff] / actual_count,
        coverage_at_target=hits[hits >= target_precision * predicted].max() / actual_count,
    )
