"""A resumable training loop with early stopping and weight averaging."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from upath import UPath

from rulegen.console import show_progress
from rulegen.errors import SettingsError
from rulegen.io.atomic import open_atomic
from rulegen.training.checkpoints import Checkpoint

logger = logging.getLogger(__name__)

TrainingMetrics = dict[str, float]
StepFunction = Callable[[np.random.Generator, float], tuple[torch.Tensor, TrainingMetrics]]
"""Maps a generator and the completed fraction of training to one batch's loss and metrics."""

_AVERAGED_SNAPSHOT_COUNT = 8
_WARM_UP_STEP_COUNT = 20


@dataclass(frozen=True)
class TrainingPlan:
    """The schedule and optimiser settings of one `fit_model` call. `title` labels its progress."""

    title: str
    step_count: int
    learning_rate: float
    seed: int
    round_count: int = 10
    early_stopping_rounds: int = 4
    """Training stops after this many rounds without a better validation score."""
    weight_decay: float = 0
    selection_metric: str | None = None
    """The validation metric to maximise. If it is None or not reported, the last round is kept."""


def fit_model(
    model: nn.Module,
    compute_loss: StepFunction,
    compute_validation_metrics: Callable[[], TrainingMetrics],
    plan: TrainingPlan,
    checkpoint: Checkpoint,
) -> list[TrainingMetrics]:
    """Train `model` by `plan`, load its best weights, and return each round's metrics.

    `compute_loss` runs once per step. `compute_validation_metrics` runs after each round on the
    average of that round's weights, which is less noisy than the final weights. The latest round
    wins a tie. The state is saved to `checkpoint` after each round, and resumed from it.
    """
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=plan.weight_decay, fused=True)
    state: dict[str, Any] = checkpoint.load_state() or {
        "log": [],
        "best_round": 0,
        "score": -math.inf,
    }
    log = state["log"]
    if "optimiser" in state:
        model.load_state_dict(state["latest"])
        optimiser.load_state_dict(state["optimiser"])
        logger.info("%s: resuming after round %d.", plan.title, len(log))
    rounds = np.array_split(np.arange(plan.step_count), min(plan.round_count, plan.step_count))
    while len(log) < len(rounds) and len(log) - state["best_round"] < plan.early_stopping_rounds:
        start_clocks, steps = _read_clocks(), rounds[len(log)]
        averaged_weights, training_metrics = _train_round(
            model, optimiser, compute_loss, plan, steps
        )
        state |= {"latest": _copy_weights(model), "optimiser": optimiser.state_dict()}
        model.load_state_dict(averaged_weights)
        with torch.no_grad():
            model.eval()
            validation_metrics = compute_validation_metrics()
        model.load_state_dict(state["latest"])
        elapsed = {
            name: now - start_clocks[name] + (log[-1][name] if log else 0)
            for name, now in _read_clocks().items()
        }
        log.append(
            {"step": int(steps[-1]) + 1, **elapsed, **training_metrics, **validation_metrics}
        )
        score = validation_metrics.get(plan.selection_metric, 0) if plan.selection_metric else 0
        if score >= state["score"]:
            state |= {"best": averaged_weights, "best_round": len(log), "score": score}
        checkpoint.save_state(state)
        summary = ", ".join(
            f"{name} {value:.4g}" for name, value in (training_metrics | validation_metrics).items()
        )
        logger.info(
            "%s, round %d of %d at %.0f s: %s",
            plan.title,
            len(log),
            len(rounds),
            elapsed["seconds"],
            summary,
        )
    model.load_state_dict(state["best"])
    model.eval()
    return log


def _train_round(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    compute_loss: StepFunction,
    plan: TrainingPlan,
    steps: np.ndarray,
) -> tuple[dict[str, torch.Tensor], TrainingMetrics]:
    """Run `steps`, and return the averaged weights and the mean of each training metric.

    The learning rate has a linear warm-up, and decays linearly to a tenth over the whole plan.
    """
    # Seeded by the round, so that resumed and uninterrupted training give the same weights.
    rng = np.random.default_rng([plan.seed, steps[0]])
    torch.manual_seed(rng.integers(2**31))
    model.train()
    averaged_weights, snapshot_count, metrics = _copy_weights(model), 0, defaultdict(list)
    with show_progress(plan.title, len(steps)) as advance:
        for step in steps.tolist():
            progress = step / plan.step_count
            warm_up_factor = min((step + 1) / _WARM_UP_STEP_COUNT, 1)
            learning_rate = plan.learning_rate * warm_up_factor * (1 - 0.9 * progress)
            optimiser.param_groups[0]["lr"] = learning_rate
            loss, step_metrics = compute_loss(rng, progress)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            for name, value in step_metrics.items():
                metrics[name].append(value)
            if (steps[-1] - step) % max(len(steps) // _AVERAGED_SNAPSHOT_COUNT, 1) == 0:
                snapshot_count += 1
                for name, weight in model.state_dict().items():
                    if weight.is_floating_point():
                        averaged_weights[name].lerp_(weight, 1 / snapshot_count)
            advance(1)
    return averaged_weights, {name: float(np.mean(values)) for name, values in metrics.items()}


def _copy_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    return {name: weight.clone() for name, weight in model.state_dict().items()}


def _read_clocks() -> TrainingMetrics:
    return {"seconds": time.monotonic(), "cpu_seconds": time.process_time()}


def plot_training_curves(log: Sequence[TrainingMetrics], names: Sequence[str], path: UPath) -> None:
    """Write a PNG to `path` with one panel for each metric in `names` that `log` contains."""
    from matplotlib.figure import Figure

    logged_names = [name for name in names if any(name in metrics for metrics in log)]
    figure = Figure(figsize=(4 * len(logged_names), 3), layout="constrained")
    for name, axes in zip(
        logged_names, figure.subplots(1, len(logged_names), squeeze=False)[0], strict=True
    ):
        points = [(metrics["step"], metrics[name]) for metrics in log if name in metrics]
        axes.plot(*zip(*points, strict=True), marker="o")
        axes.set(title=name, xlabel="training step")
        axes.grid(alpha=0.3)
    with open_atomic(path) as file:
        figure.savefig(file, format="png", dpi=110)


def require_device(device: str) -> None:
    """Raise SettingsError if torch cannot allocate a tensor on `device`."""
    try:
        torch.zeros(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise SettingsError(
            f'The setting device is "{device}", which this machine or its build of torch lacks. '
            'Set device = "cpu".'
        ) from error
