"""REINFORCE and its baselines."""

import numpy as np
import torch
from torch import nn


def compute_policy_loss(
    log_probability: torch.Tensor, advantage: np.ndarray, bonus: torch.Tensor | float = 0
) -> torch.Tensor:
    """Return the REINFORCE loss from each episode's `log_probability` and `advantage`.

    `bonus`, such as an entropy term, is maximised directly.
    """
    return -(torch.from_numpy(advantage).to(log_probability) * log_probability + bonus).mean()


def compute_group_advantage(rewards: np.ndarray) -> np.ndarray:
    """Return the flattened, standardised advantages of `rewards` (group_count, group_size).

    A row holds episodes with the same initial state, and its mean is their baseline.
    """
    advantage = (rewards - rewards.mean(axis=1, keepdims=True)).ravel()
    return advantage / (advantage.std() + 1e-6)


class MovingBaseline(nn.Module):
    """An exponential moving average of rewards. It is a module so that checkpoints store `mean`."""

    mean: torch.Tensor

    def __init__(self, update_rate: float = 0.05) -> None:
        super().__init__()
        self.update_rate = update_rate
        self.register_buffer("mean", torch.zeros(()))

    def compute_advantage(self, rewards: np.ndarray) -> np.ndarray:
        """Return `rewards` minus the baseline, and then update the baseline with their mean."""
        previous_mean = self.mean.item()
        self.mean += self.update_rate * (float(rewards.mean()) - previous_mean)
        return rewards - previous_mean
