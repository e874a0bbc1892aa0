"""Write `workspace-0005.tar.xz`, a synthetic workspace in the format of commit f474c63.

The script uses that commit's modules, so run it from the root of a checkout of that commit:

    python write_released_workspace.py OUTPUT.tar.xz

The archive holds the workspace, its input files, and `expected.json`: the output of each command
in `COMMANDS`, and the rows of each view.
"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

from rulegen.query.rows import VIEWS
from rulegen.store import Store
from rulegen.store.accounts import Accounts
from rulegen.workspace import Workspace
from tests import corner_shop as shop
from tests.fixtures.commands import Terminal
from tests.graph import towns
from tests.recommend import shoppers

ROOT = Path("/tmp/shop")
GRAPH_OPTIONS = [*towns.QUICK, "--set=graph.hidden_size=8"]
RECOMMEND_OPTIONS = [*shoppers.QUICK, "--set=recommend.dimensions=8"]
COMMANDS = [
    ["rules"],
    ["runs"],
    ["explain", "p0003"],
    ["graph", "ask", "p0", "lives_in"],
    ["recommend", "next", "--product=p0010", "--product=p0011"],
]


def write_workspace(rulegen):
    # On 8 labelled products, people left out the scene that a rule predicts.
    labelled, new = shop.products(), shop.unlabelled(range(1000, 1100))
    for product in [product for product in labelled if product["scenes"] == ["Winter"]][:8]:
        product["scenes"] = ["Everyday"]
    rulegen.run(shop.save(ROOT / "night-1.jsonl", labelled + new), "--run-id=night-1")
    wool, office, beach, fleece = rulegen.ids(shop.WOOL, shop.OFFICE, shop.BEACH, shop.FLEECE)
    rulegen("approve", wool, office, "--reviewer=reviewer-a", "--comment=Checked")
    rulegen("reject", beach, "--reviewer=reviewer-b")
    Path("rules.csv").write_text("rule\nFabric=Linen AND Colour=Sand => Office\n")
    rulegen("import", "rules.csv", "--reviewer=reviewer-b")
    rulegen("apply", "night-1.jsonl", "--output=links-1.csv")

    # The links return, and people then add a scene to every fourth new product.
    links = shop.read_links(Path("links-1.csv"))
    for product in labelled + new:
        product["scenes"] += [scene for key, scene in links if key == product["id"]]
    for product in new[::4]:
        product["scenes"].append("Everyday")
    confirmed, exempt = [key for key, scene in links if scene == "Winter"][-2:]
    rulegen("confirm", "--product", confirmed, "--reviewer=reviewer-a")
    rulegen("exempt", exempt, "Winter", "--reviewer=reviewer-a")
    products = labelled + new + shop.unlabelled(range(2000, 2040))
    rulegen.run(shop.save(ROOT / "night-2.jsonl", products), "--run-id=night-2")
    rulegen("export", "shopify", "--output=collections.json", "--fields=fields.toml")

    with Store.open(Workspace(rulegen.workspace)) as store:
        store.reviews.score(fleece, 4, "reviewer-a", "Plausible")
        Accounts(store.database).set("reviewer-a", "correct horse battery")
    rulegen("graph", "train", towns.save(ROOT / "towns"), *GRAPH_OPTIONS, "--relation=lives_in")
    shoppers.log().to_csv("orders.csv", index=False)
    rulegen("recommend", "train", "orders.csv", "--catalogue=night-2.jsonl", *RECOMMEND_OPTIONS)
    rulegen("recommend", "next", "--all", "--top=2")


def skip_training_files(entry):
    return None if entry.name.endswith((".png", "/checkpoints")) else entry


def main():
    archive_path = Path(sys.argv[1]).resolve()
    ROOT.mkdir()
    os.chdir(ROOT)
    Path("fields.toml").write_text(
        '[properties.Collar]\nfield = "productTag"\n[properties.Fit]\nfield = "productType"\n'
    )
    rulegen = Terminal(ROOT / "workspace")
    write_workspace(rulegen)
    rulegen("apply", "night-2.jsonl", "--output=links-2.csv", "--trial")
    expected = {
        "commands": [[command, rulegen.json(*command)] for command in COMMANDS],
        "views": {view: rulegen.json("sql", f"SELECT * FROM {view}") for view in VIEWS},
    }
    Path("expected.json").write_text(json.dumps(expected, ensure_ascii=False))
    with tarfile.open(archive_path, "w:xz") as archive:
        archive.add(ROOT, ".", filter=skip_training_files)
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
