"""The recommender benchmark, on a log in which each purchase is followed by the next product."""

import sys

import pandas as pd
import pytest

from baselines.measurements import load_measurements
from baselines.recommenders import sasrec
from baselines.recommenders.__main__ import VARIANTS, main
from tests.baselines.markdown import parse_table

PRODUCT_COUNT, USER_COUNT, PURCHASES_PER_USER = 40, 160, 6
QUICK_ASSIGNMENTS = [
    f"recommend.{assignment}"
    for assignment in (
        "dimensions=16",
        "epochs=1",
        "dropout=0.1",
        "learning_rate=0.03",
        "warm_up=0.8",
    )
]
# It ranks each held-out product first in every round, so only early stopping ends it.
STUB_WORKER = """
import csv, json, sys

with open("events.csv") as file:
    events = list(csv.DictReader(file))
for split in ("valid", "test"):
    rows = [f"{row['user_id']},{row['item_id']},1" for row in events if row["split"] == split]
    with open(f"{split}.csv", "w") as file:
        print("user_id,item_id,rank", *rows, sep="\\n", file=file)
for epoch in range(1, 20):
    print(json.dumps({"epochs": epoch, "seconds": 60 * epoch}), flush=True)
    if not sys.stdin.readline():
        break
"""


def write_event_log(directory):
    rows = [
        (f"u{user}", f"p{(user + step) % PRODUCT_COUNT}", f"2026-{step + 1:02}-15")
        for user in range(USER_COUNT)
        for step in range(PURCHASES_PER_USER)
    ]
    directory.mkdir()
    frame = pd.DataFrame(rows, columns=["customer_id", "sku", "order_date"])
    frame.to_csv(directory / "events.csv", index=False)


@pytest.mark.usefixtures("restore_torch_threads")
def test_benchmark_scores_rulegen_its_baselines_and_a_stub_sasrec(tmp_path, monkeypatch, capsys):
    write_event_log(tmp_path / "shop")
    (tmp_path / "worker.py").write_text(STUB_WORKER)
    monkeypatch.setattr(sasrec, "WORKER_PATH", tmp_path / "worker.py")
    monkeypatch.setattr(sasrec, "ensure_virtual_environment", lambda *_, **__: sys.executable)
    monkeypatch.setitem(VARIANTS, "rulegen", QUICK_ASSIGNMENTS)

    main(
        tmp_path / "shop",
        ["rulegen", "sasrec"],
        output_directory=tmp_path / "output",
    )
    rulegen_row, sasrec_row, *baselines = parse_table(capsys.readouterr().out)
    assert float(rulegen_row["HR@10"]) > 0.7
    assert min(float(row["HR@10"]) for row in baselines) < 0.5
    assert (sasrec_row["NDCG@10"], sasrec_row["CPU minutes to SASRec's best"]) == ("1.0000", "1.0")
    curve = load_measurements(tmp_path / "output" / "shop")["SASRec"]["curve"]
    assert len(curve) == sasrec.EARLY_STOPPING_ROUNDS + 1
