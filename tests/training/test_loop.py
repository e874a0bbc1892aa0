"""The training loop, its checkpoints, and sampled softmax."""

import numpy as np
import pytest
import torch
from upath import UPath

from rulegen.errors import WorkspaceError
from rulegen.training.checkpoints import Checkpoint
from rulegen.training.loop import TrainingPlan, fit_model
from rulegen.training.sampled_softmax import sample_items


def train_linear_model(checkpoint, interrupt_step=None, scores=None):
    """Return the final weights, the weights at each validation, and the number of steps run."""
    torch.manual_seed(0)
    model, steps, validated_weights = (
        torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(3, 1)),
        [],
        [],
    )

    def compute_loss(rng, progress):
        if len(steps) == interrupt_step:
            raise KeyboardInterrupt
        steps.append(progress)
        return (model(torch.tensor(rng.random((8, 3))).float()) - 1).square().mean(), {}

    def compute_validation_metrics():
        validated_weights.append(model[1].weight.tolist())
        return {"score": scores[len(validated_weights) - 1]} if scores else {}

    fit_model(
        model,
        compute_loss,
        compute_validation_metrics,
        TrainingPlan(
            "Line",
            60,
            0.05,
            seed=0,
            round_count=6,
            early_stopping_rounds=2,
            selection_metric="score",
        ),
        checkpoint,
    )
    return model[1].weight.tolist(), validated_weights, len(steps)


def test_interrupted_training_resumes_to_the_same_weights_unless_inputs_changed(tmp_path):
    checkpoint = Checkpoint(UPath(tmp_path / "line.pt"), "inputs")
    with pytest.raises(KeyboardInterrupt):
        train_linear_model(checkpoint, interrupt_step=35)
    weights, _, step_count = train_linear_model(checkpoint)
    assert (weights, step_count) == (train_linear_model(Checkpoint())[0], 30)
    assert train_linear_model(Checkpoint(checkpoint.path, "other inputs"))[2] == 60


def test_training_stops_early_and_keeps_the_best_round():
    weights, validated_weights, step_count = train_linear_model(
        Checkpoint(), scores=[1, 3, 2, 2, 9, 9]
    )
    assert (weights, step_count) == (validated_weights[1], 40)


def test_damaged_checkpoint_error_suggests_restart(tmp_path):
    (tmp_path / "line.pt").write_bytes(b"not a model")
    with pytest.raises(WorkspaceError, match="--restart"):
        train_linear_model(Checkpoint(UPath(tmp_path / "line.pt")))


def test_sampled_softmax_estimates_the_partition_function():
    rng, frequencies = np.random.default_rng(0), 1 / np.arange(1, 2001)
    frequencies, logits, sums = frequencies / frequencies.sum(), rng.normal(size=2000), []
    for _ in range(300):
        sample = sample_items(rng.choice(2000, 64, p=frequencies), frequencies, 100, rng)
        sums.append(np.exp(logits[sample.items] + sample.logit_correction).sum())
    assert np.mean(sums) == pytest.approx(np.exp(logits).sum(), rel=0.03)
