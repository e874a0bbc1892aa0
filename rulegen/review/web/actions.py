"""The JSON routes for decisions, scores, comments, link verdicts, removals and undo."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, Field

from rulegen.errors import ConflictError
from rulegen.i18n.messages import LocalisedError, ReviewConflictError
from rulegen.io.writers import ArrowCsvWriter
from rulegen.links.removals import find_links_to_revoke, mark_listed
from rulegen.review.seen_metrics import SeenMetrics
from rulegen.review.snapshot import is_measured_in_run
from rulegen.review.web.conflicts import check_rules_unchanged
from rulegen.review.web.context import RULE_ID_PATTERN, AuthenticatedContext, RequestContext
from rulegen.store import Status, StoredRule
from rulegen.store.records import Verdict
from rulegen.store.reviews import DecisionResult
from rulegen.text.normalisation import clean_text

MAX_COMMENT_LENGTH = 2_000
MAX_BATCH_SIZE = 10_000

RuleIdField = Annotated[str, Field(pattern=RULE_ID_PATTERN)]
CommentField = Annotated[str, Field(max_length=MAX_COMMENT_LENGTH), AfterValidator(clean_text)]
ReviewAction = Literal["approve", "reject", "reopen"]
UndoRequestData = tuple[str, dict[str, Any]]
"""The path and JSON body of the POST that undoes an action."""

_REQUESTED_STATUSES: dict[ReviewAction, Status] = {
    "approve": "approved",
    "reject": "rejected",
    "reopen": "candidate",
}

router = APIRouter(prefix="/api")


class ActionResponse(BaseModel):
    message: str
    """What was done. The browser repeats it to name the undo."""
    undo: UndoRequestData | None = None
    redirect_url: str | None = None
    revisions: dict[str, int] = {}
    """The revisions that the action created, by key of `data-seen`."""
    needs_confirmation: bool = False
    """If set, nothing was done, and `message` is the question."""
    removal_rule_ids: list[str] = []
    """The rules that were stopped after they gave links."""


class RuleDecisionRequest(BaseModel):
    choice: ReviewAction
    revisions: dict[RuleIdField, int] = Field(min_length=1, max_length=MAX_BATCH_SIZE)
    """By rule id, the revision that the reviewer saw."""
    metrics: dict[RuleIdField, SeenMetrics] = {}
    """By rule id, the metrics that the reviewer saw."""
    comment: CommentField = ""
    is_confirmed: bool = False


class ScoreRequest(BaseModel):
    rules: list[RuleIdField] = Field([], max_length=MAX_BATCH_SIZE)
    chains: list[Annotated[str, Field(pattern="^c[0-9a-f]{12}$")]] = Field(
        [], max_length=MAX_BATCH_SIZE
    )
    score: int = Field(ge=1, le=5)
    revisions: dict[RuleIdField, int] = {}
    metrics: dict[RuleIdField, SeenMetrics] = {}
    comment: CommentField = ""


class CommentRequest(BaseModel):
    items: list[Annotated[str, Field(max_length=2_000, pattern="^[ -~]+$")]] = Field(
        min_length=1, max_length=MAX_BATCH_SIZE
    )
    """The ids of rules, chains or questions."""
    comment: CommentField


class UndoRequest(BaseModel):
    action: str = Field(pattern="^[0-9a-f]{32}$")


class RemovalsRequest(BaseModel):
    rules: list[RuleIdField] = Field(min_length=1, max_length=MAX_BATCH_SIZE)


class LinkDecisionRequest(BaseModel):
    product: str = Field(min_length=1, max_length=2_000)
    scene: str = Field(min_length=1, max_length=2_000)
    verdict: Verdict
    revision: int = Field(ge=0)


@router.post("/decide")
def decide_rules(context: AuthenticatedContext, request: RuleDecisionRequest) -> ActionResponse:
    """Approve, reject or reopen all the rules of `request`, or none of them."""
    rules = context.store.rules.get(list(request.revisions))
    check_rules_unchanged(context, rules, request.revisions, request.metrics)
    if not request.is_confirmed and (question := _build_question(context, rules, request.choice)):
        return ActionResponse(message=question, needs_confirmation=True)
    statuses = dict.fromkeys(request.revisions, _REQUESTED_STATUSES[request.choice])
    try:
        result = record_decisions(context, statuses, request.revisions, request.comment)
    except ConflictError:
        # A run that was published during this request refuses it only if the metrics differ.
        if context.refresh_snapshot():
            return decide_rules(context, request)
        raise
    changed_rules = [stored for stored in rules if stored.id in result.statuses]
    if changed_rules:
        message = _describe_decisions(context, changed_rules, result.statuses)
    elif request.comment:
        message = context.translate("Commented on {subject}.", subject=_name_rules(context, rules))
    else:
        return ActionResponse(message=context.translate("Nothing to change."))
    stopped_rules = changed_rules if request.choice == "reject" else []
    return ActionResponse(
        message=message,
        undo=build_undo_request(result.action_id),
        revisions={stored.id: stored.revision + 1 for stored in changed_rules},
        removal_rule_ids=list_rule_ids_with_links(context, stopped_rules),
    )


@router.post("/score")
def record_scores(context: AuthenticatedContext, request: ScoreRequest) -> ActionResponse:
    """Record the score of `request` for each of its rules and chains."""
    rules = context.store.rules.get(request.rules)
    if not rules and not request.chains:
        return ActionResponse(message=context.translate("Nothing to change."))
    try:
        check_rules_unchanged(context, rules, {}, request.metrics)
    except ConflictError:
        # A score overwrites no decision, but a refusal must report every change.
        check_rules_unchanged(context, rules, request.revisions, request.metrics)
    ids = request.rules + request.chains
    action_id = context.store.reviews.set_scores(
        ids, request.score, context.reviewer, request.comment
    )
    message = context.translate(
        "Scored {subject} {score} of 5.", subject=_name_items(context, ids), score=request.score
    )
    return ActionResponse(message=message, undo=build_undo_request(action_id))


@router.post("/comment")
def add_comment(context: AuthenticatedContext, request: CommentRequest) -> ActionResponse:
    """Record the comment of `request` on each of its items."""
    if not request.comment:
        raise LocalisedError("The comment is empty.")
    subject = _name_items(context, request.items)
    action_id = context.comments.add(request.items, request.comment, context.reviewer)
    message = context.translate("Commented on {subject}.", subject=subject)
    return ActionResponse(message=message, undo=build_undo_request(action_id))


@router.post("/undo")
def undo_action(context: AuthenticatedContext, request: UndoRequest) -> ActionResponse:
    """Undo the action of `request`, which must be the reviewer's own."""
    reviews = context.store.reviews
    try:
        undo_id = reviews.undo(request.action, context.reviewer)
    except ConflictError:
        raise ReviewConflictError(
            "That cannot be undone, because the rule has changed since."
        ) from None
    return ActionResponse(
        message=context.translate("Undone."), revisions=reviews.get_revisions(undo_id)
    )


