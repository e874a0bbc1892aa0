"""A pair: one feature of a product that a rule can test."""

import builtins
import hashlib
import json
from dataclasses import dataclass, field
from typing import ClassVar, Literal

PairKind = Literal["value", "word", "has", "range"]

_encode_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class Pair:
    """`property` and `value` are normalised. The `shown_` fields keep the catalogue's spelling.

    A word's property, such as the description, is empty for the title, and "has this property" has
    no value. A range is the half-open interval [`low`, `high`), where None is unbounded.
    """

    kind: PairKind
    property: str = ""
    value: str = ""
    low: float | None = None
    high: float | None = None
    shown_property: str = field(default="", compare=False)
    shown_value: str = field(default="", compare=False)
    min_count: ClassVar[int] = 1
    is_negated: ClassVar[bool] = False

    @builtins.property
    def pairs(self) -> tuple[Pair, ...]:
        """The pairs that it tests as a condition."""
        return (self,)

    def key(self) -> str:
        """Return the text that ids are hashed from. Stored rules depend on its exact form."""
        bounds = [_format_bound(self.low), _format_bound(self.high)] if self.kind == "range" else []
        return _encode_json([self.kind, self.property, self.value, *bounds])

    def id(self) -> int:
        """Return a signed 64-bit hash, which workers can compute without a shared vocabulary."""
        digest = hashlib.blake2b(self.key().encode(), digest_size=8).digest()
        return int.from_bytes(digest, "big", signed=True)

    def __str__(self) -> str:
        name, value = self.shown_property or self.property, self.shown_value or self.value
        if self.kind == "value":
            return f"{name}={value}"
        if self.kind == "word":
            return f"{name or 'title'} has {value}"
        if self.kind == "has":
            return f"has {name}"
        if self.low is None:
            return f"{name} under {_format_bound(self.high)}"
        if self.high is None:
            return f"{name} {_format_bound(self.low)} or more"
        return f"{name} {_format_bound(self.low)} to under {_format_bound(self.high)}"


def _format_bound(bound: float | None) -> str:
    return "" if bound is None else f"{bound:.15g}"
