"""`rulegen explain`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rulegen.cli.options import FormatOption, WorkspaceOption, open_store
from rulegen.cli.output import print_rows
from rulegen.console import print_status, strip_control_characters
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.review.explain import ProductExplanation, SceneExplanation

EXPLANATION_COLUMNS = [
    "scene",
    "has_scene",
    "reason",
    "explanation",
    "rule_id",
    "rule",
    "status",
    "lacks",
    "blocked_by",
    "set_values",
]
MAX_NEAREST_SCENES = 5


def print_explanation(
    product_id: Annotated[str, typer.Argument(help="The product's id.")],
    scene: Annotated[str | None, typer.Option(metavar="NAME", help="Only this scene.")] = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Say why a product has each of its scenes, and what it lacks for the others."""
    from rulegen.review.explain import explain_product

    with open_store(workspace) as store:
        explanation = explain_product(Workspace(workspace), store, product_id, scene)
    if format != "table":
        print_rows(
            [scene_result.to_dict() for scene_result in explanation.scenes],
            format,
            EXPLANATION_COLUMNS,
        )
        return
    print(
        strip_control_characters(f"{explanation.product.id}  {explanation.product.title}".strip())
    )
    unlinked_scenes = [
        scene_result
        for scene_result in explanation.scenes
        if scene_result.reason in ("lacks", "no_rule")
    ]
    # The unlinked scenes are sorted last, nearest first.
    nearest_count = sum(bool(result.rule) for result in unlinked_scenes[:MAX_NEAREST_SCENES])
    omitted_count = 0 if scene else len(unlinked_scenes) - nearest_count
    for scene_result in explanation.scenes[: len(explanation.scenes) - omitted_count]:
        print(
            "\n"
            + strip_control_characters("\n  ".join(_format_scene_lines(explanation, scene_result)))
        )
    if not explanation.is_in_run:
        print_status("\nThe current run does not have this product, so its pairs are unknown.")
    if omitted_count:
        print_status(
            f"\nOther scenes: {omitted_count:,}. "
            "Ask for one with --scene, or for all with --format csv."
        )


def _format_scene_lines(
    explanation: ProductExplanation, scene_result: SceneExplanation
) -> list[str]:
    """Return the lines that explain `scene_result`: its reason, its rule and unmet conditions."""
    answer = "yes" if scene_result.has_scene else "no"
    lines = [f"{scene_result.shown_scene}: {answer}. {scene_result.message.render()}"]
    if scene_result.rule:
        label = "Nearest" if scene_result.unmet_conditions else "Rule"
        stored = scene_result.rule
        lines.append(f"{label}: {stored.rule} ({stored.id}, {stored.status})")
    if scene_result.matched_set_pairs:
        lines.append(f"Has: {', '.join(map(str, scene_result.matched_set_pairs))}")
    for condition in scene_result.unmet_conditions:
        if condition.is_negated:
            lines.append(f"Blocked by the exception: {condition}")
            continue
        actual_values = ", ".join(explanation.get_actual_values(condition))
        suffix = f" (it has {actual_values})" if actual_values else ""
        lines.append(f"Lacks: {condition}{suffix}")
    return lines
