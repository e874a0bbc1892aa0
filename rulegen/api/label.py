"""The methods of `rulegen label`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from rulegen.store import Store
from rulegen.store.questions import AnswerResult
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.links.label_queue.context import QueueContext


@dataclass(frozen=True)
class LivePrecisionResult:
    """The result of `Project.monitor`, with the fields of `rulegen monitor --format json`."""

    precision: float | None
    """None if it is not measured."""
    precision_low: float | None
    precision_high: float | None
    link_count: int
    checked_count: int
    yes_count: int
    skipped_count: int
    unsampled_count: int
    alerts: list[str]
    """`monitor --check` fails unless this is empty."""
    scenes: pd.DataFrame = field(repr=False)
    rules: pd.DataFrame = field(repr=False)


class LabelApi:
    def __init__(self, workspace: Workspace, reviewer: str) -> None:
        self._workspace, self._reviewer = workspace, reviewer

    def next(
        self, kind: str | None = None, scene: str | None = None, limit: int = 20
    ) -> pd.DataFrame:
        """Return at most `limit` open questions of `kind` about `scene`."""
        from rulegen.links.label_queue import service

        with open_queue(self._workspace) as context:
            questions = service.list_next_questions(context, kind, scene, limit)
        columns = [*service.QUESTION_COLUMNS, "inclusion_probability"]
        return pd.DataFrame(list(map(service.question_to_dict, questions)), columns=columns)

    def submit(self, answers: pd.DataFrame | str | os.PathLike, comment: str = "") -> AnswerResult:
        """Record the columns `product_id`, `scene` and `label` of the frame or file `answers`."""
        from rulegen.links.label_queue.answer_files import parse_answers, read_answers
        from rulegen.links.label_queue.service import submit_answers

        if isinstance(answers, pd.DataFrame):
            records = answers.astype(object).where(answers.notna(), None).to_dict("records")
            rows = parse_answers(enumerate(records, 1), "The data frame")
        else:
            rows = read_answers(os.fspath(answers))
        with open_queue(self._workspace) as context:
            return submit_answers(context, rows.answers, self._reviewer, comment, rows.locations)

    def undo(self, action_id: str) -> int:
        """Undo the answers of one `submit`, and return their number."""
        from rulegen.links.label_queue.service import undo_answers

        with open_queue(self._workspace) as context:
            return undo_answers(context, action_id, self._reviewer)


def measure_live_precision(workspace: Workspace) -> LivePrecisionResult:
    """Return the result of `Project.monitor` for `workspace`."""
    from rulegen.links.label_queue.monitoring import monitor_links
    from rulegen.selection.live_precision import LiveEstimate

    with open_queue(workspace) as context:
        result = monitor_links(context).to_dict()
    columns = list(LiveEstimate().to_dict())
    result["scenes"] = pd.DataFrame(result["scenes"], columns=columns)
    result["rules"] = pd.DataFrame(result["rules"], columns=["id", *columns, "decay"])
    return LivePrecisionResult(**result)


@contextmanager
def open_queue(workspace: Workspace) -> Iterator[QueueContext]:
    from rulegen.links.label_queue.context import QueueContext

    with Store.open(workspace, create=False) as store:
        yield QueueContext(workspace, store)
