"""The syntaxes in which a cell holds scenes. An edit leaves the cell's other text unchanged."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from rulegen.catalogue.structures.expansion import parse_flag

_FLAG_SPELLINGS = (("TRUE", "FALSE"), ("true", "false"), ("Yes", "No"), ("yes", "no"), ("1", "0"))


class CellSyntax(ABC):
    """Reads and edits the values of a cell."""

    is_list = False

    @abstractmethod
    def parse_values(self, cell: str) -> list[str]:
        """Return the non-empty values of `cell`, unescaped."""

    @abstractmethod
    def add_value(self, cell: str, value: str) -> str:
        """Return `cell` with `value` as its last value. Unless `is_list`, `cell` has none."""

    @abstractmethod
    def remove_values(self, cell: str, values: Collection[str]) -> str:
        """Return `cell` without `values`, which are among the results of `parse_values`."""


class SingleValue(CellSyntax):
    """A cell that is one value, such as Shopify's Type."""

    def parse_values(self, cell: str) -> list[str]:
        return [cell.strip()] if cell.strip() else []

    def add_value(self, cell: str, value: str) -> str:
        return value

    def remove_values(self, cell: str, values: Collection[str]) -> str:
        return ""


@dataclass(frozen=True)
class DelimitedList(CellSyntax):
    """Values with `separator` between them."""

    separator: str
    padding: str = ""
    """Follows a new separator, unless the cell already has one to copy."""
    escapes_separator: bool = False
    """Whether a backslash makes a separator part of a value."""
    is_quoted: bool = False
    """Whether each value is in double quotes."""

    is_list = True

    def parse_values(self, cell: str) -> list[str]:
        return list(filter(None, map(self._decode_item, self._split_cell(cell)[::2])))

    def add_value(self, cell: str, value: str) -> str:
        if not cell.strip():
            return self._encode_value(value)
        parts = self._split_cell(cell)
        separator = parts[1] if len(parts) > 1 else self.separator + self.padding
        return cell + (separator if parts[-1] else "") + self._encode_value(value)

    def remove_values(self, cell: str, values: Collection[str]) -> str:
        parts = ["", *self._split_cell(cell)]
        kept_parts = [
            part
            for separator, item in zip(parts[::2], parts[1::2], strict=True)
            if self._decode_item(item) not in values
            for part in (separator, item)
        ]
        return "".join(kept_parts[1:])

    def _split_cell(self, cell: str) -> list[str]:
        """Return the items of `cell` at even indices, and its separators at odd indices."""
        lookbehind = r"(?<!\\)" if self.escapes_separator else ""
        return re.split(rf"({lookbehind}{re.escape(self.separator)}\s*)", cell)

    def _decode_item(self, item: str) -> str:
        value = item.strip()
        if self.is_quoted:
            value = value.removeprefix('"').removesuffix('"').replace('""', '"')
        if self.escapes_separator:
            value = value.replace(f"\\{self.separator}", self.separator)
        return value

    def _encode_value(self, value: str) -> str:
        if self.escapes_separator:
            value = value.replace(self.separator, f"\\{self.separator}")
        return '"' + value.replace('"', '""') + '"' if self.is_quoted else value


class JsonList(CellSyntax):
    """A JSON array of strings. Any other text is one value."""

    is_list = True

    def parse_values(self, cell: str) -> list[str]:
        values = parse_json_list(cell)
        return SingleValue().parse_values(cell) if values is None else values

    def add_value(self, cell: str, value: str) -> str:
        return format_json_list([*self.parse_values(cell), value])

    def remove_values(self, cell: str, values: Collection[str]) -> str:
        return format_json_list([value for value in self.parse_values(cell) if value not in values])


@dataclass(frozen=True)
class BooleanFlag(CellSyntax):
    """A yes/no cell, whose only value is `scene`."""

    scene: str
    true_text: str
    false_text: str

    @classmethod
    def from_cells(cls, scene: str, cells: Iterable[str]) -> BooleanFlag:
        """Return the flag of `scene`, with yes and no spelled as in `cells`."""
        texts = {_parse_quoted_flag(cell): cell.strip() for cell in cells}
        spellings = [
            (f"{quote}{true_text}{quote}", f"{quote}{false_text}{quote}")
            for quote in ("", '"')
            for true_text, false_text in _FLAG_SPELLINGS
        ]
        default_true, default_false = next(
            (pair for pair in spellings if not set(pair).isdisjoint(texts.values())), ("1", "0")
        )
        return cls(scene, texts.get(True, default_true), texts.get(False, default_false))

    def parse_values(self, cell: str) -> list[str]:
        return [self.scene] if _parse_quoted_flag(cell) else []

    def add_value(self, cell: str, value: str) -> str:
        return self.true_text

    def remove_values(self, cell: str, values: Collection[str]) -> str:
        return self.false_text


def _parse_quoted_flag(cell: str) -> bool | None:
    """Return the boolean in `cell`, which Magento may enclose in double quotes, or None."""
    return parse_flag(cell.strip().strip('"'))


def parse_json_list(cell: str) -> list[str] | None:
    """Return the strings of `cell` if it is a JSON array of strings, and else None."""
    if not cell.lstrip().startswith("["):
        return None
    try:
        values = json.loads(cell)
    except ValueError, RecursionError:
        return None
    return values if all(isinstance(value, str) for value in values) else None


def format_json_list(values: list[str]) -> str:
    """Return `values` as a JSON array, or an empty cell if there are none."""
    return json.dumps(values, ensure_ascii=False, separators=(",", ":")) if values else ""


def infer_syntax(cells: Collection[str], separators: Iterable[str]) -> CellSyntax:
    """Return the list syntax that one of `cells` shows, with the first of `separators` in use.

    Without such evidence the cell counts as one value, which no addition overwrites.
    """
    if any(parse_json_list(cell) is not None for cell in cells):
        return JsonList()
    for separator in separators:
        if any(separator in cell.strip() for cell in cells):
            is_padded = any(f"{separator} " in cell for cell in cells)
            return DelimitedList(separator, " " if is_padded else "")
    return SingleValue()
