"""New scenes: from a name to approved rules and links, and their meaning on later nights."""

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen.errors import RulegenError
from rulegen.links.label_queue.new_scenes import pool as pool_module
from rulegen.links.label_queue.new_scenes.learning import SceneLearner
from rulegen.links.label_queue.new_scenes.publishing import create_learner
from rulegen.rules.history import NewScene, RuleHistory
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.workspace import Workspace, artifacts
from tests.sample_catalogue import make_products, make_unlabelled_products, read_links, write_jsonl

SCENE = "Gift for dad"
PRODUCTS = make_products()
ATTRIBUTES = {product["id"]: product["attributes"] for product in PRODUCTS}
GIFT_IDS = [key for key, attributes in ATTRIBUTES.items() if attributes["Fabric"] == "Silk"]
SILK_RULE = Rule("gift for dad", (Pair("value", "fabric", "silk"),))


def answer_batches(project, batch_count):
    """Answer `batch_count` batches of 10 questions, and return them."""
    batches = []
    for _ in range(batch_count):
        questions = project.label.next("new-scene", SCENE, limit=10)
        labels = np.where(questions["product_id"].isin(GIFT_IDS), "yes", "no")
        project.label.submit(questions.assign(label=labels))
        batches.append(questions)
    return pd.concat(batches)


def get_scene_rules(cli):
    return cli.rules(f"--scene={SCENE}")


def test_a_scene_goes_from_examples_to_links_and_stays_unknown_on_later_nights(
    trained_cli, tmp_path
):
    cli, project = trained_cli, rulegen.Project(trained_cli.workspace)
    cli("scene", "add", SCENE, *(f"--example={product_id}" for product_id in GIFT_IDS[:5]))
    questions = answer_batches(project, 3)
    assert questions["product_id"].is_unique
    assert questions["inclusion_probability"].isna().all()
    progress = cli.get_json("scene", "show", SCENE)
    assert [rule["body"] for rule in progress["rules"]] == [["Fabric=Silk"]]
    assert (progress["match_count"], progress["precision"]) == (len(GIFT_IDS), None)

    cli.run(write_jsonl(tmp_path / "second.jsonl", PRODUCTS), "--run-id=second")
    (rule,) = get_scene_rules(cli).values()
    assert (rule["status"], rule["unlabelled_matches"]) == ("candidate", len(GIFT_IDS))
    assert rule["confidence"] is None and rule["expected_confidence"] is None
    assert "not measured" in cli("rules", f"--scene={SCENE}").out

    random_questions = answer_batches(project, 3).dropna(subset="inclusion_probability")
    assert len(random_questions) == 15
    progress = project.scene_progress(SCENE)
    assert (progress["checked_count"], progress["precision"]) == (15, 1)
    assert progress["has_converged"]

    cli("approve", rule["id"])
    output = tmp_path / "links.csv"
    products = [*make_products(range(460)), *make_unlabelled_products(range(460, 500))]
    cli("apply", write_jsonl(tmp_path / "apply.jsonl", products[:400]), "--output", output)
    assert set(read_links(output)) == {(product_id, SCENE) for product_id in GIFT_IDS}

    # The links return, and staff label 60 new products, of which they give one the scene.
    silk_products = [item for item in products if item["attributes"]["Fabric"] == "Silk"]
    for product in silk_products[: len(GIFT_IDS) + 1]:
        product["scenes"].append(SCENE)
    cli.run(write_jsonl(tmp_path / "third.jsonl", products), "--run-id=third")
    (rule,) = get_scene_rules(cli).values()
    assert (rule["status"], rule["decay"]) == ("approved", None)
    assert (rule["hits"], rule["matches"]) == (15, 15)
    assert rule["unlabelled_matches"] == len(silk_products) - 15
    run = Workspace(cli.workspace).open_run("third")
    assert SCENE not in {scene.shown for scene in run.load(artifacts.SAMPLE).scenes}
    assert run.load(artifacts.SELECTION).precision.value > 0.95

    evaluation = cli("evaluate", tmp_path / "second.jsonl", "--approved-only")
    assert "Gift for dad is a new scene that people gave no product" in evaluation.err


def test_a_keyword_leads_to_proposed_rules_without_a_run(trained_cli):
    project = rulegen.Project(trained_cli.workspace)
    with pytest.warns(UserWarning, match="No product has a word of the keyword golf"):
        project.add_scene(SCENE, keywords=["Silks", "golf"])
    assert project.propose_scene_rules(SCENE) == []
    assert answer_batches(project, 3)["product_id"][:10].isin(GIFT_IDS).all()
    assert project.propose_scene_rules(SCENE) == [SILK_RULE.id]
    assert get_scene_rules(trained_cli)[f"Fabric=Silk => {SCENE}"]["status"] == "candidate"

    project.reject(SILK_RULE.id)
    assert SILK_RULE.id not in project.propose_scene_rules(SCENE)
    project.rename_scene(SCENE, "Father's Day")
    assert project.scene_progress("father's day")["yes_count"] >= 10
    project.close_scene("Father's Day")
    assert project.label.next("new-scene").empty


