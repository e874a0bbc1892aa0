"""The links that `graph suggest` proposes: a view of the label queue's `suggestion` questions."""

from collections.abc import Sequence
from dataclasses import dataclass

from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.store.links import LABELS_BY_VERDICT
from rulegen.store.questions import Question, QuestionKind, QuestionRepository
from rulegen.store.records import Verdict

_KIND = QuestionKind.SUGGESTION


@dataclass(frozen=True)
class Suggestion:
    product_id: str
    title: str
    scene: str
    shown_scene: str
    score: float
    path: list[tuple[str, str]]
    verdict: Verdict = "open"
    revision: int = 0


class SuggestionRepository:
    def __init__(self, questions: QuestionRepository) -> None:
        self._questions = questions

    def replace(self, new_suggestions: Sequence[Suggestion]) -> None:
        """Replace the open suggestions with those of `new_suggestions` that have no verdict."""
        questions = [
            Question(
                _KIND,
                suggestion.product_id,
                suggestion.scene,
                suggestion.shown_scene,
                suggestion.title,
                CodedReason(ReasonCode.GRAPH_PATH, {"path": suggestion.path}),
                probability=suggestion.score,
                priority=suggestion.score,
            )
            for suggestion in new_suggestions
        ]
        self._questions.replace_open(_KIND, sorted(questions, key=lambda question: question.link))

    def list_by_verdict(self, verdict: Verdict) -> list[Suggestion]:
        """Return the suggestions with `verdict`, highest score first."""
        answer = LABELS_BY_VERDICT[verdict]
        questions = self._questions.list_questions(_KIND, is_answered=bool(answer), answer=answer)
        return [
            Suggestion(
                question.product_id,
                question.title,
                question.scene,
                question.shown_scene,
                question.priority,
                question.reason.parameters["path"],
                verdict,
                question.revision,
            )
            for question in questions
        ]

    def list_decided_product_ids(self) -> list[str]:
        """Return the ids of the products that have a confirmed or exempt suggestion."""
        questions = self._questions.list_questions(_KIND, is_answered=True)
        return sorted({question.product_id for question in questions})
