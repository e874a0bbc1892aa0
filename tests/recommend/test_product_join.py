"""Joining an order log's SKUs and titles to the catalogue's products."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rulegen.config import Settings
from rulegen.config.loading import load_settings
from rulegen.recommend.knowledge import GRAPH_EMBEDDING_DIMENSIONS
from rulegen.recommend.model import Recommender
from rulegen.recommend.policy import RecommenderPolicy
from rulegen.recommend.product_join import ProductJoin
from rulegen.recommend.service.queries import recommend_next_products
from rulegen.recommend.service.training import read_training_inputs
from rulegen.workspace import Workspace
from tests.recommend import toy_events

PRODUCTS = pa.table(
    {
        "id": ["1", "2", "3", "4"],
        "title": ["Hat", "Cap - Wool", "Tie", "Tie"],
        "variant_skus": [["2", "H-S"], ["'0071"], ["T"], ["T"]],
    }
)


@pytest.mark.parametrize(
    "expected",
    [
        {"1": "1", "2": "2", "3": "3", "H-S": "1"},
        {"2": "1", "h-s": "1", "0071": "2"},
        {"[H-S] Bonnet": "1", "Hat - S / Red": "1", "Cap - Wool - L": "2"},
        {"T": None, "Tie": None, "71": None},
    ],
)
def test_references_resolve_to_one_product_or_none(expected):
    join = ProductJoin(expected)
    resolved = join.resolve_references(join.filter_products(PRODUCTS))
    assert {reference: resolved.get(reference) for reference in expected} == expected


def test_shopify_orders_join_shopify_products_and_next_accepts_a_sku(tmp_path):
    products = ["Handle,Title,Tags,Option1 Name,Option1 Value,Variant SKU"]
    for index in range(8):
        products.append(f"hat-{index},Hat {index},Tag{index % 2},Size,S,H{index}-S")
        products += [f"hat-{index},,,,{size},H{index}-{size}" for size in "ML"]
    orders = ["Name,Email,Financial Status,Created at,Lineitem name,Lineitem sku"]
    for user in range(24):
        for month in range(1, 5):
            index, order = (user + month) % 8, f"#{user}-{month},c{user}@x.test"
            small_sku, medium_sku = (f"H{index}-S", f"H{index}-M") if user else ("", "")
            orders.append(f"{order},paid,2026-0{month}-01,Hat {index} - S,{small_sku}")
            orders.append(f"{order},,2026-0{month}-01,Hat {index} - M,{medium_sku}")
    orders.append("#1-4,c1@x.test,,2026-04-01,Tip,")
    (tmp_path / "products.csv").write_text("\n".join(products))
    (tmp_path / "orders.csv").write_text("\n".join(orders))
    settings = load_settings(overrides={"catalogue.scenes": ["Tags"]})
    log, knowledge = read_training_inputs(
        Workspace(tmp_path), tmp_path / "orders.csv", tmp_path / "products.csv", settings
    )
    names = ("events", "products", "products_not_in_catalogue", "without_product")
    assert [log.counts[name] for name in names] == [96, 8, 0, 1]

    embeddings = np.zeros((8, GRAPH_EMBEDDING_DIMENSIONS), np.float32)
    policy = RecommenderPolicy(knowledge.feature_matrix, embeddings, False, settings.recommend)
    model = Recommender.from_dict(Recommender(log, knowledge, policy, {}).to_dict())
    # Nobody bought size L.
    sku_rows, id_rows = (
        recommend_next_products(model, None, [name], 3, None, pytest.fail)
        for name in ("H3-L", "hat-3")
    )
    assert sku_rows == id_rows


def test_product_column_that_the_catalogue_has_is_preferred(tmp_path):
    log = toy_events.log(20)
    log["product_id"] = log["sku"].str.replace("p", "9")
    catalogue = pd.DataFrame({"id": sorted(set(log["sku"])), "title": "Coat", "scenes": "Winter"})
    event_log, knowledge = read_training_inputs(Workspace(tmp_path), log, catalogue, Settings())
    assert event_log.products == catalogue["id"].tolist()
    assert knowledge.in_catalogue_mask.all()
