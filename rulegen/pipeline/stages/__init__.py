"""The stages of a run, in execution order, with the artifacts that each reads and writes.

Stages communicate only through the run's files, so each can execute in a separate process. To add
one, write a module here, declare its files in `workspace.artifacts`, and add it to `STAGES` and to
`dags/rulegen_nightly.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from rulegen.workspace import Run, artifacts

type StageFunction = Callable[[Run], None]


@dataclass(frozen=True)
class Stage:
    """One resumable step of a run. Every stage may also read the manifest."""

    function_path: str
    """`module:function`, relative to this package."""
    inputs: tuple[str, ...]
    """The artifacts that it reads, from run creation or from previous stages."""
    outputs: tuple[str, ...]
    """The artifacts whose sizes the manifest records, so that damage is detected."""
    auxiliary_outputs: tuple[str, ...] = ()
    """The artifacts that it may also write. The manifest does not record them."""
    uses_spark: bool = False

    def import_function(self) -> StageFunction:
        """Return the stage's function. It is imported lazily, since most need heavy libraries."""
        return resolve_name(f"{__name__}.{self.function_path}")


STAGES: dict[str, Stage] = {
    "prepare": Stage(
        "prepare:prepare_run",
        inputs=(
            artifacts.HISTORY,
            artifacts.EXPORTED,
            artifacts.PREDICTED_LINKS,
            artifacts.LINK_VERDICTS,
            artifacts.ANSWERED_LINKS,
        ),
        outputs=(
            artifacts.PRODUCTS,
            artifacts.VOCABULARY,
            artifacts.SCHEMA,
            artifacts.SUMMARY,
            artifacts.SAMPLE,
        ),
        auxiliary_outputs=(
            artifacts.RETURNED_LINKS,
            artifacts.CENSORED_LINKS,
            artifacts.REMOVED_LINKS,
            artifacts.EXEMPT_POSITIVES,
            artifacts.ID_MIGRATION,
        ),
        uses_spark=True,
    ),
    "validate": Stage(
        "validate:validate_run",
        inputs=(
            artifacts.HISTORY,
            artifacts.SUMMARY,
            artifacts.SAMPLE,
            artifacts.PRODUCTS,
            artifacts.VOCABULARY,
        ),
        outputs=(artifacts.CHECKS,),
        auxiliary_outputs=(artifacts.GUARD_CHECKS, artifacts.PROFILE),
    ),
    "classify": Stage(
        "classify:train_run_classifier",
        inputs=(artifacts.SAMPLE,),
        outputs=(artifacts.CLASSIFIER, artifacts.CLASSIFIER_QUALITY),
    ),
    "mine": Stage(
        "mine:mine_rules",
        inputs=(artifacts.SAMPLE, artifacts.HISTORY, artifacts.CLASSIFIER, artifacts.SCHEMA),
        outputs=(artifacts.AGENT, artifacts.PROPOSALS, artifacts.TRAINING),
    ),
    "measure": Stage(
        "measure:measure_rules",
        inputs=(
            artifacts.SAMPLE,
            artifacts.HISTORY,
            artifacts.PROPOSALS,
            artifacts.PRODUCTS,
            artifacts.CENSORED_LINKS,
        ),
        outputs=(artifacts.COUNTS,),
        uses_spark=True,
    ),
    "select": Stage(
        "select:select_rules",
        inputs=(
            artifacts.SAMPLE,
            artifacts.HISTORY,
            artifacts.PROPOSALS,
            artifacts.COUNTS,
            artifacts.SCHEMA,
            artifacts.SUMMARY,
            artifacts.PRODUCTS,
            artifacts.VOCABULARY,
        ),
        outputs=(artifacts.SELECTION,),
        auxiliary_outputs=(artifacts.LABEL_QUEUE_CACHE,),
    ),
    "publish": Stage(
        "publish:publish_run",
        inputs=(
            artifacts.SELECTION,
            artifacts.SCHEMA,
            artifacts.ID_MIGRATION,
            artifacts.SUMMARY,
            artifacts.PRODUCTS,
            artifacts.VOCABULARY,
            artifacts.PREDICTED_LINKS,
            artifacts.LINK_VERDICTS,
            artifacts.RETURNED_LINKS,
            artifacts.CENSORED_LINKS,
        ),
        outputs=(artifacts.CHANGES,),
        auxiliary_outputs=(
            artifacts.REMOVALS,
            artifacts.LIVE_PRECISION,
            artifacts.GUARD_CHECKS,
            artifacts.PROFILE,
        ),
    ),
    "report": Stage(
        "report:write_report",
        inputs=(
            artifacts.HISTORY,
            artifacts.SUMMARY,
            artifacts.CHECKS,
            artifacts.GUARD_CHECKS,
            artifacts.CLASSIFIER_QUALITY,
            artifacts.TRAINING,
            artifacts.SELECTION,
            artifacts.CHANGES,
            artifacts.REMOVALS,
            artifacts.LIVE_PRECISION,
        ),
        outputs=(artifacts.REPORT,),
    ),
}
