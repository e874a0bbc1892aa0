"""The routes of the rule editor, with completion and live counts, and of rule import."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import BaseModel, Field

from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError, FileFormatError
from rulegen.i18n.messages import STATUS_LABELS, LocalisedError, format_condition
from rulegen.review.completion import suggest_completions
from rulegen.review.condition_parsing import MAX_CONDITION_LENGTH, ConditionParser
from rulegen.review.parsing import build_rule
from rulegen.review.rule_import import ImportedRow, read_rule_table, store_imported_rules
from rulegen.review.web.actions import (
    ActionResponse,
    RuleIdField,
    build_undo_request,
    record_decisions,
)
from rulegen.review.web.context import RULE_ID_PATTERN, AuthenticatedContext, RequestContext
from rulegen.review.web.rendering import build_url, format_percentage
from rulegen.rules.condition import Condition
from rulegen.rules.rule import MAX_CONDITION_COUNT, Rule
from rulegen.store import Status, StoredRule
from rulegen.text.normalisation import normalise_text

ConditionTextField = Annotated[str, Field(max_length=MAX_CONDITION_LENGTH)]
SheetField = Annotated[str, Form(max_length=200)]

router = APIRouter()


class AmbiguousSheetError(LocalisedError):
    """Several sheets could hold the rules. The parameter `sheet_names` lists them."""


class RuleDraftRequest(BaseModel):
    scene: ConditionTextField = ""
    pairs: list[ConditionTextField] = Field([], max_length=MAX_CONDITION_COUNT)
    original: RuleIdField | None = None


class CompletionRequest(RuleDraftRequest):
    text: ConditionTextField


class SaveRuleRequest(RuleDraftRequest):
    approve: bool
    revisions: dict[RuleIdField, int] = {}
    """The revisions that the writer saw, of the original and of an existing equal rule."""


@router.get("/write")
def show_editor(
    context: AuthenticatedContext,
    edit: Annotated[str | None, Query(pattern=RULE_ID_PATTERN)] = None,
    scene: str = "",
) -> Response:
    """Render the editor for the rule with the id `edit`, or for a new rule of `scene`."""
    original = context.get_rule(edit) if edit else None
    scene_name = original.rule.shown_scene if original else scene
    return context.render_page(
        "editor",
        original=original,
        scene=scene_name,
        field_count=MAX_CONDITION_COUNT,
        max_length=MAX_CONDITION_LENGTH,
    )


@router.post("/api/complete")
def complete_condition(
    context: AuthenticatedContext, draft: CompletionRequest
) -> list[dict[str, Any]]:
    """Return the completions of `draft.text`. Invalid fields of `draft` are ignored."""
    parser, body = ConditionParser(context.snapshot.index.vocabulary), []
    for text in draft.pairs:
        with suppress(LocalisedError):
            body += _parse_field(context, parser, draft, text)
    return [
        {
            "text": (" 且 " if context.language == "zh" else " AND ").join(
                format_condition(item, context.language) for item in completion.conditions
            ),
            "products": f"{completion.counts.matches + completion.counts.unlabelled_matches:,}",
            "confidence": format_percentage(completion.counts.confidence)
            if completion.counts.hits
            else "",
        }
        for completion in suggest_completions(
            context.snapshot.index, draft.text, body, normalise_text(draft.scene)
        )
    ]


@router.post("/api/preview")
def preview_rule(context: AuthenticatedContext, draft: RuleDraftRequest) -> Response:
    """Render the metrics of `draft` as an HTML fragment, or the reason why it is invalid."""
    parser = ConditionParser(context.snapshot.index.vocabulary)
    try:
        rule = _parse_draft(context, parser, draft)
    except LocalisedError as error:
        return context.render_page("preview", error=error.message)
    replaced_id = _find_replaced_rule_id(context, draft, rule)
    return context.render_page(
        "preview",
        error=None,
        original_id=draft.original,
        replaced_id=replaced_id,
        rule=rule,
        warnings=parser.warnings,
        existing=context.snapshot.rules.get(rule.id),
        detail=context.snapshot.get_scene(rule.scene)
        .build_coverage(excluded_rule_id=replaced_id)
        .compute_effect_detail(rule),
    )


@router.post("/api/save")
def save_rule(context: AuthenticatedContext, draft: SaveRuleRequest) -> ActionResponse:
    """Store `draft`. With `draft.approve`, approve it and reject the rule that it replaces."""
    index = context.snapshot.index
    rule = _parse_draft(context, ConditionParser(index.vocabulary), draft)
    existing = context.snapshot.rules.get(rule.id)
    # A refused approval must not leave the draft in the store.
    with context.store.database.group_writes():
        stored = existing or context.store.rules.add(
            rule, context.reviewer, index.measure_rule(rule)
        )
        if draft.approve:
            return _approve_draft(context, draft, stored)
    if existing:
        message = context.translate(
            "This rule exists already, and keeps the status {status}.",
            status=STATUS_LABELS[stored.status],
        )
    else:
        message = context.translate("Saved.")
    return ActionResponse(message=message, redirect_url=build_url(f"/rules/{rule.id}"))


def _approve_draft(
    context: RequestContext, draft: SaveRuleRequest, stored: StoredRule
) -> ActionResponse:
    """Approve `stored`, the rule of `draft`, and reject the rule that it replaces."""
    rule = stored.rule
    statuses: dict[str, Status] = {rule.id: "approved"}
    comment = ""
    if replaced_id := _find_replaced_rule_id(context, draft, rule):
        statuses[replaced_id] = "rejected"
        comment = f"{replaced_id} → {rule.id}"
    # A candidate has no decision to overwrite. Any other status needs the writer's revision.
    default_revisions = {rule.id: stored.revision if stored.status == "candidate" else 0}
    revisions = dict.fromkeys(statuses, 0) | default_revisions | draft.revisions
    message = (
        context.translate("Approved in place of the original.")
        if replaced_id
        else context.translate("Approved.")
    )
    result = record_decisions(context, statuses, revisions, comment)
    return ActionResponse(
        message=message,
        undo=build_undo_request(result.action_id) if result.statuses else None,
        redirect_url=f"/rules/{rule.id}",
    )


@router.get("/import")
def show_import_form(context: AuthenticatedContext) -> Response:
    return context.render_page("import")


@router.post("/api/import/preview")
def preview_import(
    context: AuthenticatedContext, file: UploadFile, sheet: SheetField = ""
) -> Response:
    """Render the rules and errors of the table `file` as an HTML fragment.

    If several sheets have rules, it offers them, and shows `sheet` or else the first.
    """
    rows, error, sheet_names = [], None, []
    try:
        try:
            rows = _read_uploaded_table(context, file)
        except AmbiguousSheetError as sheet_error:
            sheet_names = sheet_error.message.parameters["sheet_names"]
            sheet = sheet if sheet in sheet_names else sheet_names[0]
            rows = _read_uploaded_table(context, file, sheet)
    except LocalisedError as upload_error:
        error = upload_error.message
    existing_rules = context.snapshot.rules
    statuses = {
        rule.id: existing_rules[rule.id].status if rule.id in existing_rules else "candidate"
        for row in rows
        for rule, _ in row.rules
    }
    return context.render_page(
        "import_preview",
        rows=rows,
        error=error,
        sheet=sheet,
        sheet_names=sheet_names,
        status_counts=Counter(statuses.values()),
    )


@router.post("/api/import")
def import_rule_table(
    context: AuthenticatedContext,
    file: UploadFile,
    approve: Annotated[bool, Form()] = False,
    sheet: SheetField = "",
) -> ActionResponse:
    """Store the valid rules of the table `file`, and approve them if `approve` is set."""
    rows = _read_uploaded_table(context, file, sheet)
    result = store_imported_rules(context.store, rows, context.reviewer, approve)
    sentences = []
    if result.rule_count or not result.refused_count:
        sentences.append(
            context.translate_plural(
                "Imported {count} rule.", "Imported {count} rules.", result.rule_count
            )
        )
    if result.refused_count:
        sentences.append(
            context.translate_plural(
                "{count} rule stays rejected or retired.",
                "{count} rules stay rejected or retired.",
                result.refused_count,
            )
        )
    return ActionResponse(
        message=" ".join(sentences),
        undo=build_undo_request(result.action_id) if result.action_id else None,
        redirect_url=build_url("/", status="all", text=context.reviewer),
    )


def _parse_draft(context: RequestContext, parser: ConditionParser, draft: RuleDraftRequest) -> Rule:
    """Return the rule of `draft`, or raise `LocalisedError`."""
    body = [item for text in draft.pairs for item in _parse_field(context, parser, draft, text)]
    if not body:
        raise LocalisedError("Add a condition to see what the rule would do.")
    return build_rule(parser, draft.scene, body)


def _parse_field(
    context: RequestContext, parser: ConditionParser, draft: RuleDraftRequest, text: str
) -> list[Condition]:
    """Return the conditions of `text`, which is one field of `draft`.

    An unedited field of the original is not parsed, since the catalogue may have lost its property.
    """
    original_body = context.get_rule(draft.original).rule.body if draft.original else ()
    unchanged = [item for item in original_body if format_condition(item, context.language) == text]
    return unchanged or parser.parse_conditions(text)


def _find_replaced_rule_id(
    context: RequestContext, draft: RuleDraftRequest, rule: Rule
) -> str | None:
    """Return `draft.original`, unless `rule` is the same rule or a copy for another scene."""
    if draft.original in (None, rule.id):
        return None
    return (
        draft.original if context.get_rule(str(draft.original)).rule.scene == rule.scene else None
    )


def _read_uploaded_table(
    context: RequestContext, file: UploadFile, sheet: str = ""
) -> list[ImportedRow]:
    """Parse `sheet` of the uploaded `file` through a temporary copy, or raise `LocalisedError`."""
    file_name = file.filename or "rules.csv"
    with TemporaryDirectory() as directory:
        # Only a short alphanumeric suffix of the client's file name is used in the path.
        suffix = Path(file_name).suffix if Path(file_name).suffix[1:].isalnum() else ""
        path = Path(directory, f"rules{suffix[:10]}")
        file.file.seek(0)
        path.write_bytes(file.file.read())
        try:
            settings = CatalogueSettings(sheet=sheet or None)
            return read_rule_table(context.snapshot.index, str(path), settings)
        except CatalogueError as error:
            raise _localise_file_error(error, file_name) from None


def _localise_file_error(error: CatalogueError, name: str) -> LocalisedError:
    """Return the reader's `error` about the upload `name`, without command-line options."""
    match error:
        case FileFormatError(problem="sheets"):
            return AmbiguousSheetError(
                "Several sheets of “{name}” could hold rules. Choose one.",
                name=name,
                sheet_names=error.sheet_names,
            )
        case FileFormatError(problem="empty"):
            return LocalisedError("“{name}” is empty.", name=name)
        case FileFormatError(problem="encoding"):
            return LocalisedError(
                "“{name}” is not text in a known encoding. Save it as XLSX, or as CSV in UTF-8.",
                name=name,
            )
        case FileFormatError(problem="row"):
            return LocalisedError(
                "Row {number} of “{name}” does not fit the header. Put quotes around any cell "
                "that contains a comma, and close every quote, or save the file as XLSX.",
                number=error.row_number,
                name=name,
            )
    return LocalisedError(
        "“{name}” cannot be read as one table. Save it again as XLSX or CSV, with one header row "
        "and no password.",
        name=name,
    )
