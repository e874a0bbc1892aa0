"""The translational embedding baselines TransE and TransR, from PyKEEN."""

from collections.abc import Callable

import numpy as np
import torch

from rulegen.graph.triples import KnowledgeGraph

type TripleScorer = Callable[[np.ndarray], np.ndarray]
"""Maps (triple count, 3) indices of head, relation and tail to (triple count,) scores."""

_DIMENSIONS = 50


def train_pykeen_scorers(graph: KnowledgeGraph) -> dict[str, TripleScorer]:
    """Train TransE on `graph`, then TransR initialised from it, as in the TransR paper."""
    from pykeen.models import TransE, TransR
    from pykeen.nn.init import PretrainedInitializer
    from pykeen.training import SLCWATrainingLoop
    from pykeen.triples import CoreTriplesFactory

    factory = CoreTriplesFactory.create(
        torch.tensor(graph.train_triples), len(graph.entities), len(graph.relations)
    )
    common_options = {
        "triples_factory": factory,
        "embedding_dim": _DIMENSIONS,
        "scoring_fct_norm": 1,
        "random_seed": 0,
    }

    def train_model(model: TransE | TransR, epoch_count: int, learning_rate: float) -> TripleScorer:
        loop = SLCWATrainingLoop(
            model=model,
            triples_factory=factory,
            optimizer="adam",
            optimizer_kwargs={"lr": learning_rate},
            automatic_memory_optimization=False,
        )
        loop.train(factory, num_epochs=epoch_count, batch_size=4096, use_tqdm=False)
        return lambda triples: model.predict_hrt(torch.tensor(triples)).detach().numpy()[:, 0]

    transe = TransE(**common_options, loss_kwargs={"margin": 3})
    transe_scorer = train_model(transe, 40, 0.01)
    transr = TransR(
        **common_options,
        relation_dim=_DIMENSIONS,
        loss_kwargs={"margin": 3},
        entity_initializer=PretrainedInitializer(transe.entity_representations[0]().detach()),
        relation_initializer=PretrainedInitializer(transe.relation_representations[0]().detach()),
        relation_projection_initializer=_build_identity_projections,
    )
    return {"TransE": transe_scorer, "TransR": train_model(transr, 8, 0.002)}


def _build_identity_projections(weights: torch.Tensor) -> torch.Tensor:
    """Return an identity matrix for each relation, in the shape of `weights`."""
    return torch.eye(_DIMENSIONS).expand(len(weights), -1, -1).reshape(weights.shape).clone()
