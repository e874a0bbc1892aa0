"""KASRL's policy: a state from the history, and a bilinear score for each product."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import nn
from torch.nn import functional

from rulegen.config.recommend import RecommendSettings
from rulegen.recommend.histories import ProductLists
from rulegen.recommend.history_features import (
    REPEAT_FEATURE_COUNT,
    RepeatFeatures,
    compute_drift_lengths,
)
from rulegen.training.segments import Segments, concatenate_ranges

_HEAD_COUNT = 2
_FIXED_WINDOW_LENGTH = 5
_REPEAT_HIDDEN_SIZE = 64
_PROJECTION_WEIGHT = 0.3
"""Relative to the attended vectors, so that the initial policy recommends similar products."""
_REPEAT_LOGIT_SCALE = 4
"""Repeat features are the strongest signal, so this raises their effective learning rate."""
MASKED_LOGIT = -40.0


class RecommenderPolicy(nn.Module):
    """Encodes a history with a GRU and attention, and scores products against that state.

    The names of submodules and parameters are state-dict keys in model files.
    """

    def __init__(
        self,
        feature_matrix: csr_array,
        graph_embeddings: np.ndarray,
        allow_repeats: bool,
        settings: RecommendSettings,
    ) -> None:
        super().__init__()
        self.feature_matrix, self.graph_embeddings = feature_matrix, graph_embeddings
        self.allow_repeats, self.settings = allow_repeats, settings
        size = settings.dimensions
        product_count, feature_count = feature_matrix.shape
        # Embedding tables. A disabled parameter has zero rows.
        self.products = nn.Parameter(0.05 * torch.randn(product_count, size))
        self.pairs = nn.Parameter(0.05 * torch.randn(feature_count if settings.pairs else 0, size))
        self.bias = nn.Parameter(torch.zeros(product_count))
        # A per-product bias for repeat purchases.
        self.rebought = nn.Parameter(torch.zeros(product_count if allow_repeats else 0))
        # Input normalisation.
        self.read = nn.Sequential(nn.LayerNorm(size), nn.Dropout(settings.dropout))
        self.gru = nn.GRU(size, size)
        # `from_drift` and `from_attention` project the two encoders' outputs into the state.
        self.from_drift = nn.Linear(size, size)
        self.query = nn.Linear(size, _HEAD_COUNT * size)
        ages = torch.arange(1, settings.history + 1).log()[:, None]
        # An attention bias by age and head.
        self.recency = nn.Parameter(-ages * torch.linspace(1.5, 0.5, _HEAD_COUNT))
        self.from_attention = nn.Linear(_HEAD_COUNT * size, size)
        self.bilinear = nn.Sequential(
            nn.LayerNorm(size), nn.Dropout(settings.dropout / 2), nn.Linear(size, size, bias=False)
        )
        nn.init.eye_(self.bilinear.get_parameter("2.weight"))
        # Maps repeat features and the base logit to a logit adjustment.
        self.habit = nn.Sequential(
            nn.Linear(REPEAT_FEATURE_COUNT + 1, _REPEAT_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(_REPEAT_HIDDEN_SIZE, 1),
        )

    def to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.bias.device)

    def embed_products(self, products: np.ndarray) -> torch.Tensor:
        """Return the vectors of `products`: an id embedding plus pooled pair embeddings."""
        vectors = self.products.index_select(0, self.to_tensor(products))
        if not len(self.pairs):
            return vectors
        indices, offsets = concatenate_ranges(
            self.feature_matrix.indptr[products], self.feature_matrix.indptr[products + 1]
        )
        pairs = self.to_tensor(self.feature_matrix.indices[indices].astype(np.int64))
        sums = functional.embedding_bag(pairs, self.pairs, self.to_tensor(offsets[:-1]), mode="sum")
        return vectors + sums * self.to_tensor(np.diff(offsets).clip(1)).rsqrt()[:, None]

    def encode_state(self, past_products: ProductLists) -> torch.Tensor:
        """Return a (list_count, dimensions) state for the non-empty lists `past_products`."""
        distinct, indices = np.unique(past_products.products, return_inverse=True)
        inputs = self.read(self.embed_products(distinct).index_select(0, self.to_tensor(indices)))
        last_inputs = inputs.index_select(0, self.to_tensor(past_products.offsets[1:] - 1))
        state = _PROJECTION_WEIGHT * self.from_drift(
            self._encode_drift_window(past_products, inputs)
        )
        if self.settings.attention:
            state = state + self._apply_attention(past_products, inputs, last_inputs)
        return self.bilinear(state)

    def forward(
        self,
        state: torch.Tensor,
        products: np.ndarray,
        targets: torch.Tensor,
        repeat_features: RepeatFeatures,
    ) -> torch.Tensor:
        """Return the (state_count, len(products)) logits of the ascending indices `products`.

        `targets` is `embed_targets(products)`. Past products are adjusted by `repeat_features` if
        repeats are allowed, and masked otherwise.
        """
        logits = torch.addmm(self.bias.index_select(0, self.to_tensor(products)), state, targets.T)
        columns = products.searchsorted(repeat_features.purchased.products) % len(products)
        candidate_mask = products[columns] == repeat_features.purchased.products
        cells = (
            self.to_tensor(repeat_features.purchased.segment_ids[candidate_mask]),
            self.to_tensor(columns[candidate_mask]),
        )
        adjustment = logits.new_tensor(MASKED_LOGIT)
        if self.allow_repeats:
            base_logits = logits.detach()[cells][:, None] / 4
            adjustment = self.habit(
                torch.cat([self.to_tensor(repeat_features.values[candidate_mask]), base_logits], 1)
            )[:, 0]
            repeat_bias = self.rebought.index_select(
                0, self.to_tensor(repeat_features.purchased.products[candidate_mask])
            )
            adjustment = _REPEAT_LOGIT_SCALE * (adjustment + repeat_bias)
        return logits.index_put_(cells, adjustment, accumulate=True)

    def embed_targets(self, products: np.ndarray) -> torch.Tensor:
        """Return the unit-length vectors of `products` for the bilinear score."""
        return functional.normalize(self.embed_products(products))

    def _encode_drift_window(
        self, past_products: ProductLists, inputs: torch.Tensor
    ) -> torch.Tensor:
        """Return the GRU's final state over the `inputs` in each list's recent window."""
        lengths = np.minimum(np.diff(past_products.offsets), _FIXED_WINDOW_LENGTH)
        if self.settings.drift:
            lengths = compute_drift_lengths(
                past_products, self.graph_embeddings, self.settings.drift_mix
            )
        order = np.argsort(-lengths, kind="stable")
        active_mask = np.arange(lengths.max())[:, None] < lengths[order]
        indices = (past_products.offsets[1:] - lengths)[order] + np.arange(lengths.max())[:, None]
        packed = nn.utils.rnn.PackedSequence(
            inputs.index_select(0, self.to_tensor(indices[active_mask])),
            torch.from_numpy(active_mask.sum(axis=1)),
            self.to_tensor(order),
        )
        return self.gru(packed)[1][0]

    def _apply_attention(
        self, past_products: ProductLists, inputs: torch.Tensor, last_inputs: torch.Tensor
    ) -> torch.Tensor:
        """Return multi-head attention over `inputs`, queried by each list's `last_inputs`.

        Only the last position's output is needed, so keys and values need no projection.
        """
        segments = Segments(past_products.offsets, inputs.device)
        ages = past_products.offsets[1:][past_products.segment_ids] - 1 - np.arange(len(inputs))
        recency = self.recency.index_select(0, self.to_tensor(ages.clip(max=len(self.recency) - 1)))
        queries = segments.broadcast_to_items(
            self.query(last_inputs).view(len(last_inputs), _HEAD_COUNT, -1)
        )
        logits = (queries * inputs[:, None]).sum(-1) / inputs.shape[1] + recency
        weights = segments.log_softmax(logits).exp()
        pooled = segments.sum_segments(weights[..., None] * inputs[:, None])
        return pooled.mean(1) + _PROJECTION_WEIGHT * self.from_attention(pooled.flatten(1))
