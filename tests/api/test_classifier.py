"""`RuleClassifier` as scikit-learn and its users call it."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator

from rulegen import RuleClassifier, RulegenError
from tests.sample_catalogue import BEACH, FAST_SETTINGS, FLEECE, OFFICE, WOOL, make_products

INAPPLICABLE_CHECKS = {
    "check_array_api_input": "The estimator does not support the array API.",
    "check_classifiers_multilabel_output_format_decision_function": "It has no such method.",
}
MINIMAL_SETTINGS = {
    "miner.max_rounds": 1,
    "miner.steps_per_round": 1,
    "miner.links_per_step": 32,
    "classifier.epochs": 1,
}


def build_frames(numbers):
    """Return the features and the 0/1 scene columns of the sample catalogue's `numbers`."""
    products = make_products(numbers)
    features = pd.DataFrame(
        {"id": product["id"], "title": product["title"], **product["attributes"]}
        for product in products
    )
    scenes = pd.Series(["|".join(product["scenes"]) for product in products])
    return features, scenes.str.get_dummies()


CHECKS = [
    pytest.param(check, id=check.func.__name__)
    for _, check in estimator_checks_generator(RuleClassifier())
    if check.func.__name__ not in INAPPLICABLE_CHECKS
]


@pytest.mark.filterwarnings("ignore:No rule was learned")
@pytest.mark.parametrize("check", CHECKS)
def test_the_checks_of_scikit_learn_pass(check):
    # Only one check requires an accuracy, and so a complete training.
    requires_accuracy = check.func.__name__ == "check_classifiers_train"
    check(RuleClassifier(settings=None if requires_accuracy else MINIMAL_SETTINGS))


def test_a_multi_label_fit_learns_the_rules_of_a_run_and_leaves_no_file(
    first_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = RuleClassifier(settings=FAST_SETTINGS).fit(*build_frames(range(400)))

    run_rules, rules = first_run.rules(), model.rules_.set_index("id")
    for text in (WOOL, FLEECE, OFFICE, BEACH):
        expected = run_rules[text]
        rule = rules.loc[expected["id"]]
        assert (rule["body"], rule["hits"]) == (expected["body"], expected["hits"])
    features, labels = build_frames(range(1000, 1200))
    predictions = pd.DataFrame(pickle.loads(pickle.dumps(model)).predict(features))
    planted = ["Winter", "Office", "海滩"]
    assert predictions.set_axis(labels.columns, axis=1)[planted].equals(labels[planted])
    assert not list(tmp_path.iterdir())


def test_a_pipeline_is_cross_validated_on_classes_that_differ_only_in_case():
    features, labels = build_frames(range(300))
    target = np.where(labels["Office"], "A", "a")
    pipeline = make_pipeline(
        FunctionTransformer(lambda frame: frame.drop(columns="Brand")),
        clone(RuleClassifier(settings=FAST_SETTINGS)),
    )
    assert cross_val_score(pipeline, features, target, cv=2, scoring="roc_auc").tolist() == [1, 1]


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_probabilities_are_the_true_ones_with_and_without_a_matching_rule(is_multi_label):
    rng = np.random.default_rng(0)
    distributions = {
        "Wool": [0.9, 0.05, 0.05],
        "Linen": [0.05, 0.85, 0.1],
        "Silk": [0.2, 0.3, 0.5],
    }
    features = pd.DataFrame({"Fabric": rng.choice(list(distributions), 3000)})
    target = np.array([rng.choice(3, p=distributions[name]) for name in features["Fabric"]])
    if is_multi_label:
        target = np.eye(3, dtype=int)[target]
    model = RuleClassifier(settings=FAST_SETTINGS).fit(features, target)

    probabilities = model.predict_proba(pd.DataFrame({"Fabric": list(distributions)}))
    expected = np.array(list(distributions.values()))
    assert np.diag(probabilities)[:2] == pytest.approx([0.9, 0.85], abs=0.04)
    if is_multi_label:  # Without a matching rule, a label has one probability.
        assert probabilities[2] == pytest.approx([0.125, 0.175, 0.217], abs=0.03)
    else:
        assert probabilities == pytest.approx(expected, abs=0.05)


def test_a_column_that_determines_the_class_is_used_and_a_missing_value_matches_nothing():
    features = pd.DataFrame({"Group": ["class0", "class1", "class1"] * 30})
    model = RuleClassifier(settings=FAST_SETTINGS).fit(features, [0, 1, 1] * 30)
    assert model.predict(pd.DataFrame({"Group": ["CLASS0", "class1", None]})).tolist() == [0, 1, 1]


def test_too_few_rows_give_a_warning_and_an_invalid_setting_an_error():
    with pytest.warns(UserWarning, match="X has 3 rows"):
        model = RuleClassifier().fit([[1], [2], [3]], ["a", "b", "b"])
    assert model.rules_.empty
    assert model.predict([[1]]).tolist() == ["b"]
    with pytest.raises(RulegenError, match="target_precision"):
        RuleClassifier(target_precision=2).fit([[1]], [1])


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, rulegen; assert not {'sklearn', 'torch', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