@router.post("/removals")
def download_removals(context: AuthenticatedContext, request: RemovalsRequest) -> Response:
    """Return, as the CSV of `rulegen retire`, the links that only the rules of `request` gave."""
    store = context.store
    for stored in store.rules.get(request.rules):
        if stored.status not in ("rejected", "retired"):
            raise ReviewConflictError(
                "“{rule}” is not rejected or retired, so its links stay.", rule=stored.rule
            )
    links = find_links_to_revoke(context.snapshot_cache.workspace, store, request.rules)
    file = io.BytesIO()
    ArrowCsvWriter(file, links.column_names).write_table(links)
    mark_listed(store, links)
    return Response(file.getvalue(), media_type="text/csv")


@router.post("/link")
def decide_link(context: AuthenticatedContext, request: LinkDecisionRequest) -> ActionResponse:
    """Confirm, exempt or reopen the link of `request`."""
    repository, link = context.store.links, (request.product, request.scene)
    decisions = repository.group_verdicts([request.product]).get(link)
    try:
        repository.decide([link], request.verdict, context.reviewer, "", {link: request.revision})
    except ConflictError:
        raise ReviewConflictError(
            "Somebody has just decided on this link. Nothing was changed."
        ) from None
    undo_body = request.model_dump() | {
        "verdict": decisions[-1].verdict if decisions else "open",
        "revision": request.revision + 1,
    }
    messages = {
        "confirmed": context.translate("Link confirmed. The next run learns from it."),
        "exempt": context.translate("Exempt. No rule will give this product that scene."),
        "open": context.translate("The rules decide on this link again."),
    }
    return ActionResponse(message=messages[request.verdict], undo=("/api/link", undo_body))


