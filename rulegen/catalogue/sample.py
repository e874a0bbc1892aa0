"""The bounded sample of a catalogue that learning holds in memory."""

import io
from dataclasses import dataclass, replace

import numpy as np
from pydantic import TypeAdapter
from scipy.sparse import csr_array

from rulegen.rules.pair import Pair

FOLD_COUNT = 5
# The .npz keys of the sparse matrices, by field. Stored runs depend on the keys.
_MATRIX_KEYS = {
    "pair_matrix": "has",
    "links": "links",
    "unlabelled": "unlabelled",
    "censored": "unjudged",
    "confirmed": "confirmed",
    "exempted": "exempted",
}
_ROW_FIELDS = (
    "pair_matrix",
    "links",
    "censored",
    "group",
    "weight",
    "confirmed",
    "exempted",
    "feedback_only_mask",
)


@dataclass(frozen=True)
class Scene:
    """A scene of the sample. The field names are stored."""

    key: str
    shown: str
    links: int
    """The link count in the whole catalogue."""


_NAMES_ADAPTER = TypeAdapter(tuple[list[Pair], list[Scene]])


@dataclass(frozen=True)
class Sample:
    """A weighted sample of products. Each row is a labelled or a feedback-only product.

    The order of its pairs, scenes and rows is independent of the source's row order.
    """

    pairs: list[Pair]
    """The candidate conditions for learning, including ranges."""
    scenes: list[Scene]
    pair_matrix: csr_array
    """(row_count, pair_count), boolean."""
    links: csr_array
    """(row_count, scene_count), boolean."""
    group: np.ndarray
    """(row_count,): a hash that duplicates and variants share."""
    weight: np.ndarray
    """(row_count,): the inverse sampling probability. Powers of two, so few values are distinct."""
    unlabelled: csr_array
    """(unlabelled_count, pair_count): a uniform sample of the unlabelled products."""
    unlabelled_weight: float
    censored: csr_array
    """(row_count, scene_count): links that a rule predicted first, so neither hits nor misses."""
    stored_only_pair_count: int = 0
    """The number of trailing `pairs` that are included only because a stored rule has them."""
    confirmed: csr_array | None = None
    """(row_count, scene_count): links that a person confirmed. Labels for training only."""
    exempted: csr_array | None = None
    """(row_count, scene_count): links that a person exempted. Labels for training only."""
    feedback_only_mask: np.ndarray | None = None
    """(row_count,): unlabelled products, which count only where confirmed or exempted."""

    @property
    def fold(self) -> np.ndarray:
        """(row_count,): the cross-validation fold. A group is never split between folds."""
        return self.group % FOLD_COUNT

    @property
    def labelled_mask(self) -> np.ndarray:
        """(row_count,): whether people labelled the product. Reported metrics use only those."""
        if self.feedback_only_mask is None:
            return np.ones(len(self.group), bool)
        return ~self.feedback_only_mask

    @property
    def feedback_cells(self) -> csr_array:
        """(row_count, scene_count): the cells that are confirmed or exempted."""
        cells = csr_array(self.links.shape, dtype=bool)
        for matrix in (self.confirmed, self.exempted):
            if matrix is not None:
                cells = cells + matrix
        return cells

    @property
    def training_links(self) -> csr_array:
        """(row_count, scene_count): `links` plus `confirmed`, minus `exempted`."""
        links = self.links if self.confirmed is None else self.links + self.confirmed
        return links if self.exempted is None else links > self.exempted

    def select_rows(self, mask: np.ndarray) -> Sample:
        """Return the sample with only the rows that the boolean `mask` selects."""
        fields = {name: getattr(self, name) for name in _ROW_FIELDS}
        return replace(
            self, **{name: value[mask] for name, value in fields.items() if value is not None}
        )

    def drop_feedback(self) -> Sample:
        """Return the sample without its training-only labels and rows."""
        sample = self if self.feedback_only_mask is None else self.select_rows(self.labelled_mask)
        return replace(sample, confirmed=None, exempted=None, feedback_only_mask=None)

    def to_bytes(self) -> bytes:
        """Return the sample as the content of an .npz file."""
        arrays = {
            "names": np.frombuffer(_NAMES_ADAPTER.dump_json((self.pairs, self.scenes)), np.uint8),
            "group": self.group,
            "weight": self.weight,
            "unlabelled_weight": np.array(self.unlabelled_weight),
            "stored_only": np.array(self.stored_only_pair_count),
        }
        if self.feedback_only_mask is not None:
            arrays["feedback_only"] = self.feedback_only_mask
        for name, key in _MATRIX_KEYS.items():
            if (matrix := getattr(self, name)) is not None:
                arrays |= {f"{key}_indices": matrix.indices, f"{key}_indptr": matrix.indptr}
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Sample:
        """Return the sample in `content`, the result of `to_bytes`."""
        arrays = np.load(io.BytesIO(content))
        pairs, scenes = _NAMES_ADAPTER.validate_json(arrays["names"].tobytes())

        def read_matrix(key: str, column_count: int) -> csr_array:
            indices, indptr = arrays[f"{key}_indices"], arrays[f"{key}_indptr"]
            cells = np.ones(len(indices), dtype=bool)
            return csr_array((cells, indices, indptr), shape=(len(indptr) - 1, column_count))

        def read_optional_matrix(key: str) -> csr_array | None:
            return read_matrix(key, len(scenes)) if f"{key}_indptr" in arrays else None

        return cls(
            pairs=pairs,
            scenes=scenes,
            pair_matrix=read_matrix("has", len(pairs)),
            links=read_matrix("links", len(scenes)),
            group=arrays["group"],
            weight=arrays["weight"],
            unlabelled=read_matrix("unlabelled", len(pairs)),
            unlabelled_weight=float(arrays["unlabelled_weight"]),
            censored=read_matrix("unjudged", len(scenes)),
            stored_only_pair_count=int(arrays["stored_only"]),
            confirmed=read_optional_matrix("confirmed"),
            exempted=read_optional_matrix("exempted"),
            feedback_only_mask=arrays.get("feedback_only"),
        )
