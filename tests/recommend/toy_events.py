"""An event log in which each user buys consecutive products of the sample catalogue."""

import random
from datetime import datetime, timedelta

import pandas as pd

PRODUCT_COUNT = 40
QUICK = ["--set=recommend.dimensions=16", "--set=recommend.epochs=1", "--set=recommend.dropout=0.1"]
QUICK += ["--set=recommend.learning_rate=0.03", "--set=recommend.warm_up=0.8"]


def log(user_count=150):
    """Return a shuffled frame with six single-product baskets for each of `user_count` users."""
    rng, rows = random.Random(0), []
    for user in range(user_count):
        first_product = rng.randrange(PRODUCT_COUNT)
        for step in range(6):
            time = datetime(2026, 1, 1, 9, 30) + timedelta(days=user % 9 + 17 * step)
            rows.append((f"{user:03}", f"p{(first_product + step) % PRODUCT_COUNT:04}", time))
    return pd.DataFrame(rows, columns=["customer_id", "sku", "order_date"]).sample(
        frac=1, random_state=0
    )