def record_decisions(
    context: RequestContext,
    statuses: Mapping[str, Status],
    revisions: Mapping[str, int],
    comment: str,
) -> DecisionResult:
    """Call `ReviewRepository.decide_each` as the reviewer of `context`, with a localised error."""
    store, run_id = context.store, context.snapshot.run.id
    try:
        with store.database.group_writes():
            _store_live_counts(context, list(statuses))
            return store.reviews.decide_each(statuses, context.reviewer, comment, revisions, run_id)
    except ConflictError:
        check_rules_unchanged(context, store.rules.get(list(statuses)), revisions, {})
        raise ReviewConflictError(
            "The page is older than the current run or decisions. Nothing was changed."
        ) from None


def build_undo_request(action_id: str) -> UndoRequestData:
    return "/api/undo", {"action": action_id}


def list_rule_ids_with_links(context: RequestContext, rules: Sequence[StoredRule]) -> list[str]:
    """Return the ids of those `rules` that gave links which the shop may still have."""
    if not rules:
        return []
    scenes = {stored.rule.scene for stored in rules}
    delivering_ids = context.store.links.list_delivering_rule_ids(scenes)
    return [stored.id for stored in rules if stored.id in delivering_ids]


def _build_question(
    context: RequestContext, rules: Sequence[StoredRule], choice: ReviewAction
) -> str | None:
    """Return the question to ask if a bulk `choice` changes approved `rules`, or else None."""
    if len(rules) == 1:
        return None
    if choice == "approve":
        count = sum(stored.decay is not None for stored in rules)
        question = context.translate_plural(
            "{count} of these rules has decayed. Keep it, and clear its flag?",
            "{count} of these rules have decayed. Keep them, and clear their flags?",
            count,
        )
    else:
        count = sum(stored.status == "approved" for stored in rules)
        question = context.translate_plural(
            "{count} of these rules is approved and gives links. Retire it?",
            "{count} of these rules are approved and give links. Retire them?",
            count,
        )
    return question if count else None


def _describe_decisions(
    context: RequestContext, rules: Sequence[StoredRule], statuses: Mapping[str, Status]
) -> str:
    """Return a sentence for each kind of change from `rules` to their new `statuses`."""
    rules_by_change: dict[str, list[StoredRule]] = {}
    for stored in rules:
        change: str = "kept" if statuses[stored.id] == stored.status else statuses[stored.id]
        rules_by_change.setdefault(change, []).append(stored)
    sentences = []
    for change, changed_rules in rules_by_change.items():
        subject = _name_rules(context, changed_rules)
        messages = {
            "approved": context.translate("Approved {subject}.", subject=subject),
            "kept": context.translate("Kept {subject}, despite decay.", subject=subject),
            "rejected": context.translate("Rejected {subject}.", subject=subject),
            "retired": context.translate("Retired {subject}.", subject=subject),
            "candidate": context.translate("Reopened {subject}.", subject=subject),
        }
        sentences.append(messages[change])
    return " ".join(sentences)


def _name_rules(context: RequestContext, rules: Sequence[StoredRule]) -> str:
    """Return the text of the only rule in `rules`, or else their count."""
    if len(rules) == 1:
        return context.translate("“{rule}”", rule=rules[0].rule)
    return context.translate_plural("{count} rule", "{count} rules", len(rules))


def _name_items(context: RequestContext, ids: Sequence[str]) -> str:
    """Name the rules, chains or questions `ids`. Raise `WorkspaceError` for an unknown rule."""
    if rule_ids := [item_id for item_id in ids if re.match(RULE_ID_PATTERN, item_id)]:
        return _name_rules(context, context.store.rules.get(rule_ids))
    chains = [stored for stored in context.store.chains.list_current() if stored.id in ids]
    if len(chains) == 1:
        return context.translate("“{rule}”", rule=str(chains[0].statistics.chain))
    if chains:
        return context.translate_plural("{count} chain", "{count} chains", len(chains))
    return context.translate_plural("{count} product", "{count} products", len(ids))


def _store_live_counts(context: RequestContext, rule_ids: list[str]) -> None:
    """Store the counts of the hand-written `rule_ids` that the current run has not measured.

    The app displays live counts, and the decay baseline must be the counts that the reviewer saw.
    """
    snapshot = context.snapshot
    if snapshot.is_outdated:
        return
    rule_counts = [
        (stored.rule, snapshot.index.measure_rule(stored.rule))
        for stored in context.store.rules.get(rule_ids)
        if stored.author and not is_measured_in_run(stored, snapshot.run.id)
    ]
    if rule_counts:
        context.store.rules.add_all(rule_counts, context.reviewer)
