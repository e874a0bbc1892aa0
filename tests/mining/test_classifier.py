import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from rulegen.config import Settings
from rulegen.mining.classifier import (
    SceneClassifier,
    extract_classifier,
    train_classifier,
    train_fasttext,
)
from rulegen.mining.environment import BatchedFastText
from tests.toy_shop import ToyShop, rule


@pytest.fixture(scope="module")
def sample():
    shop = ToyShop.draw(1000, kind=3, fit=4, colour=10)
    return shop.plant({rule("office", kind=0): 0.95, rule("camping", kind=1): 0.95}).sample()


def test_the_extracted_weights_reproduce_fasttext_probabilities(sample):
    model = train_fasttext(sample.pair_matrix, sample.links, Settings().classifier, seed=0)
    classifier = extract_classifier(model, len(sample.pairs), len(sample.scenes))
    classifier = SceneClassifier.from_bytes(classifier.to_bytes())

    for body in ([0], [1, 4], [2, 5, 9]):
        labels, expected = model.predict(" ".join(map(str, body)), k=-1)
        scenes = [int(label.removeprefix("__label__")) for label in labels]
        pair_matrix = csr_array(np.isin(np.arange(len(sample.pairs)), body)[None])
        rows = torch.tensor([[scene, *body, *[-1] * (5 - len(body))] for scene in scenes])
        assert classifier.predict_probabilities(pair_matrix)[0, scenes] == pytest.approx(
            expected, abs=0.01
        )
        assert BatchedFastText(classifier)(rows).numpy() == pytest.approx(expected, abs=0.01)


def test_training_that_diverges_is_repeated_at_a_lower_learning_rate(sample):
    settings = Settings().classifier.model_copy(update={"learning_rate": 50.0})

    model = train_fasttext(sample.pair_matrix, sample.links, settings, seed=0)

    assert model.lr < settings.learning_rate
    assert np.isfinite(model.get_input_matrix()).all()


def test_metrics_are_measured_on_one_held_out_fold(sample):
    _, metrics = train_classifier(sample, Settings())

    assert metrics.held_out_products == 200
    assert metrics.precision > 0.85
    assert 0.5 < metrics.coverage < 0.7
