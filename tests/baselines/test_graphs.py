"""The graph benchmarks, on a graph in which a person lives in the city of their employer."""

import numpy as np
import pytest

from baselines.graphs import drl_mhr, hai, suggestions
from baselines.graphs.__main__ import main
from rulegen.config.loading import load_settings
from tests.baselines.markdown import parse_table

CITY_COUNT, FIRM_COUNT, PERSON_COUNT = 12, 24, 120
QUICK_SETTINGS = {
    "graph.dimensions": 16,
    "graph.hidden_size": 16,
    "graph.embedding_steps": 20,
    "graph.agent_steps": 32,
    "graph.beam": 16,
    "graph.learning_rate": 0.02,
    "graph.chains.steps": 15,
    "graph.suggestions.effort": 0.05,
}


@pytest.fixture
def graph_directory(tmp_path):
    directory = tmp_path / "cities"
    task_directory = directory / "tasks" / "lives_in"
    task_directory.mkdir(parents=True)
    facts = [(f"firm{firm}", "based_in", f"city{firm % CITY_COUNT}") for firm in range(FIRM_COUNT)]
    facts += [
        (f"p{index}", "works_for", f"firm{index % FIRM_COUNT}") for index in range(PERSON_COUNT)
    ]
    homes = [
        (f"p{index}", "lives_in", f"city{index % CITY_COUNT}") for index in range(PERSON_COUNT)
    ]
    splits = {"train": facts + homes[40:], "valid": homes[20:40], "test": homes[:20]}
    for name, triples in splits.items():
        lines = ["\t".join(triple) + "\n" for triple in triples]
        (directory / f"{name}.txt").write_text("".join(lines))
    for name, triples in (("train", homes[40:]), ("sort_test", homes[:20])):
        lines = [
            f"thing${person},thing$city{city}: {'+' if home == f'city{city}' else '-'}\n"
            for person, _, home in triples
            for city in range(CITY_COUNT)
        ]
        (task_directory / f"{name}.pairs").write_text("".join(lines))
    return directory


@pytest.fixture
def run_part(tmp_path, monkeypatch, restore_torch_threads):
    """Return a function that runs a part with a short training, and returns its table's rows."""
    settings = load_settings(None, None, QUICK_SETTINGS)
    monkeypatch.setattr("rulegen.api.graph.load_settings", lambda *_, **__: settings)
    monkeypatch.setattr(suggestions, "Settings", lambda: settings)

    def read_rows(part, directory):
        page_path = tmp_path / "page.md"
        main(part, [directory], output_directory=tmp_path / "output", page_path=page_path)
        return parse_table(page_path.read_text())

    return read_rows


def test_drl_mhr_part_reports_the_agent_and_its_baselines(run_part, graph_directory):
    agent, *baselines = run_part("drl-mhr", graph_directory)
    assert (agent["Graph"], agent["Ranked by"]) == ("cities", "**agent**")
    assert float(agent["MRR"]) > 0.8
    assert min(float(row["MRR"]) for row in baselines) < 0.5


def test_drl_mhr_variants_are_valid_settings():
    for overrides in drl_mhr.VARIANTS.values():
        assert (load_settings(None, None, overrides) == load_settings()) == (not overrides)


def test_hai_part_ranks_hai_and_a_stub_peer_above_random(run_part, graph_directory, monkeypatch):
    def build_stub_scorers(graph):
        def score_triples(triples):
            assert {graph.relations[relation] for relation in triples[:, 1]} == {"lives_in"}
            people = [int(graph.entities[head].removeprefix("p")) for head in triples[:, 0]]
            cities = [int(graph.entities[tail].removeprefix("city")) for tail in triples[:, 2]]
            return np.equal(np.mod(people, CITY_COUNT), cities).astype(float)

        return {"Oracle": score_triples}

    monkeypatch.setattr(hai, "train_pykeen_scorers", build_stub_scorers)
    row = run_part("hai", graph_directory)[0]
    assert row["MAP"] == "lives_in"
    assert row["Oracle"] == "1.000"
    assert float(row["Random order"]) < 0.4
    for method in ("HAI", "HAI, simulated scores", "HAI, training triples only"):
        assert float(row[method]) > 0.9


def test_suggestions_part_evaluates_four_rankings(run_part, catalogue_directory):
    rows = run_part("suggestions", catalogue_directory)
    assert [row["Ranked by"] for row in rows] == [
        "fastText and paths",
        "fastText alone",
        "fastText, calibrated alike",
        "Paths alone",
    ]
    assert rows[0]["Catalogue"].startswith("shop: ")
    assert all(0 < float(row["Average precision"]) <= 1 for row in rows)
