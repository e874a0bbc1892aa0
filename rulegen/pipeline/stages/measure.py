"""The measure stage."""

from dataclasses import replace

import numpy as np

from rulegen.io import spark
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.labels import CensoredLinks
from rulegen.rules.matching import CountedRules, RuleMatcher, count_rules
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.encoding import decode_rules
from rulegen.selection.fold_data import FULL_DATA
from rulegen.selection.proposals import RuleProposals
from rulegen.workspace import Run, artifacts


def measure_rules(run: Run) -> None:
    """Count the matches and hits of the proposed and stored rules over the whole catalogue."""
    sample = run.load(artifacts.SAMPLE)
    proposals = RuleProposals.from_bytes(run.get_path(artifacts.PROPOSALS).read_bytes(), sample)
    history = run.load(artifacts.HISTORY)
    rules = [*decode_rules(proposals.rows_by_fold[FULL_DATA], sample), *history.tracked_rules]
    session = spark.get_spark_session(run.settings.spark)
    products = session.read.parquet(spark.to_spark_path(run.get_path(artifacts.PRODUCTS), session))
    link_counts = {scene.key: scene.links for scene in sample.scenes}
    counts = count_rules(products, list(dict.fromkeys(rules)), link_counts)
    if counts and run.get_path(artifacts.CENSORED_LINKS).exists():
        counts = _exclude_censored(run, counts)
    run.save(artifacts.COUNTS, CountedRules(list(counts.items())))


def _exclude_censored(run: Run, counts: dict[Rule, RuleCounts]) -> dict[Rule, RuleCounts]:
    """Move each rule's matches with a censored link from `matches` to `unlabelled_matches`."""
    censored, matcher = CensoredLinks.from_run(run), RuleMatcher(list(counts))
    batches = read_parquet_batches(run.get_path(artifacts.PRODUCTS))
    censored_counts = np.sum([censored.count_matches(matcher, batch) for batch in batches], axis=0)
    return {
        rule: replace(
            rule_counts,
            matches=rule_counts.matches - censored_count,
            unlabelled_matches=rule_counts.unlabelled_matches + censored_count,
        )
        for (rule, rule_counts), censored_count in zip(
            counts.items(), censored_counts.tolist(), strict=True
        )
    }
