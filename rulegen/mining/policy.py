"""The policy network: given a scene and a product's pairs, it keeps or skips each pair."""

import io
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from rulegen.catalogue.sample import Sample
from rulegen.mining.environment import STEP_FEATURE_COUNT, EpisodeBatch
from rulegen.mining.examples import PAIR_FEATURE_COUNT, TrainingBatch

_EMBEDDING_SIZE = 8


class PolicyRollout(NamedTuple):
    """(episode_count,) sums over each episode's actions."""

    log_probability: Tensor
    entropy: Tensor


def load_checkpoint(content: bytes) -> dict[str, Any]:
    """Return the `weights` and `names` that `RulePolicy.to_bytes` wrote to `content`."""
    # torch does not verify the checksums of its own archives.
    if member := ZipFile(io.BytesIO(content)).testzip():
        raise BadZipFile(f"The checksum of {member} does not match.")
    checkpoint = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    return {key: checkpoint[key] for key in ("weights", "names")}


class RulePolicy(nn.Module):
    """An LSTM encoder and decoder that initially keeps a pair with `keep_probability`."""

    def __init__(self, sample: Sample, hidden_size: int, keep_probability: float) -> None:
        super().__init__()
        properties = [f"{pair.kind} {pair.property}" for pair in sample.pairs]
        # The previous_action row of each table is for an empty slot, which NO_PAIR indexes.
        self.vocabularies = {
            "properties": [*sorted(set(properties)), ""],
            "values": [*(pair.key() for pair in sample.pairs), ""],
            "scenes": [scene.key for scene in sample.scenes],
        }
        indices = {name: index for index, name in enumerate(self.vocabularies["properties"])}
        self.property_indices = np.array([indices[name] for name in [*properties, ""]])

        # The parameter and submodule names are stored keys, and their order fixes the seeded
        # initial weights. The paper's input module: embedding tables.
        self.properties, self.values, self.scenes = (
            nn.Parameter(0.1 * torch.randn(len(names), _EMBEDDING_SIZE))
            for names in self.vocabularies.values()
        )
        # The memory module: encodes each slot in the context of the product's other pairs.
        self.memory = nn.LSTM(
            2 * _EMBEDDING_SIZE + PAIR_FEATURE_COUNT,
            hidden_size,
            batch_first=True,
            bidirectional=True,
        )
        # The action module: a recurrent decoder, and `decide` for the logit of keeping a pair.
        self.action = nn.LSTMCell(
            2 * hidden_size + _EMBEDDING_SIZE + 1 + STEP_FEATURE_COUNT, hidden_size
        )
        self.decide = nn.Linear(hidden_size + STEP_FEATURE_COUNT, 1)
        nn.init.constant_(self.decide.bias, np.log(keep_probability / (1 - keep_probability)))

    def run_episodes(
        self, batch: TrainingBatch, episodes: EpisodeBatch, rng: np.random.Generator | None
    ) -> PolicyRollout:
        """Build the bodies of `episodes` for `batch`, by sampling or, without `rng`, greedily."""
        device = self.values.device

        def to_tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        pairs = [
            self.properties[to_tensor(self.property_indices[batch.pair_indices])],
            self.values[to_tensor(batch.pair_indices)],
            to_tensor(batch.pair_features),
        ]
        memory, _ = self.memory(torch.cat(pairs, 2))
        scene = self.scenes[to_tensor(batch.scene_indices)][:, None].expand(-1, memory.shape[1], -1)
        episode_count = len(episodes.rows)
        context = torch.cat([memory, scene], 2).transpose(0, 1)
        context = context.repeat_interleave(episode_count // len(memory), 1)

        state, previous_action = None, torch.zeros(episode_count, 1, device=device)
        logits, actions, action_masks = [], [], []
        for slot, slot_context in enumerate(context):
            observation = to_tensor(episodes.observe_slot(slot))
            state = self.action(torch.cat([slot_context, previous_action, observation], 1), state)
            logit = self.decide(torch.cat([state[0], observation], 1))
            # logit > logistic noise is a Bernoulli draw with probability sigmoid(logit).
            noise = 0 if rng is None else rng.logistic(size=episode_count)
            action_mask = episodes.get_action_mask(slot)
            keep_mask = (logit.detach().cpu().numpy()[:, 0] > noise) & action_mask
            episodes.apply_actions(slot, keep_mask)
            previous_action = to_tensor(keep_mask.astype(np.float32))[:, None]
            logits.append(logit)
            actions.append(previous_action)
            action_masks.append(action_mask)

        logit, mask = torch.cat(logits, 1), to_tensor(np.column_stack(action_masks))
        cross_entropy = binary_cross_entropy_with_logits(
            logit, torch.cat(actions, 1), reduction="none"
        )
        entropy = binary_cross_entropy_with_logits(logit, logit.sigmoid(), reduction="none")
        return PolicyRollout(-(cross_entropy * mask).sum(1), (entropy * mask).sum(1))

    def to_bytes(self) -> bytes:
        """Return a checkpoint of the weights, with the names of the embedding rows."""
        buffer = io.BytesIO()
        torch.save({"weights": self.state_dict(), "names": self.vocabularies}, buffer)
        return buffer.getvalue()

    def load_weights(self, content: bytes) -> None:
        """Load the checkpoint `content`. Embeddings match by name; new ones keep their values."""
        checkpoint = load_checkpoint(content)
        weights = self.state_dict()
        for table, names in self.vocabularies.items():
            indices = {name: index for index, name in enumerate(checkpoint["names"][table])}
            rows = [row for row, name in enumerate(names) if name in indices]
            embeddings = checkpoint["weights"][table][[indices[names[row]] for row in rows]]
            weights[table][rows] = embeddings.to(weights[table].device)
            checkpoint["weights"][table] = weights[table]
        self.load_state_dict(checkpoint["weights"])