def test_a_hand_written_rule_is_measured_by_random_answers_only(trained_cli):
    project = rulegen.Project(trained_cli.workspace)
    trained_cli("scene", "add", SCENE, "--rule=Fit=Slim")
    (rule,) = get_scene_rules(trained_cli).values()
    assert rule["confidence"] is None and rule["unlabelled_matches"] > 150
    first_batch = project.label.next("new-scene", SCENE, limit=10)
    assert first_batch.equals(project.label.next("new-scene", SCENE, limit=10))
    assert {ATTRIBUTES[product_id]["Fit"] for product_id in first_batch["product_id"]} == {"Slim"}
    answer_batches(project, 4)
    rule = get_scene_rules(trained_cli)[f"Fit=Slim => {SCENE}"]
    project.propose_scene_rules(SCENE)
    assert get_scene_rules(trained_cli)[f"Fit=Slim => {SCENE}"] == rule
    assert 10 <= rule["matches"] <= 20
    assert rule["expected_confidence_low"] < 0.25 < rule["expected_confidence_high"]
    project.approve(rule["id"])
    with pytest.raises(RulegenError, match="Retire its rules first"):
        project.close_scene(SCENE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", " "], "name is empty"),
        (["add", "x" * 201], "at most 200 characters"),
        (["add", "winter"], "already has the scene Winter"),
        (["add", SCENE, "--example=p0001", "--example=p9999"], "No product has the id 'p9999'"),
        (["add", SCENE, "--rule=Fabrik=Silk"], "Fabric"),
        (["show", "Winter"], "not a new scene"),
        (["propose", "Wintr"], "The nearest is Winter"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(trained_cli, arguments, message):
    assert message in trained_cli.expect_error("scene", *arguments)
    assert trained_cli.get_json("label", "next", "--kind=new-scene") == []


def test_a_sampled_catalogue_keeps_examples_and_keyword_matches(trained_cli, monkeypatch):
    monkeypatch.setattr(pool_module, "MAX_SAMPLE_SIZE", 40)
    run = Workspace(trained_cli.workspace).open_run("first")
    answers = dict.fromkeys([*list(ATTRIBUTES)[:20], "deleted"], False)
    scene = NewScene(key="gift", name="Gift", keywords=["silk", r"\E("], answers=answers)
    learner = create_learner(run, pool_module.load_sample_pool(run), scene, RuleHistory())
    assert learner.pool.sample_size == 40
    assert set(learner.pool.product_ids) >= {*GIFT_IDS, *list(ATTRIBUTES)[:20]}
    assert len(learner.rows) == 20


def test_draws_from_a_narrow_rule_do_not_measure_a_wider_one(trained_cli):
    run = Workspace(trained_cli.workspace).open_run("first")
    pool = pool_module.load_sample_pool(run)
    (silk_mask,) = pool.match_rules([SILK_RULE])
    draws = dict.fromkeys(pool.product_ids[silk_mask][:20], True)
    scene = NewScene(key=SILK_RULE.scene, name=SCENE, random_answers=draws)
    learner = SceneLearner(pool, scene, RuleHistory(), run.settings)
    assert learner.count_random_answers(silk_mask).checked_count == 20
    assert learner.count_random_answers(np.ones_like(silk_mask)).precision is None
    assert learner.learned_rules == []


def test_skipped_random_questions_widen_or_end_the_sample(trained_cli):
    run = Workspace(trained_cli.workspace).open_run("first")
    pool = pool_module.load_sample_pool(run)
    (silk_mask,) = pool.match_rules([SILK_RULE])

    def estimate_precision(answers):
        draws = dict(zip(pool.product_ids[silk_mask], answers, strict=False))
        scene = NewScene(key=SILK_RULE.scene, name=SCENE, random_answers=draws)
        learner = SceneLearner(pool, scene, RuleHistory(), run.settings)
        return learner.count_random_answers(silk_mask).precision

    complete = estimate_precision([True] * 20)
    assert estimate_precision([True, None] * 20) is None
    assert estimate_precision([True] * 20 + [None] * 9 + [False]) == complete
    assert estimate_precision([None] + [True] * 20).low < complete.low - 0.05


def test_only_a_supported_hand_written_rule_replaces_learned_ones(trained_cli):
    run = Workspace(trained_cli.workspace).open_run("first")
    answers = {product_id: product_id in GIFT_IDS for product_id in ATTRIBUTES}
    scene = NewScene(key=SILK_RULE.scene, name=SCENE, answers=answers)

    def learn_rules(condition):
        history = RuleHistory(written=[Rule(scene.key, (condition,))])
        return create_learner(run, pool_module.get_sample_pool(run), scene, history).learned_rules

    assert learn_rules(Pair("value", "fit", "slim")) == [SILK_RULE]
    assert learn_rules(SILK_RULE.body[0]) == []
