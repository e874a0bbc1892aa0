"""Predicts each product's scenes from the products of the other folds.

The model is the mean logit of two networks with one hidden layer over the sum of a product's pair
embeddings. All scenes share that layer, so memory is linear in pairs plus scenes.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from rulegen.jit import kernel


class NetworkSettings(NamedTuple):
    hidden_size: int
    linear_unit_count: int
    """The leading hidden units that have no ReLU."""
    epoch_count: int
    learning_rate: float
    dropout: float
    """The probability of omitting a pair from a training example."""


_NETWORKS = (NetworkSettings(128, 32, 4, 0.2, 0.1), NetworkSettings(64, 0, 10, 0.3, 0.3))
_MIN_EPOCH_SIZE = 1_000
"""A smaller catalogue is repeated, since it would get too few updates."""
_MAX_EPOCH_SIZE = 100_000
_MAX_EPOCH_CELL_COUNT = 20_000_000
"""With `_MAX_EPOCH_SIZE`, it bounds the training time whatever the products and scenes number."""
_OUTPUT_RATE_FACTOR = 0.2
_MAX_GRADIENT_NORM = 10.0


class _Network(NamedTuple):
    embeddings: np.ndarray
    """(pair_count, hidden_size)."""
    weights: np.ndarray
    """(scene_count, hidden_size)."""
    biases: np.ndarray
    """(scene_count,)."""
    linear_unit_count: int


class SceneModel:
    """A multi-label classifier from pairs to scenes."""

    def __init__(
        self, pair_matrix: csr_array, links: csr_array, unknown: csr_array, rows: np.ndarray
    ) -> None:
        """Train on `rows` of the (product_count, pair_count) `pair_matrix`.

        `links` and `unknown` are (product_count, scene_count). Cells of `unknown` are ignored.
        """
        rng, scene_count = np.random.default_rng(0), links.shape[1]
        base_rates = (links[rows].sum(axis=0) + 0.5) / (len(rows) + 1)
        max_epoch_size = min(_MAX_EPOCH_SIZE, _MAX_EPOCH_CELL_COUNT // scene_count)
        epoch_size = min(max(len(rows), _MIN_EPOCH_SIZE), max_epoch_size)
        self._networks = []
        for settings in _NETWORKS:
            size, step_count = settings.hidden_size, settings.epoch_count * epoch_size
            network = _Network(
                rng.standard_normal((pair_matrix.shape[1], size), np.float32) * 0.02,
                rng.standard_normal((scene_count, size), np.float32) / size**0.5,
                logit(base_rates).astype(np.float32),
                settings.linear_unit_count,
            )
            permutations = [rng.permutation(rows) for _ in range(0, step_count, len(rows))]
            _train_network(
                *network,
                _get_csr_arrays(pair_matrix),
                _get_csr_arrays(links),
                _get_csr_arrays(unknown),
                np.concatenate(permutations)[:step_count],
                settings.learning_rate,
                settings.dropout,
            )
            self._networks.append(network)

    def predict_logits(self, pair_matrix: csr_array) -> np.ndarray:
        """Return the (product_count, scene_count) log-odds of each link."""
        norms = np.sqrt(np.maximum(np.diff(pair_matrix.indptr), 1), dtype=np.float32)
        features, logits = pair_matrix.astype(np.float32), []
        for embeddings, weights, biases, linear_unit_count in self._networks:
            hidden = features @ embeddings / norms[:, None]
            hidden[:, linear_unit_count:].clip(0, out=hidden[:, linear_unit_count:])
            logits.append(hidden @ weights.T + biases)
        return np.mean(logits, axis=0)


type _CsrArrays = tuple[np.ndarray, np.ndarray]


def _get_csr_arrays(matrix: csr_array) -> _CsrArrays:
    """Return `indptr` and `indices` with fixed types, so that the kernel compiles once."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)


@kernel
def _train_network(
    embeddings: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    linear_unit_count: int,
    pairs: _CsrArrays,
    links: _CsrArrays,
    unknown: _CsrArrays,
    rows: np.ndarray,
    learning_rate: float,
    dropout: float,
) -> None:
    """Update the parameters in place by SGD on the log loss: one step for each of `rows`."""
    np.random.seed(0)
    hidden_size = weights.shape[1]
    hidden = np.empty(hidden_size, np.float32)
    kept_pairs = np.empty(len(embeddings), np.int32)
    for step, row in enumerate(rows):
        rate = np.float32(learning_rate * (1 - step / len(rows)))
        row_pairs = pairs[1][pairs[0][row] : pairs[0][row + 1]]
        scale = np.float32(1 / np.sqrt(max(len(row_pairs), 1)) / (1 - dropout))
        hidden[:], kept_count = 0, 0
        for pair in row_pairs:
            if np.random.random() >= dropout:
                kept_pairs[kept_count] = pair
                kept_count += 1
                for unit in range(hidden_size):
                    hidden[unit] += scale * embeddings[pair, unit]
        for unit in range(linear_unit_count, hidden_size):
            hidden[unit] = max(hidden[unit], 0)

        errors = weights @ hidden
        for scene in range(len(errors)):
            errors[scene] = -1 / (1 + np.exp(-max(errors[scene] + biases[scene], np.float32(-30))))
        for scene in links[1][links[0][row] : links[0][row + 1]]:
            errors[scene] += 1
        for scene in unknown[1][unknown[0][row] : unknown[0][row + 1]]:
            errors[scene] = 0

        gradient = errors @ weights
        for unit in range(linear_unit_count, hidden_size):
            if hidden[unit] <= 0:
                gradient[unit] = 0
        clip_factor = _MAX_GRADIENT_NORM / max(np.sqrt(gradient @ gradient), _MAX_GRADIENT_NORM)
        for scene in range(len(errors)):
            update = np.float32(_OUTPUT_RATE_FACTOR) * rate * errors[scene]
            biases[scene] += update
            for unit in range(hidden_size):
                weights[scene, unit] += update * hidden[unit]
        update = np.float32(rate * scale * clip_factor)
        for pair in kept_pairs[:kept_count]:
            for unit in range(hidden_size):
                embeddings[pair, unit] += update * gradient[unit]
