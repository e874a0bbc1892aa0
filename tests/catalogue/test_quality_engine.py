"""Great Expectations loads its heavy dependencies only for the expectations that use them."""

import math
import subprocess
import sys

import pytest

SCRIPT = """
import sys
import pandas as pd
from rulegen.catalogue.quality.engine import Expectation, evaluate_expectations

frame = pd.DataFrame({"colour": ["red", "blue"]})
evaluate_expectations(frame, [Expectation("expect_column_to_exist", {"column": "colour"})])
print("scipy.stats" in sys.modules or "altair" in sys.modules)
partition = {"values": ["red", "blue"], "weights": [0.9, 0.1]}
arguments = {"column": "colour", "partition_object": partition, "threshold": 0.1}
expectation = Expectation("expect_column_kl_divergence_to_be_less_than", arguments)
print(evaluate_expectations(frame, [expectation])[0].observations["observed_value"])
"""


def test_scipy_stats_is_imported_on_its_first_use():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    is_imported, divergence = output.split()
    assert is_imported == "False"
    assert float(divergence) == pytest.approx(math.log(0.5 / 0.9 * 0.5 / 0.1) / 2)
