"""The benchmark's test products are exactly the labelled products that it does not train on."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from upath import UPath

from rulegen.benchmark import service
from rulegen.config import Settings
from rulegen.io.parquet import read_parquet_batches
from rulegen.pipeline.stages import prepare
from rulegen.rules.products import PairEncoder, get_labelled_mask
from rulegen.workspace import Run, artifacts

PRODUCT_COUNT = 400


def build_product(index):
    """Return one of 3 models, each with over 100 variants that differ in colour and size."""
    attributes = {f"Feature {name}": f"{name}{index % 3}" for name in "abcdefg"}
    attributes |= {"Colour": f"shade{index % 20}", "Size": f"s{index // 20}"}
    return {"id": f"p{index}", "attributes": attributes, "tags": [f"tag{index % 4}"]}


@pytest.mark.parametrize("scenes", ["tags", "tags=tag0,tag1"])
def test_large_variant_groups_do_not_leak_into_training(tmp_path, scenes):
    catalogue = tmp_path / "catalogue.jsonl"
    catalogue.write_text("\n".join(json.dumps(build_product(i)) for i in range(PRODUCT_COUNT)))
    settings = Settings.model_validate({"catalogue": {"scenes": [scenes]}})
    run = Run("run", UPath(tmp_path / "run"), str(catalogue), settings)
    prepare.prepare_run(run)
    scratch_run = replace(run, directory=UPath(tmp_path / "scratch"))

    sample, test_count = service._split_run(run, scratch_run, None)

    test, training = (
        pa.Table.from_batches(read_parquet_batches(scratch_run.get_path(name)))
        for name in ("test", artifacts.PRODUCTS)
    )
    assert len(np.unique(training["group"])) < 10
    assert 0.15 < test_count / PRODUCT_COUNT < 0.35
    assert len(sample.group) == get_labelled_mask(training).sum() == PRODUCT_COUNT - test_count
    sampled_rows = set(map(bytes, sample.pair_matrix.toarray()))
    assert sampled_rows.isdisjoint(map(bytes, PairEncoder(sample.pairs)(test).toarray()))
