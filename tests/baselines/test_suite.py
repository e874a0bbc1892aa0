"""The suite, from catalogue files to tables and plots."""

import pytest

from baselines import suite
from baselines.__main__ import run_methods
from baselines.catalogues import ensure_prepared
from baselines.results import Result, read_results
from baselines.worker import evaluate_method
from rulegen.benchmark.budget import ResourceBudget


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """Shared, so that the catalogue is prepared once."""
    return tmp_path_factory.mktemp("suite")


def test_suite_scores_each_method_once_and_renders_the_page(
    catalogue_directory, output_directory, monkeypatch
):
    def run_suite():
        run_methods(catalogue_directory.parent, output_directory, method="rulegen,logistic")

    run_suite()
    results = read_results(output_directory)
    assert [result.method for result in results] == ["logistic", "rulegen"]
    assert len({result.pairs_digest for result in results}) == 1
    assert all(result.score.precision > 0.7 and result.score.coverage > 0.3 for result in results)
    metrics = results[1].score
    row = f"| rulegen | {metrics.precision:.3f} / {metrics.coverage:.3f} / {metrics.rules} |"
    assert row in (output_directory / "results.md").read_text()
    assert (output_directory / "images" / "coverage-rules.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.setattr(suite, "run_in_worker", lambda *_: pytest.fail("A result was recomputed."))
    run_suite()


def test_beam_search_ablation_learns_precise_rules(catalogue_directory, output_directory, tmp_path):
    request = Result(method="beam", catalogue="shop", seed=0, budget=ResourceBudget())
    prepared = ensure_prepared(catalogue_directory, output_directory)
    metrics = evaluate_method(request, prepared, tmp_path).score
    assert metrics.precision > 0.7
    assert metrics.coverage > 0.3
