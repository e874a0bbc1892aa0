"""The quality experiments, on a tiny shop and with a short training."""

import pytest

from baselines.closed_loop.scenario import MINER_SETTINGS
from baselines.quality import bias, planted_rules, precision
from baselines.quality.__main__ import main
from baselines.quality.experiment import Experiment
from rulegen.config.loading import load_settings
from tests.baselines.markdown import parse_table

QUICK_SETTINGS = load_settings(None, None, MINER_SETTINGS)


@pytest.fixture
def run_experiment(catalogue_directory, tmp_path, monkeypatch):
    """Return a function that runs an experiment for one seed, and returns its table's first row."""
    run_pipeline = Experiment.run_pipeline
    overrides = QUICK_SETTINGS.model_dump(include={"miner", "classifier"}, exclude_unset=True)

    def run_quick_pipeline(self, products, **settings):
        return run_pipeline(self, products, **overrides, **settings)

    def read_first_row(name):
        main(name, [catalogue_directory], seed_count=1, page_path=tmp_path / "page.md")
        return parse_table((tmp_path / "page.md").read_text())[0]

    monkeypatch.setattr(Experiment, "run_pipeline", run_quick_pipeline)
    return read_first_row


def test_targets_experiment_measures_a_precision_near_the_stated_one(run_experiment, monkeypatch):
    monkeypatch.setattr(precision, "TARGET_PRECISIONS", (0.8,))
    row = run_experiment("targets")
    assert float(row["Precision"]) == pytest.approx(float(row["Stated"]), abs=0.15)
    assert float(row["Coverage"]) > 0.3
    assert row["Scenes below the floor"].startswith("0 of ")


def test_shuffled_labels_give_no_rules(run_experiment):
    assert run_experiment("shuffled")["Rules published, by seed"] == "0"


def test_planted_experiment_counts_recovered_rules(run_experiment, monkeypatch):
    shop_options = {"scenes": 3, "pairs": 20, "noise": 0.02}
    monkeypatch.setattr(planted_rules, "SHOPS", {"Tiny": (1500, shop_options)})
    recovered, recoverable = map(int, run_experiment("planted")["Plain"].split("of"))
    assert 0 < recoverable / 2 <= recovered <= recoverable


def test_bias_experiment_compares_stated_and_measured_precision(run_experiment, monkeypatch):
    monkeypatch.setattr(bias, "MIN_PRODUCTS", 800)
    monkeypatch.setattr(bias, "MAX_PRODUCTS", 801)
    monkeypatch.setattr(bias, "TEST_PRODUCT_COUNT", 600)
    monkeypatch.setattr(bias, "Settings", lambda: QUICK_SETTINGS)
    row = run_experiment("bias")
    assert float(row["Mean measured"]) > 0.6
    assert float(row["Mean measured"]) == pytest.approx(float(row["Mean stated"]), abs=0.2)


def test_warm_start_experiment_reports_retained_candidates(run_experiment):
    row = run_experiment("nights")
    assert float(row["Candidates kept"].removesuffix("%")) > 0
    for column in ("Warm precision / coverage", "Cold precision / coverage"):
        measured_precision, coverage = map(float, row[column].split("/"))
        assert measured_precision > 0.7
        assert coverage > 0.3


def test_feedback_experiment_evaluates_all_three_arms(run_experiment):
    _, *cells = run_experiment("feedback").values()
    precisions = [float(cell.split("(")[1].split("/")[0]) for cell in cells]
    assert len(precisions) == 3
    assert min(precisions) > 0.7
