"""The registry of methods. Each is imported only by the worker process that runs it."""

import pkgutil
from typing import NamedTuple

from baselines.task import Method


class Peer(NamedTuple):
    title: str
    entry_point: str
    """`module:function`, relative to `baselines.peers`."""
    is_stochastic: bool = False
    """A deterministic peer is run for one seed only."""


RULEGEN = "rulegen"
REFERENCE = "logistic"
"""The peer that yields no rules."""
PEERS = {
    "pyfim": Peer("PyFIM", "exhaustive:learn_with_pyfim"),
    "apriori": Peer("mlxtend Apriori", "exhaustive:learn_with_apriori"),
    "fpgrowth": Peer("mlxtend FP-growth", "exhaustive:learn_with_fpgrowth"),
    "spark": Peer("Spark FPGrowth", "spark:learn_with_spark"),
    "seco": Peer("mlrl-seco", "seco:learn_with_seco", is_stochastic=True),
    "boomer": Peer("mlrl-boomer", "boomer:learn_with_boomer"),
    "ripper": Peer("RIPPER", "ripper:learn_with_ripper", is_stochastic=True),
    REFERENCE: Peer("Logistic regression", "logistic:learn_with_logistic_regression"),
}


def load_ablations() -> dict[str, Method]:
    return pkgutil.resolve_name("baselines.rulegen_methods:ABLATIONS")


def load_method(name: str) -> Method:
    """Import and return the method `name`: rulegen, a peer or an ablation."""
    if name in PEERS:
        return pkgutil.resolve_name(f"baselines.peers.{PEERS[name].entry_point}")
    if name == RULEGEN:
        return pkgutil.resolve_name("baselines.rulegen_methods:DEFAULT_METHOD")
    return load_ablations()[name]


def is_stochastic(name: str) -> bool:
    return name not in PEERS or PEERS[name].is_stochastic


def get_title(name: str) -> str:
    return PEERS[name].title if name in PEERS else name
