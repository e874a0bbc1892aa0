"""Reads answers from a file, or from the rows of a data frame."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rulegen.catalogue.columns import ID_COLUMN_NAMES, SCENE_COLUMN_NAMES, find_column
from rulegen.errors import RulegenError
from rulegen.links.link_files import read_link_records
from rulegen.store.questions import Answer
from rulegen.store.records import Label
from rulegen.text.normalisation import normalise_text

LABEL_COLUMN_NAMES = "label answer 标注 答案"
_LABELS: dict[str, Label] = {
    **dict.fromkeys(["yes", "y", "true", "1", "1.0", "是", "对"], "yes"),
    **dict.fromkeys(["no", "n", "false", "0", "0.0", "否", "不是", "错"], "no"),
}


class AnswerRows(NamedTuple):
    answers: list[Answer]
    locations: list[str]
    """Where each answer is, for error messages."""
    blank_count: int
    """Rows with no label. Their questions stay open."""


def read_answers(source: str) -> AnswerRows:
    """Return the answers in the file `source`."""
    return parse_answers(read_link_records(source), source)


def parse_answers(records: Iterable[tuple[int, Mapping[str, Any]]], source: str) -> AnswerRows:
    """Return the answers in `records`, which are row numbers and cells by column name.

    Raise `RulegenError`, naming `source` and the row, for a missing cell or an unknown label.
    """
    answers, locations, row_count, has_label_column = [], [], 0, False
    for row_number, record in records:
        columns = [
            find_column(record, names)
            for names in (ID_COLUMN_NAMES, SCENE_COLUMN_NAMES, LABEL_COLUMN_NAMES)
        ]
        product_id, scene, label = (
            "" if record.get(column) is None else str(record[column]).strip() for column in columns
        )
        row_count, location = row_count + 1, f"{source}, row {row_number}"
        has_label_column |= columns[2] is not None
        if not label:
            continue
        if not product_id or not scene:
            raise RulegenError(
                f"{location} lacks its {'scene' if product_id else 'product_id'}. Give the table "
                "the columns product_id, scene and label, and fill them in."
            )
        if normalise_text(label) not in _LABELS:
            raise RulegenError(
                f"{location}: the label is {label[:40]!r}. Write yes or no, or leave it empty."
            )
        answers.append(Answer(product_id, scene, _LABELS[normalise_text(label)]))
        locations.append(location)
    if row_count and not has_label_column:
        raise RulegenError(
            f"{source} has no column named label. Its first row must name the columns "
            "product_id, scene and label, and each label must be yes or no."
        )
    return AnswerRows(answers, locations, row_count - len(answers))
