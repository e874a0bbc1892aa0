"""The `rulegen graph` commands, on the toy graph."""

import gzip
from pathlib import Path

import pytest

import rulegen
from rulegen.config import Settings
from rulegen.graph.model_directory import ModelDirectory
from rulegen.graph.triple_files import read_triples
from rulegen.store import Store
from rulegen.workspace import Workspace
from tests.fixtures.commands import CliRunner
from tests.graph import toy_graph

EXPECTED_CHAIN = ("-[works_for]->", "-[based_in]->")


@pytest.fixture(scope="module")
def graph_directory(tmp_path_factory):
    return toy_graph.write_splits(tmp_path_factory.mktemp("graph") / "toy")


@pytest.fixture(scope="module")
def trained_cli(graph_directory):
    cli = CliRunner(graph_directory.with_name("workspace"))
    cli("graph", "train", graph_directory, *toy_graph.QUICK, "--relation=lives_in")
    return cli


def test_agent_learns_the_chain_and_outranks_conve(trained_cli):
    result = trained_cli.get_json("graph", "evaluate")
    baseline_mrrs = {row["ranked_by"]: row["mrr"] for row in result["beside"]}
    assert result["hits_at_1"] >= 0.95
    assert baseline_mrrs["ConvE alone"] < 0.8 < result["mrr"]
    assert Path(trained_cli.workspace, "graph/toy/drl-mhr.png").read_bytes().startswith(b"\x89PNG")


def test_ask_returns_paths_and_marks_known_answers(trained_cli):
    splits = toy_graph.make_splits()
    firm = next(tail for *query, tail in splits["train"] if query == ["p0", "works_for"])
    city = splits["test"][0][2]
    best_answer = trained_cli.get_json("graph", "ask", "P0", "lives_in")[0]
    assert (best_answer["answer"], best_answer["path"]) == (
        city,
        f"p0 {EXPECTED_CHAIN[0]} {firm} {EXPECTED_CHAIN[1]} {city}",
    )
    known_answer = rulegen.Project(trained_cli.workspace).graph.ask("p119", "lives_in").iloc[0]
    assert (known_answer["answer"], known_answer["path"]) == (
        splits["train"][-1][2],
        "already in the graph",
    )


def test_unknown_names_raise_errors_that_list_alternatives(trained_cli, cli):
    assert "The nearest are firm7" in trained_cli.expect_error("graph", "ask", "frim7", "lives_in")
    assert "The nearest are lives_in" in trained_cli.expect_error("graph", "ask", "p0", "lives")
    assert "has learned only lives_in" in trained_cli.expect_error("graph", "ask", "p0", "visited")
    assert "It has toy (drl-mhr)" in trained_cli.expect_error("graph", "evaluate", "--name=other")
    assert "rulegen graph train" in cli.expect_error("graph", "evaluate")


def test_paper_preset_learns_from_unguided_rollouts(graph_directory, cli):
    def train_and_evaluate(*options):
        command = ["graph", "train", graph_directory, "--relation=lives_in", *toy_graph.QUICK]
        result = cli(*command, "--set=preset=paper", *options)
        assert "trust 1" in result.err
        return cli.get_json("graph", "evaluate")["mrr"]

    # Measured: 0.21 after one step, and 0.77 after all of them.
    untrained_mrr = train_and_evaluate("--set=graph.agent_steps=1")
    assert untrained_mrr < 0.35 < 0.5 < train_and_evaluate()
    directory, method = ModelDirectory.find_trained(Workspace(cli.workspace), None, None)
    settings = directory.load_model(method)["settings"]
    assert (settings["steered_rollouts"], settings["hints"]) == (0, False)


def test_chains_rank_links_and_a_low_reviewer_score_removes_a_chain(graph_directory, cli):
    def mine_chains():
        cli(
            "graph",
            "train",
            graph_directory,
            "--method=hai",
            "--relation=lives_in",
            *toy_graph.QUICK,
        )
        with Store.open(Workspace(cli.workspace)) as store:
            return {stored.statistics.chain.steps: stored for stored in store.chains.list_current()}

    stored_chain = mine_chains()[EXPECTED_CHAIN]
    assert stored_chain.statistics.hits == stored_chain.statistics.matches == 80
    assert cli.get_json("graph", "evaluate")["hits_at_1"] == 1
    assert " · ".join(EXPECTED_CHAIN) in cli.get_json("graph", "ask", "p0", "lives_in")[0]["path"]
    with Store.open(Workspace(cli.workspace)) as store:
        store.reviews.set_score(stored_chain.id, 1, "ana")
    assert EXPECTED_CHAIN not in mine_chains()


def test_task_files_add_link_and_fact_map(tmp_path, cli):
    graph_directory, splits = toy_graph.write_splits(tmp_path / "toy"), toy_graph.make_splits()
    (task_directory := graph_directory / "tasks" / "lives_in").mkdir(parents=True)
    for name, triples in (("train", splits["train"][-80:]), ("sort_test", splits["test"])):
        lines = [
            f"thing${head},thing$city{index}: {'+' if tail == f'city{index}' else '-'}\n"
            for head, _, tail in triples
            for index in range(13)
        ]
        (task_directory / f"{name}.pairs").write_text("".join(lines))
    cli("graph", "train", graph_directory, "--method=hai", *toy_graph.QUICK)
    result = cli.get_json("graph", "evaluate")
    assert min(result["link_map"], result["fact_map"]) > 0.99


def test_encoding_compression_header_and_whitespace_do_not_change_the_graph(
    graph_directory, tmp_path
):
    for path in graph_directory.iterdir():
        text = "head\trelation\ttail\n" + path.read_text().replace("\t", " \t") + "\n\t\t\n"
        content = gzip.compress(text.replace("\n", "\r\n").encode("utf-16"))
        (tmp_path / path.name.replace("valid", "Dev").replace(".txt", ".tsv.gz")).write_bytes(
            content
        )
    expected, actual = (
        read_triples(str(path), Settings().catalogue) for path in (graph_directory, tmp_path)
    )
    assert expected.entities[:9] == actual.entities[:9]
    assert {name: len(triples) for name, triples in expected.splits.items()} == {
        name: len(triples) for name, triples in actual.splits.items()
    }


def test_single_file_holds_out_validation_triples_and_keeps_every_entity(graph_directory):
    graph = read_triples(str(graph_directory / "train.txt"), Settings().catalogue)
    assert len(graph.splits["valid"]) > 10
    assert len(set(graph.train_triples[:, [0, 2]].ravel())) == len(graph.entities)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train.txt", "a\tr\tb\na r c\n", "train.txt, line 2: this is not a head"),
        ("train.txt", "\n", "has no triples"),
        ("triples.txt", "a\tr\tb\n", "has no train.txt"),
    ],
)
def test_invalid_triple_files_are_rejected_with_their_location(tmp_path, cli, name, text, message):
    (tmp_path / name).write_text(text)
    assert message in cli.expect_error("graph", "train", tmp_path)


def test_ask_returns_only_known_answers_when_chains_reach_no_new_tail(tmp_path, cli):
    (tmp_path / "two.txt").write_text("source\trelation\ttarget\na\tr\tb\nc\tr\td\n")
    cli("graph", "train", tmp_path / "two.txt", "--method=hai", "--relation=r", *toy_graph.QUICK)
    assert [row["answer"] for row in cli.get_json("graph", "ask", "a", "r")] == ["b"]
