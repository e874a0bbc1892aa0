"""The `benchmark` command's service. It needs only the stage prepare, and loads Spark and torch."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rulegen.benchmark.apriori import LearnedRuleSet, learn_with_apriori
from rulegen.benchmark.budget import ResourceBudget, get_cpu_seconds
from rulegen.benchmark.results import BenchmarkResult, MethodResult
from rulegen.benchmark.scoring import evaluate_rule_sets
from rulegen.benchmark.split import (
    filter_by_keys,
    filter_labelled,
    find_test_keys,
    is_held_out,
    subset_sample,
)
from rulegen.benchmark.support_schedule import describe_search_step
from rulegen.catalogue.preparation import prepare_catalogue
from rulegen.catalogue.sample import Sample
from rulegen.config.settings import Settings
from rulegen.console import show_progress
from rulegen.errors import CatalogueError, WorkspaceError
from rulegen.io import spark
from rulegen.io.dataframes import create_scratch_directory, materialise_frame
from rulegen.io.parquet import read_parquet_batches
from rulegen.io.paths import resolve_source
from rulegen.pipeline.stages import STAGES, prepare, validate
from rulegen.rules.history import RuleHistory
from rulegen.rules.metrics import LinkMetrics
from rulegen.selection.encoding import RuleEncoder, get_body_lengths
from rulegen.workspace import Run, Workspace, artifacts

LEARNING_STAGES: dict[str, Callable[[Run], object]] = {
    name: STAGES[name].import_function() for name in ("classify", "mine", "measure", "select")
}
_TEST_DIRECTORY = "test"

logger = logging.getLogger(__name__)


def compare_methods(
    run: Run, test: str | None = None, budget: ResourceBudget | None = None
) -> BenchmarkResult:
    """Evaluate rulegen and Apriori on the catalogue `test`, or on a held-out quarter of `run`."""
    # Inside the run's directory, where a cluster's workers can reach it.
    with create_scratch_directory(run.directory) as directory:
        scratch_run = replace(run, directory=directory)
        # rulegen gets no warm start and no feedback, since Apriori has neither.
        scratch_run.save(artifacts.HISTORY, RuleHistory())
        sample, test_count = _split_run(run, scratch_run, test)
        logger.info("Learning with rulegen")
        rulegen_rule_set = _learn_with_rulegen(scratch_run, sample)
        logger.info("Mining with Apriori")
        rule_sets = [
            rulegen_rule_set,
            *learn_with_apriori(sample, run.settings, budget or ResourceBudget()),
        ]
        batches = read_parquet_batches(scratch_run.get_path(_TEST_DIRECTORY))
        metrics = evaluate_rule_sets([rule_set.rows for rule_set in rule_sets], sample, batches)
    methods = list(map(_build_method_result, rule_sets, metrics, strict=True))
    comparison = BenchmarkResult(
        test_products=test_count, test_links=metrics[0].actual_count, methods=methods
    )
    run.write_model(artifacts.BENCHMARK, comparison)
    return comparison


def _split_run(run: Run, scratch_run: Run, test: str | None) -> tuple[Sample, int]:
    """Write the training and test data to `scratch_run`. Return its sample and test size."""
    sample, schema = run.load(artifacts.SAMPLE).drop_feedback(), run.load(artifacts.SCHEMA)
    session = spark.get_spark_session(run.settings.spark)
    train_frame = session.read.parquet(
        spark.to_spark_path(run.get_path(artifacts.PRODUCTS), session)
    )
    if test:
        directory = scratch_run.get_path("reading")
        test_frame = prepare_catalogue(
            session, test, run.settings.catalogue, directory, schema
        ).products
    else:
        keys = find_test_keys(read_parquet_batches(run.get_path(artifacts.PRODUCTS)), sample.group)
        test_frame = train_frame.mapInArrow(partial(filter_by_keys, keys), train_frame.schema)
        train_frame = train_frame.mapInArrow(
            partial(filter_by_keys, keys, invert=True), train_frame.schema
        )
        sample = subset_sample(sample, ~is_held_out(sample.group))
    test_frame = materialise_frame(
        test_frame.mapInArrow(filter_labelled, test_frame.schema),
        scratch_run.get_path(_TEST_DIRECTORY),
    )
    test_count = test_frame.count()
    if not test_count or not sample.pair_matrix.shape[0]:
        raise CatalogueError(
            f"{test} has no product with a scene. Test on a labelled catalogue."
            if test
            else f"{run.catalogue} has too few distinct labelled products to hold some out. "
            "Name a second catalogue with --test."
        )
    materialise_frame(train_frame, scratch_run.get_path(artifacts.PRODUCTS))
    scratch_run.save(artifacts.SAMPLE, sample)
    scratch_run.save(artifacts.SCHEMA, schema)
    return sample, test_count


def _learn_with_rulegen(scratch_run: Run, sample: Sample) -> LearnedRuleSet:
    """Run `LEARNING_STAGES` on `scratch_run`, and return its candidates encoded for `sample`."""
    start = get_cpu_seconds()
    for stage in LEARNING_STAGES.values():
        stage(scratch_run)
    seconds = get_cpu_seconds() - start
    candidates = scratch_run.load(artifacts.SELECTION).candidates
    rows = RuleEncoder(sample)(measured.rule for measured in candidates)
    return LearnedRuleSet(
        "rulegen",
        rows,
        seconds,
        describe_search_step(scratch_run.settings.max_body, 1, scratch_run.settings),
    )


def _build_method_result(rule_set: LearnedRuleSet, metrics: LinkMetrics) -> MethodResult:
    return MethodResult(
        method=rule_set.method,
        precision=metrics.precision,
        coverage=metrics.coverage,
        rules=len(rule_set.rows),
        body_length=get_body_lengths(rule_set.rows).mean() if len(rule_set.rows) else None,
        cpu_seconds=rule_set.cpu_seconds,
        reached=rule_set.search_description,
    )


def benchmark_catalogue(
    workspace: Workspace,
    catalogue: str,
    settings: Settings,
    test: str | None,
    budget: ResourceBudget,
) -> BenchmarkResult:
    """Prepare `catalogue` in a temporary run, and return `compare_methods` for it."""
    catalogue, test = resolve_source(catalogue), test and resolve_source(test)
    is_cluster = settings.spark.master or settings.spark.remote
    with create_scratch_directory(
        workspace.root / artifacts.SCRATCH if is_cluster else None
    ) as directory:
        run = Run("benchmark", directory / "run", catalogue, settings)
        with show_progress("Preparing the catalogue"):
            prepare.prepare_run(run)
            validate.validate_run(run)
        return compare_methods(run, test, budget)


def benchmark_run(run: Run, test: str | None, budget: ResourceBudget) -> BenchmarkResult:
    """Return `compare_methods` for `run`. It takes no lock, so later stages can run meanwhile."""
    if "prepare" not in run.manifest.stages:
        raise WorkspaceError(
            f"Run {run.id} has not finished prepare, which the benchmark needs. "
            f"Run `rulegen stage prepare --run-id {run.id}` first."
        )
    return compare_methods(run, test and resolve_source(test), budget)
