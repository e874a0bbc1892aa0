"""The routes that start a new scene, show its progress, and send its rules to review."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, BaseModel, Field

from rulegen.config.limits import MAX_SCENE_LENGTH
from rulegen.errors import ConflictError, RulegenError
from rulegen.i18n.messages import LocalisedError, ResourceNotFoundError, ReviewConflictError
from rulegen.links.label_queue.new_scenes import learning, service
from rulegen.review.condition_parsing import MAX_CONDITION_LENGTH, ConditionParser
from rulegen.review.parsing import build_rule
from rulegen.review.web.actions import MAX_BATCH_SIZE, ActionResponse, RuleIdField
from rulegen.review.web.answers import KeyField
from rulegen.review.web.context import AuthenticatedContext, RequestContext
from rulegen.review.web.rendering import build_url
from rulegen.text.normalisation import clean_text, normalise_text

MAX_SEARCH_RESULT_COUNT = 24

_KEYWORD_SEPARATOR_PATTERN = re.compile("[,;，；、]")

router = APIRouter()


class NewSceneRequest(BaseModel):
    name: Annotated[str, Field(max_length=MAX_SCENE_LENGTH), AfterValidator(clean_text)]
    keywords: str = Field("", max_length=2_000)
    """Separated by commas."""
    rule: str = Field("", max_length=MAX_CONDITION_LENGTH)
    """The conditions of a hand-written rule."""
    examples: list[KeyField] = Field([], max_length=MAX_BATCH_SIZE)


class SceneRequest(BaseModel):
    scene: KeyField


class ProposalRequest(SceneRequest):
    rules: list[RuleIdField]
    """The supported rules that the reviewer saw."""


class ExampleSearchRequest(BaseModel):
    text: str = Field(max_length=200)


@router.get("/scenes/new")
def show_scene_form(
    context: AuthenticatedContext, scene: Annotated[str, Query(max_length=2_000)] = ""
) -> Response:
    """Render the form that starts a scene, or that adds to the new scene with the key `scene`."""
    name = _get_scene_name(context, scene) if scene else ""
    return context.render_page("scene_form", scene=scene, name=name, max_length=MAX_SCENE_LENGTH)


@router.post("/api/scenes/examples")
def search_examples(context: AuthenticatedContext, request: ExampleSearchRequest) -> Response:
    """Render the run's products with the id or the title words `request.text`, as a fragment."""
    index, text = context.snapshot.index, clean_text(request.text)
    rows = index.find_rows_by_id([text])
    if text and not len(rows):
        rows = context.product_directory.search_run_titles(text)
    products = index.list_products(rows[:MAX_SEARCH_RESULT_COUNT])
    return context.render_page("scene_examples", products=products, count=len(rows), text=text)


@router.post("/api/scenes")
def start_scene(context: AuthenticatedContext, request: NewSceneRequest) -> ActionResponse:
    """Start the scene of `request`, or add to it, and redirect to its questions."""
    index, key = context.snapshot.index, normalise_text(request.name)
    is_started = key in context.store.new_scenes.get_names()
    keywords = [word for word in _KEYWORD_SEPARATOR_PATTERN.split(request.keywords) if word.strip()]
    if not key:
        raise LocalisedError("Give the scene a name.")
    if not is_started and key in index.vocabulary.scene_names:
        raise LocalisedError(
            "The catalogue already has the scene {scene}. Choose another name.",
            scene=index.vocabulary.scene_names[key],
        )
    if len(keywords) > service.MAX_KEYWORD_COUNT or any(
        len(keyword) > MAX_SCENE_LENGTH for keyword in keywords
    ):
        raise LocalisedError(
            "Give at most {count} keywords of up to {length} characters, separated by commas.",
            count=service.MAX_KEYWORD_COUNT,
            length=MAX_SCENE_LENGTH,
        )
    if len(index.find_rows_by_id(request.examples)) < len(set(request.examples)):
        raise LocalisedError("The current run lacks one of the examples. Search for them again.")
    parser = ConditionParser(index.vocabulary)
    body = parser.parse_conditions(request.rule) if request.rule.strip() else []
    # `build_rule` adds the warning that the catalogue lacks the scene, which is the point here.
    notes = [warning.render(context.language) for warning in parser.warnings]
    rules = [build_rule(parser, request.name, body)] if body else []
    name = service.add_scene(
        context.queue, request.name, context.reviewer, request.examples, keywords, rules
    ).name
    message = (
        context.translate("Added to the scene {scene}.", scene=name)
        if is_started
        else context.translate("Started the scene {scene}.", scene=name)
    )
    return ActionResponse(
        message=" ".join([message, *notes]),
        redirect_url=build_url("/labels", kind="new-scene", scene=key),
    )


@router.post("/api/scenes/progress")
def show_scene_progress(context: AuthenticatedContext, request: SceneRequest) -> Response:
    """Render the rules that the answers support so far, as a fragment."""
    _get_scene_name(context, request.scene)
    return context.render_page(
        "scene_progress",
        progress=service.get_scene_progress(context.queue, request.scene),
        min_checked_count=learning.MIN_CHECKED_COUNT,
        min_yes_count=learning.MIN_YES_COUNT,
    )


@router.post("/api/scenes/propose")
def propose_scene_rules(context: AuthenticatedContext, request: ProposalRequest) -> ActionResponse:
    """Make the rules of `request` candidates, unless the answers now support others."""
    name = _get_scene_name(context, request.scene)
    try:
        rules = service.propose_rules(context.queue, request.scene, request.rules)
    except ConflictError:
        raise ReviewConflictError(
            "Later answers have changed the scene’s rules. Nothing was changed."
        ) from None
    subject = context.translate_plural("{count} rule", "{count} rules", len(rules))
    return ActionResponse(
        message=context.translate(
            "Sent {subject} of {scene} to review.", subject=subject, scene=name
        ),
        redirect_url=build_url("/", scene=request.scene, status="candidate"),
    )


@router.post("/api/scenes/close")
def close_scene(context: AuthenticatedContext, request: SceneRequest) -> ActionResponse:
    """Stop treating the scene of `request` as new. Its answers stay, so an undo restarts it."""
    name = _get_scene_name(context, request.scene)
    if request.scene in context.snapshot.index.vocabulary.scene_names:
        undo = None  # A scene of the catalogue cannot be started again.
    else:
        (scene,) = context.store.new_scenes.load_scenes(request.scene)
        undo = "/api/scenes", {"name": name, "keywords": ",".join(scene.keywords)}
    try:
        service.close_scene(context.queue, request.scene)
    except RulegenError as error:
        if type(error) is not RulegenError:
            raise
        raise LocalisedError("{scene} has approved rules. Retire them first.", scene=name) from None
    return ActionResponse(
        message=context.translate("Closed the scene {scene}.", scene=name),
        undo=undo,
        redirect_url=build_url("/labels", kind="new-scene"),
    )


def _get_scene_name(context: RequestContext, key: str) -> str:
    """Return the display name of the new scene `key`, or raise `ResourceNotFoundError`."""
    if name := context.store.new_scenes.get_names().get(key):
        return name
    raise ResourceNotFoundError("{scene} is not a new scene.", scene=key)
