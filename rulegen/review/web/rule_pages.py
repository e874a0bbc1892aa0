"""The routes of the queue, a scene's metrics, the rule page and the overview."""

from functools import lru_cache
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from rulegen.errors import WorkspaceError
from rulegen.i18n.messages import Language, ResourceNotFoundError, format_rule
from rulegen.pipeline.stages.report import read_outcome
from rulegen.report.rendering import render_report
from rulegen.review.label_status import count_waiting_questions
from rulegen.review.overview import build_scene_rows, build_total_row
from rulegen.review.queue import (
    QueueFilters,
    QueueItem,
    build_queue,
    build_queue_items,
    is_awaiting_review,
)
from rulegen.review.rule_versions import find_rule_versions
from rulegen.review.search import build_search_text, split_query
from rulegen.review.web.actions import MAX_BATCH_SIZE, RuleIdField, list_rule_ids_with_links
from rulegen.review.web.chain_pages import show_chains
from rulegen.review.web.context import AuthenticatedContext, RequestContext, RuleIdPathParameter
from rulegen.review.web.rendering import Pagination, render_body_text
from rulegen.rules.rule import Rule
from rulegen.selection.thresholds import get_scene_thresholds
from rulegen.store import StoredRule

MAX_TREND_RUNS = 30
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"

router = APIRouter()


class QueuePosition(QueueFilters):
    """The filters of a queue, and a reviewer's position in it."""

    page: int | None = None
    """On a rule's page, None if the rule was not opened from the queue."""


class SceneMetricsRequest(BaseModel):
    scene: str
    rules: list[RuleIdField] = Field(max_length=MAX_BATCH_SIZE)


QueuePositionQuery = Annotated[QueuePosition, Query()]


@router.get("/")
def show_queue(context: AuthenticatedContext, position: QueuePositionQuery) -> Response:
    """Render the queue of `position.kind`. A store with chains and no run shows the chains."""
    store, page_number = context.store, position.page or 1
    if position.kind == "chains" or (not store.runs.get_current() and store.chains.has_chains()):
        return show_chains(context, position.model_copy(update={"kind": "chains"}), page_number)
    items, items_by_id = _list_queue_items(context, position)
    page = Pagination(len(items), page_number)
    page_items = context.add_pinned_items(items[page.item_slice], items_by_id)
    return context.render_page(
        "queue",
        items=page_items,
        queued_items=items,
        comments=context.comments.group_by_item([item.rules[0].id for item in page_items]),
        page=page,
        filters=position,
        scene_metrics=position.scene and _get_scene_metrics(context, position.scene, []),
    )


@router.post("/api/scene-metrics")
def preview_scene_metrics(context: AuthenticatedContext, request: SceneMetricsRequest) -> Response:
    """Render the scene's metrics with and without the rules of `request`, as an HTML fragment."""
    scene_metrics = _get_scene_metrics(context, request.scene, request.rules)
    return context.render_page("scene_metrics", scene_metrics=scene_metrics)


@router.get("/rules/{rule_id}")
def show_rule(
    context: AuthenticatedContext, rule_id: RuleIdPathParameter, position: QueuePositionQuery
) -> Response:
    """Render the metrics, example products and review history of the rule `rule_id`."""
    stored, store, snapshot = context.get_rule(rule_id), context.store, context.snapshot
    queued_items, _ = _list_queue_items(context, position)
    start_times = {run.id: run.started_at for run in store.runs.list_published()}
    trend = [
        (start_times[measurement.run_id], measurement.counts)
        for measurement in store.rules.list_measurements(rule_id)[-MAX_TREND_RUNS:]
        if measurement.counts.matches
    ]
    versions = find_rule_versions(store, snapshot, stored)
    events = [
        row._asdict() | {"version_id": version_id}
        for version_id in versions.list_ids(rule_id)
        for row in (
            *store.reviews.list_decisions(version_id),
            *store.reviews.list_scores(version_id),
            *context.comments.list_comments(version_id),
        )
    ]
    coverage = snapshot.get_scene(stored.rule.scene).build_coverage()
    thresholds = get_scene_thresholds(stored.rule.scene, snapshot.index.run.settings)
    return context.render_page(
        "rule",
        stored=stored,
        detail=coverage.compute_effect_detail(stored.rule),
        trend=trend,
        min_confidence=thresholds.min_confidence,
        versions=versions,
        events=sorted(events, key=lambda event: event["made_at"]),
        filters=position,
        queued_ids=[item.id for item in queued_items if not item.mapping],
        has_links_to_remove=stored.status in ("rejected", "retired")
        and bool(list_rule_ids_with_links(context, [stored])),
    )


