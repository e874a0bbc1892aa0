"""The learning stages in memory, with no workspace and no Spark."""

from rulegen.catalogue.sample import Sample
from rulegen.config.learning import LearningSettings
from rulegen.mining.classifier import train_classifier
from rulegen.mining.trainer import RuleTrainer
from rulegen.rules.history import RuleHistory
from rulegen.selection.encoding import decode_rules
from rulegen.selection.fold_data import FULL_DATA
from rulegen.selection.folds import build_folds
from rulegen.selection.proposals import RuleProposals
from rulegen.selection.results import SelectionResult
from rulegen.selection.sample_counts import count_rules_in_sample
from rulegen.selection.selector import RuleSelector
from rulegen.selection.thresholds import validate_scene_settings


def learn_rules(sample: Sample, settings: LearningSettings) -> SelectionResult:
    """Return the rules and estimates that a first run with `settings` learns from `sample`.

    Counts are those of the weighted sample, and so exact if it holds the whole catalogue.
    """
    proposals = mine_proposals(sample, settings)
    rules = decode_rules(proposals.rows_by_fold[FULL_DATA], sample)
    counts = count_rules_in_sample(rules, sample, settings)
    return RuleSelector(sample, proposals, counts, RuleHistory(), settings).select_rules()


def mine_proposals(sample: Sample, settings: LearningSettings) -> RuleProposals:
    """Run the classify and mine stages on `sample`, from a cold start."""
    validate_scene_settings(settings, sample.scenes)
    classifier, _ = train_classifier(sample, settings)
    folds = build_folds(sample, settings, RuleHistory(), keep_candidates=False)
    trainer = RuleTrainer(sample, folds, classifier, settings)
    return RuleProposals(
        trainer.train_policy(), trainer.precision_thresholds, is_warm_start=False, settings_json=""
    )
