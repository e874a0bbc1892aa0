"""Ragged arrays: variable-length segments concatenated without padding, delimited by offsets."""

import numpy as np
import torch


class Segments:
    """Differentiable per-segment operations on tensors whose first axis is the items."""

    def __init__(self, offsets: np.ndarray, device: torch.device) -> None:
        """`offsets` has shape (segment_count + 1,)."""
        self.segment_count = len(offsets) - 1
        self.offsets = torch.from_numpy(offsets).to(device)
        self.segment_ids = torch.from_numpy(get_segment_ids(offsets)).to(device)

    def sum_segments(self, values: torch.Tensor) -> torch.Tensor:
        """Return the (segment_count, ...) sums of `values` (item_count, ...)."""
        return values.new_zeros(self.segment_count, *values.shape[1:]).index_add(
            0, self.segment_ids, values
        )

    def broadcast_to_items(self, values: torch.Tensor) -> torch.Tensor:
        """Repeat each row of `values` (segment_count, ...) for every item of its segment."""
        return values.index_select(0, self.segment_ids)

    def log_softmax(self, logits: torch.Tensor) -> torch.Tensor:
        """Return the log-softmax of `logits` (item_count, ...) within each segment."""
        maxima = torch.segment_reduce(logits.detach(), "max", offsets=self.offsets, unsafe=True)
        shifted = logits - self.broadcast_to_items(maxima)
        return shifted - self.broadcast_to_items(
            self.sum_segments(shifted.exp()).clamp_min(1e-30).log()
        )


def get_segment_ids(offsets: np.ndarray) -> np.ndarray:
    """Return the segment index of each item, given the segments' `offsets`."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def compute_offsets(sizes: np.ndarray) -> np.ndarray:
    """Return the (segment_count + 1,) offsets of segments with the given `sizes`."""
    return np.append(0, np.cumsum(sizes)).astype(np.int64)


def concatenate_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenation of every `range(starts[i], ends[i])`, and its offsets."""
    offsets = compute_offsets(ends - starts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], ends - starts), offsets


def select_top_k_per_segment(segment_ids: np.ndarray, scores: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of each segment's `k` highest `scores`, by segment and then by rank."""
    order = np.lexsort((-scores, segment_ids))
    sorted_ids = segment_ids[order]
    return order[np.arange(len(order)) - np.searchsorted(sorted_ids, sorted_ids) < k]
