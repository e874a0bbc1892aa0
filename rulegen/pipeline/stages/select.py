"""The select stage."""

from rulegen.selection.diagnostics import build_target_leakage_warnings
from rulegen.selection.mappings import mark_mappings
from rulegen.selection.proposals import RuleProposals
from rulegen.selection.selector import RuleSelector
from rulegen.workspace import Run, artifacts


def select_rules(run: Run) -> None:
    """Calibrate the precision threshold, and select the candidates by greedy set cover."""
    sample = run.load(artifacts.SAMPLE)
    proposals = RuleProposals.from_bytes(run.get_path(artifacts.PROPOSALS).read_bytes(), sample)
    counts = dict(run.load(artifacts.COUNTS).root)
    history = run.load(artifacts.HISTORY)
    selector = RuleSelector(sample, proposals, counts, history, run.settings)
    result, schema = selector.select_rules(), run.load(artifacts.SCHEMA)
    if history.new_scenes:
        from rulegen.links.label_queue.new_scenes.publishing import add_new_scenes

        result = add_new_scenes(run, history, result)
    mark_mappings([*result.candidates, *result.tracked, *result.held_back], schema)
    result.warnings += build_target_leakage_warnings(sample.drop_feedback(), schema)
    run.save(artifacts.SELECTION, result)