@router.get("/overview")
def show_overview(context: AuthenticatedContext, page: int = 1) -> Response:
    """Render the metrics of the current rules, in total and per scene."""
    snapshot = context.snapshot
    settings = snapshot.index.run.settings
    rows = build_scene_rows(snapshot, context.store.runs.list_scenes(snapshot.run.id))
    rows_with_rules = [row for row in rows if row.has_rules]
    pagination = Pagination(len(rows_with_rules), page)
    return context.render_page(
        "overview",
        rows_with_rules=rows_with_rules[pagination.item_slice],
        rows_without_rules=[row for row in rows if not row.has_rules],
        page=pagination,
        total=build_total_row(rows),
        removals=context.store.runs.get_scene_removals(snapshot.run.id),
        prospective_rule_count=sum(
            snapshot.run_data.label_arrivals.get_newly_labelled_mask(stored) is not None
            for stored in snapshot.rules.values()
            if stored.status == "approved"
        ),
        waiting_count=sum(
            is_awaiting_review(stored, context.reviewer_scores)
            for stored in snapshot.rules.values()
        ),
        question_counts=count_waiting_questions(context.store, context.overall_estimate),
        get_target_precision=lambda scene: get_scene_thresholds(scene, settings).target_precision,
    )


@router.get("/report")
def show_report(context: AuthenticatedContext) -> Response:
    """Render the current run's report in the reviewer's language."""
    run = context.snapshot.index.run
    try:
        outcome = read_outcome(run)
    except WorkspaceError:
        raise ResourceNotFoundError(
            "This run has no report. Its files are missing or damaged."
        ) from None
    return HTMLResponse(
        render_report(outcome, context.language),
        headers={"content-security-policy": _REPORT_POLICY},
    )


def _list_queue_items(
    context: RequestContext, filters: QueueFilters
) -> tuple[list[QueueItem], dict[str, QueueItem]]:
    """Return the items that pass `filters`, in queue order, and all items by id."""
    snapshot, held_back_rules = context.snapshot, []
    if filters.status == "held":
        run_rules = context.store.rules.list_by_run(snapshot.run.id)
        held_back_rules = [stored for stored in run_rules if stored.id not in snapshot.rules]
    items_by_rule_id = build_queue_items(held_back_rules or snapshot.rules.values(), filters)
    queued_rules = build_queue(snapshot, filters, context.reviewer_scores, held_back_rules)
    if words := split_query(filters.text):
        queued_rules = [stored for stored in queued_rules if _has_words(stored, words)]
    queued_ids = dict.fromkeys(items_by_rule_id[stored.id].id for stored in queued_rules)
    items_by_id = {item.id: item for item in items_by_rule_id.values()}
    return [items_by_id[item_id] for item_id in queued_ids], items_by_id


def _has_words(stored: StoredRule, words: list[str]) -> bool:
    """Return whether the text of `stored`, in either language, has all `words`."""
    text = _build_rule_search_text(stored.rule, str(stored.rule), stored.author, stored.mapping)
    return all(word in text for word in words)


@lru_cache(50_000)
def _build_rule_search_text(rule: Rule, spelling: str, *names: str | None) -> str:
    """Return the id of `rule`, its body as displayed and as typed, and `names`, for search."""
    texts = [rule.id, spelling, format_rule(rule, "zh"), *filter(None, names)]
    texts += [render_body_text(rule, language) for language in get_args(Language)]
    return build_search_text(" ".join(texts))


def _get_scene_metrics(context: RequestContext, key: str, rule_ids: list[str]) -> dict[str, Any]:
    """Return the variables of `scene_metrics.html`, for the scene `key` and selected `rule_ids`."""
    scene = context.snapshot.get_scene(key)
    selected = [stored for stored in map(context.get_rule, rule_ids) if stored.rule.scene == key]
    approved = [stored for stored in scene.rules if stored.status == "approved"]
    additions = [stored for stored in selected if stored.status != "approved"]
    remaining = [stored for stored in approved if stored.id not in rule_ids]
    return {
        "current": scene.expected_metrics,
        "potential": scene.potential_metrics,
        "if_approved": scene.estimate_metrics(approved + additions) if additions else None,
        "if_retired": scene.estimate_metrics(remaining) if remaining != approved else None,
        "target_precision": get_scene_thresholds(
            key, context.snapshot.index.run.settings
        ).target_precision,
    }
