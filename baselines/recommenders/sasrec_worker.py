"""A script for RecTools' environment: trains SASRec, and writes its top ten after each round."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
import torch
from pytorch_lightning import seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.lightning import TransformerLightningModule

EPOCHS_PER_ROUND = 3


class UnpaddedLossModule(TransformerLightningModule):
    """The library's softmax loss, without the padding positions that dominate its time."""

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        embeddings, mask = self.torch_model.item_model.get_all_embeddings(), batch["y"] > 0
        states = self.torch_model.encode_sessions(batch, embeddings)[mask]
        return torch.nn.functional.cross_entropy(states @ embeddings.T, batch["y"][mask])


def main(directory: Path) -> None:
    request = json.loads((directory / "request.json").read_bytes())
    torch.set_num_threads(request["threads"])
    seed_everything(0)
    events = pd.read_csv(directory / "events.csv")
    events = events.assign(weight=1, datetime=pd.to_datetime(events.index, unit="s"))
    features = pd.read_csv(directory / "features.csv")

    def build_dataset(*splits: str) -> Dataset:
        interactions = events[events["split"].isin(splits)].drop(columns="split")
        item_features = features[features["id"].isin(interactions["item_id"])]
        return Dataset.construct(
            interactions, item_features_df=item_features, cat_item_features=["pair"]
        )

    history_by_split = {"valid": build_dataset("train"), "test": build_dataset("train", "valid")}
    model = SASRecModel(**request["options"], lightning_module_type=UnpaddedLossModule)
    seconds, epoch_count = 0.0, 0
    while seconds < request["timeout"]:
        start_time = time.process_time()
        model.fit_partial(history_by_split["valid"], EPOCHS_PER_ROUND, EPOCHS_PER_ROUND)
        seconds += time.process_time() - start_time
        epoch_count += EPOCHS_PER_ROUND
        for split, history in history_by_split.items():
            users = events["user_id"][events["split"] == split].unique()
            recommendations = model.recommend(
                users, history, 10, request["filter_viewed"], on_unsupported_targets="ignore"
            )
            recommendations.to_csv(directory / f"{split}.csv", index=False)
        print(json.dumps({"epochs": epoch_count, "seconds": seconds}), flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]))
