"""The mine stage."""

import logging

from rulegen.catalogue.sample import Sample
from rulegen.config.learning import LearningSettings
from rulegen.mining.policy import load_checkpoint
from rulegen.mining.trainer import RuleTrainer
from rulegen.rules.history import RuleHistory
from rulegen.selection.folds import build_folds
from rulegen.selection.proposals import RuleProposals
from rulegen.selection.thresholds import validate_scene_settings
from rulegen.training.loop import require_device
from rulegen.workspace import Run, artifacts

logger = logging.getLogger(__name__)


def mine_rules(run: Run) -> None:
    """Train the agent, from a warm start where possible, and save the bodies that it proposes."""
    sample = run.load(artifacts.SAMPLE)
    history = run.load(artifacts.HISTORY)
    classifier = run.load(artifacts.CLASSIFIER)
    validate_scene_settings(run.settings, sample.scenes)
    require_device(run.settings.device)
    settings_json = run.settings.model_dump_json(
        include=LearningSettings.model_fields.keys() - {"seed", "device"}
    )
    warm_start = _load_warm_start(run, history, sample, settings_json)
    folds = build_folds(sample, run.settings, history, keep_candidates=bool(warm_start))
    trainer = RuleTrainer(sample, folds, classifier, run.settings)
    if warm_start:
        trainer.load_warm_start(*warm_start)
    proposals = RuleProposals(
        trainer.train_policy(), trainer.precision_thresholds, bool(warm_start), settings_json
    )
    run.write_bytes(artifacts.AGENT, trainer.policy.to_bytes())
    run.write_bytes(artifacts.PROPOSALS, proposals.to_bytes(sample))
    run.save(artifacts.TRAINING, trainer.log)


def _load_warm_start(
    run: Run, history: RuleHistory, sample: Sample, settings_json: str
) -> tuple[bytes, RuleProposals] | None:
    """Return the policy checkpoint and the proposals of the previous run in `history`.

    Return None if they are missing or damaged, or their learning settings are not `settings_json`,
    or a learned candidate has a pair that is no longer learned from.
    """
    schema = run.load(artifacts.SCHEMA)
    learned_pairs = {
        pair for rule in set(history.candidates) - set(history.written) for pair in rule.pairs
    }
    if not history.previous_run or not all(map(schema.is_learnable, learned_pairs)):
        return None
    directory = run.directory.parent / history.previous_run
    try:
        proposals = RuleProposals.from_bytes((directory / artifacts.PROPOSALS).read_bytes(), sample)
        policy_bytes = (directory / artifacts.AGENT).read_bytes()
        load_checkpoint(policy_bytes)
    except FileNotFoundError:
        return None
    # numpy, zipfile and torch raise a dozen kinds of error for a damaged file.
    except Exception:
        logger.info(
            "%s or %s in %s is damaged. Training starts cold.",
            artifacts.AGENT,
            artifacts.PROPOSALS,
            directory,
        )
        return None
    return (policy_bytes, proposals) if proposals.settings_json == settings_json else None
