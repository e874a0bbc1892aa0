import numpy as np
import pytest
from scipy.sparse import csr_array

from rulegen.catalogue.sample import Sample, Scene
from rulegen.rules.pair import Pair


@pytest.fixture(scope="session")
def noisy_sample():
    """400 products with 9 pairs. Each of 2 scenes follows a short rule, with noise."""
    rng = np.random.default_rng(0)
    pair_matrix = rng.random((400, 9)) < 0.4
    links = np.column_stack(
        [
            pair_matrix[:, 0] & pair_matrix[:, 1],
            pair_matrix[:, 2] | (pair_matrix[:, 3] & pair_matrix[:, 4]),
        ]
    )
    links ^= rng.random(links.shape) < 0.15
    return Sample(
        pairs=[Pair("word", value=f"w{index}") for index in range(pair_matrix.shape[1])],
        scenes=[
            Scene(f"s{index}", f"S{index}", int(count)) for index, count in enumerate(links.sum(0))
        ],
        pair_matrix=csr_array(pair_matrix),
        links=csr_array(links),
        group=rng.integers(-(2**62), 2**62, len(pair_matrix)),
        weight=np.ones(len(pair_matrix), np.int64),
        unlabelled=csr_array(pair_matrix[:0]),
        unlabelled_weight=1,
        censored=csr_array(links.shape, dtype=bool),
    )
