"""Each agent trains with `device = "cuda"` on a simulated GPU, and its model loads on the CPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from upath import UPath

from rulegen.config.graph import GraphSettings
from rulegen.config.recommend import RecommendSettings
from rulegen.graph.multihop import policy as multihop_policy
from rulegen.graph.multihop.gcn import import_gcn_layer
from rulegen.graph.multihop.reasoner import MultiHopReasoner, train_reasoner
from rulegen.mining.policy import RulePolicy
from rulegen.recommend import knowledge, training
from rulegen.recommend.histories import PurchaseHistories
from rulegen.recommend.model import train_recommender
from rulegen.training.checkpoints import Checkpoint, load_tensor_file, save_tensor_file
from tests.graph.test_path_search import make_random_graph
from tests.toy_shop import QUICK, ToyShop, learn, rule
from tests.training.simulated_gpu import SimulatedGpu, is_on_gpu


@pytest.fixture(autouse=True)
def save_with_cuda_location(monkeypatch):
    """Make `torch.save` record each tensor's location as `cuda:0`, as it does on a GPU."""
    monkeypatch.setattr(torch.serialization, "location_tag", lambda _storage: "cuda:0")


def test_the_simulated_gpu_refuses_mixed_devices_and_numpy_conversion():
    with SimulatedGpu():
        result = torch.nn.Linear(2, 2).to("cuda")(torch.ones(2, device="cuda")).detach()
        with pytest.raises(RuntimeError, match="on the GPU and on the CPU"):
            result + torch.ones(2)
        with pytest.raises(TypeError, match="numpy"):
            result.numpy()
        assert result.cpu().numpy().shape == (2,)


def test_the_rule_agent_trains_and_warm_starts_on_a_gpu_and_loads_on_the_cpu():
    office = rule("office", kind=0)
    shop, miner = ToyShop.draw(600, kind=3, fit=4).plant({office: 1.0}), QUICK | {"max_rounds": 1}
    with SimulatedGpu():
        first_run = learn(shop, miner=miner, device="cuda")
        second_run = learn(shop, after=first_run, miner=miner, device="cuda")
    gpu_policy = second_run.training.policy
    cpu_policy = RulePolicy(shop.sample(), gpu_policy.memory.hidden_size, 0.5)
    cpu_policy.load_weights(gpu_policy.to_bytes())

    assert office in second_run.rules
    assert all(map(is_on_gpu, gpu_policy.parameters()))
    assert torch.equal(cpu_policy.values, gpu_policy.values)


@pytest.mark.parametrize("max_dense_count", [1024, 0])
def test_the_graph_agent_trains_on_a_gpu_and_loads_on_the_cpu(
    max_dense_count, tmp_path, monkeypatch
):
    monkeypatch.setattr(multihop_policy, "_MAX_DENSE_ENTITY_COUNT", max_dense_count)
    graph, model_path = make_random_graph(0), UPath(tmp_path / "model.pt")
    settings = GraphSettings(dimensions=16, hidden_size=8, embedding_steps=2, agent_steps=1)
    queries = graph.splits["valid"][:, :2]
    import_gcn_layer()
    with SimulatedGpu():
        reasoner = train_reasoner(graph, settings, 0, "cuda", Checkpoint())
        expected_scores = reasoner.score_tails(queries)
        save_tensor_file(model_path, reasoner.to_dict())
    loaded_reasoner = MultiHopReasoner.from_dict(load_tensor_file(model_path))

    assert all(map(is_on_gpu, [*reasoner.conve.parameters(), *reasoner.policy.parameters()]))
    assert loaded_reasoner.score_tails(queries) == pytest.approx(expected_scores)


@pytest.mark.parametrize("allow_repeats", [True, False])
def test_the_recommender_trains_on_a_gpu_and_resumes_on_the_cpu(
    allow_repeats, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "_MIN_STEPS", 6)
    monkeypatch.setattr(knowledge, "_MAX_STEPS", 2)
    histories = PurchaseHistories(np.arange(120) % 20, np.arange(121), np.arange(0, 121, 6))
    feature_matrix = csr_array(np.arange(20)[:, None] % 4 == np.arange(4))
    inputs = (
        SimpleNamespace(histories=histories),
        knowledge.ProductKnowledge(
            feature_matrix, np.zeros(4, np.int64), [""] * 20, np.ones(20, bool), {}
        ),
        RecommendSettings(dimensions=8, epochs=1, repeats=allow_repeats),
    )
    checkpoint = Checkpoint(UPath(tmp_path))
    with SimulatedGpu():
        gpu_model = train_recommender(*inputs, 0, "cuda", checkpoint)
    cpu_model = train_recommender(*inputs, 0, "cpu", checkpoint)

    assert all(map(is_on_gpu, gpu_model.policy.parameters()))
    assert cpu_model.training_log == gpu_model.training_log
    assert torch.equal(cpu_model.policy.products, gpu_model.policy.products)
