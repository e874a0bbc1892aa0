"""Tiny inputs for the benchmark harnesses."""

import os

import pytest
import torch

from baselines.catalogues import TEST_FILE, TRAIN_FILE
from rulegen.catalogue.synthetic import Shop, write_catalogue
from tests.benchmark.conftest import noisy_sample

__all__ = ["noisy_sample"]


@pytest.fixture(scope="session")
def catalogue_directory(tmp_path_factory):
    """The train and test files of a shop with three scenes and little noise."""
    directory = tmp_path_factory.mktemp("catalogues") / "shop"
    shop = Shop(scenes=3, pairs=20, noise=0.02, unlabelled=0)
    write_catalogue(shop, directory / TRAIN_FILE, 700)
    write_catalogue(shop, directory / TEST_FILE, 400, batch=1)
    return directory


@pytest.fixture
def restore_torch_threads():
    """Restore torch's thread count, which some harnesses set, after the test."""
    thread_count = torch.get_num_threads()
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture
def restore_rulegen_variables(monkeypatch):
    """Restore the `RULEGEN_*` variables, which some harnesses unset, after the test."""
    for name in [name for name in os.environ if name.startswith("RULEGEN_")]:
        monkeypatch.delenv(name)
