"""A small catalogue whose counts can be computed by hand, with real prepare and publish stages."""

import json
import shutil
import threading
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from rulegen.config.loading import load_settings
from rulegen.io.parquet import read_parquet_batches
from rulegen.pipeline import create_run
from rulegen.pipeline.stages import prepare, publish
from rulegen.review.snapshot import SnapshotCache
from rulegen.review.web.access import AccessPolicy
from rulegen.review.web.app import create_app, create_listening_socket, create_server
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import IntervalEstimate, MeasuredRule, SelectionResult
from rulegen.store import Store
from rulegen.workspace import Workspace, artifacts

MARKUP = "<img src=x onerror=alert(1)>"
FABRICS = ["Wool", "Cotton", "Linen", "Black and White"]


def build_value_pair(name, display_value):
    return Pair(
        "value", name.lower(), display_value.lower(), shown_property=name, shown_value=display_value
    )


RULES = {
    "wool": Rule("office", (build_value_pair("Fabric", "Wool"),), "Office"),
    "slim wool": Rule(
        "office", (build_value_pair("Fabric", "Wool"), build_value_pair("Fit", "Slim")), "Office"
    ),
    "linen": Rule(
        "beach", (build_value_pair("Fabric", "Linen"), build_value_pair("Fit", "Loose")), "Beach"
    ),
    "marked": Rule("<b>party</b>", (build_value_pair("Brand", MARKUP),), "<b>Party</b>"),
}


def build_product(number):
    """Return product `number`.

    Of p0 to p239, 60 are wool: 45 office wear, 5 casual and 10 unlabelled. Half are slim. The 40
    from p240 on are only in the second run, and none of those is office wear.
    """
    fabric, has_markup = FABRICS[number % 4], number % 12 == 1
    scene = {"Wool": "Office", "Linen": "Beach"}.get(fabric, "Casual")
    if number % 40 == 0 or number >= 240:
        scene = "Casual"
    return {
        "id": f"p{number}",
        "title": f"{['Coat', '连衣裙'][number % 2]} no{number} "
        + "<script>alert(1)</script>" * has_markup,
        "attributes": {
            "Fabric": fabric,
            "Fit": ["Slim", "Loose"][number // 4 % 2],
            "Brand": MARKUP if has_markup else f"Maker {number % 5}",
            "Price": str(number + 10),
        },
        "scenes": [] if 200 <= number < 240 else ["<b>Party</b>" if has_markup else scene],
    }


def publish_fixed_rules(workspace, run_id, scene_results=(), mapping_rules=()):
    """Publish `run_id` with `RULES` as candidates, each expected to lose a tenth of its hits.

    `mapping_rules` are further candidates, which form the mapping of Fabric.
    """
    run, rules = workspace.open_run(run_id), [*RULES.values(), *mapping_rules]
    counts = sum(
        map(
            RuleMatcher(rules).count_matches, read_parquet_batches(run.get_path(artifacts.PRODUCTS))
        )
    )
    link_counts = {scene.key: scene.links for scene in run.load(artifacts.SUMMARY).scenes}
    measured_rules = [
        MeasuredRule(
            rule=rule,
            counts=RuleCounts(matches, hits, link_counts[rule.scene], unlabelled),
            expected_confidence=IntervalEstimate(value=0.9 * hits / matches, low=0, high=1),
            mapping="Fabric" if rule in mapping_rules else None,
        )
        for rule, (matches, hits, unlabelled) in zip(rules, counts.tolist(), strict=True)
    ]
    selection = SelectionResult(
        candidates=measured_rules, scenes=scene_results, precision=None, coverage=0.5
    )
    run.save(artifacts.SELECTION, selection)
    publish.publish_run(run)


@pytest.fixture(scope="session")
def prepared_workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review")
    workspace = Workspace(directory / "workspace")
    for run_id, product_count in (("night1", 240), ("night2", 280)):
        catalogue = directory / f"{run_id}.jsonl"
        catalogue.write_text(
            "\n".join(json.dumps(build_product(number)) for number in range(product_count))
        )
        prepare.prepare_run(create_run(workspace, str(catalogue), load_settings(), run_id))
    return workspace


class ReviewFixture:
    markup = MARKUP
    rules = RULES

    def __init__(self, workspace, store):
        self.workspace, self.store, self.snapshot_cache = (
            workspace,
            store,
            SnapshotCache(workspace, store),
        )
        self.rule_ids = {name: rule.id for name, rule in RULES.items()}

    def create_client(self, reviewer="ana", access=None, client_address="127.0.0.1"):
        app = create_app(self.snapshot_cache, access or AccessPolicy(local_reviewer=reviewer))
        return TestClient(app, base_url="http://localhost", client=(client_address, 50000))

    def get_rule(self, name):
        return self.store.rules.get([self.rule_ids.get(name, name)])[0]

    def approve_rules(self, *names):
        self.store.reviews.decide([self.rule_ids[name] for name in names], "approved", "ana")

    def publish_second_run(self, scene_results=(), mapping_rules=()):
        publish_fixed_rules(self.workspace, "night2", scene_results, mapping_rules)


@pytest.fixture
def shop(prepared_workspace, tmp_path):
    """A workspace with its first run published. The store follows RULEGEN_STORE_URL."""
    workspace = Workspace(shutil.copytree(prepared_workspace.location, tmp_path / "workspace"))
    publish_fixed_rules(workspace, "night1")
    with Store.open(workspace) as store:
        yield ReviewFixture(workspace, store)


@pytest.fixture
def start_server():
    """A function that starts the real server on a free loopback port, and returns its URL."""
    with ExitStack() as stack:

        def start_thread(snapshot_cache, access):
            listener, server = (
                stack.enter_context(create_listening_socket("127.0.0.1", 0)),
                create_server(snapshot_cache, access),
            )
            thread = threading.Thread(target=server.run, args=[[listener]])
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return address

        yield start_thread
