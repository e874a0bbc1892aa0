"""The shortlist of rules that mining passes to selection, and to the next run's warm start."""

import io
from dataclasses import dataclass

import numpy as np

from rulegen.catalogue.sample import Sample
from rulegen.rules.bitsets import NO_PAIR
from rulegen.selection.encoding import TAG_MASK, get_pair_indices


@dataclass(frozen=True)
class RuleProposals:
    rows_by_fold: list[np.ndarray]
    precision_thresholds: np.ndarray
    """By fold, at the end of training."""
    is_warm_start: bool
    settings_json: str
    """The settings that determine the rules. A warm start requires them to be unchanged."""

    def to_bytes(self, sample: Sample) -> bytes:
        """Return an .npz file, with the pairs and scenes of `sample`. Its keys must not change."""
        buffer = io.BytesIO()
        np.savez(
            buffer,
            *self.rows_by_fold,
            bar=self.precision_thresholds,
            warm_start=self.is_warm_start,
            settings=self.settings_json,
            pairs=np.array([pair.id() for pair in sample.pairs], np.int64),
            scenes=np.array([scene.key for scene in sample.scenes], str),
            views=len(self.rows_by_fold),
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, sample: Sample) -> RuleProposals:
        """Load `content` with the indices of `sample`, omitting rules that it cannot encode."""
        arrays = np.load(io.BytesIO(content))
        missing = NO_PAIR - 1
        pair_indices = {pair.id(): index for index, pair in enumerate(sample.pairs)}
        scene_indices = {scene.key: index for index, scene in enumerate(sample.scenes)}
        pairs = np.array(
            [*(pair_indices.get(pair_id, missing) for pair_id in arrays["pairs"].tolist()), NO_PAIR]
        )
        scenes = np.array([scene_indices.get(key, missing) for key in arrays["scenes"].tolist()])

        def reindex_rows(rows: np.ndarray) -> np.ndarray:
            indices = np.column_stack([scenes[rows[:, 0]], pairs[get_pair_indices(rows)]])
            tags = np.where(rows == NO_PAIR, 0, rows & TAG_MASK)
            return (indices + tags)[(indices != missing).all(axis=1)].astype(np.int32)

        return cls(
            [reindex_rows(arrays[f"arr_{index}"]) for index in range(arrays["views"])],
            # A released file has one threshold for all folds.
            np.full(arrays["views"], arrays["bar"]),
            bool(arrays["warm_start"]),
            str(arrays["settings"]),
        )
