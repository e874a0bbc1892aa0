"""Measures the latency of the review app on a large catalogue: idle, under load, and during a run.

    python -m baselines.review_latency [--products 100000] [--scenes 200] [--directory DIR]

The app, the run and the simulated reviewers are separate processes on one machine.
"""

import argparse
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
import numpy as np
import psutil
import pyarrow.parquet as pq

from baselines.environments import clear_rulegen_variables
from baselines.page import format_table
from baselines.review_server import RULEGEN_COMMAND, ReviewServer, serve_review_app
from rulegen.review.preloading import POLL_SECONDS
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import DEFAULT_WORKSPACE

REVIEWER_COUNT = 20
THINK_SECONDS = 1.0
"""The mean delay between one reviewer's requests, in the phase with all reviewers."""
RUN_THINK_SECONDS = 0.01
"""The same delay for the single reviewer during a run."""
RELOAD_SECONDS = 3
"""How long after publishing the app may still be loading the new run."""
PRELOAD_SECONDS = 3 * POLL_SECONDS
ANSWER_COUNT = 20
"""The answers in each batch of questions."""
FIRST_CATALOGUE, SECOND_CATALOGUE = "first.parquet", "second.parquet"


class Timing(NamedTuple):
    request_type: str
    start_time: float
    seconds: float


def create_shop(directory: Path, product_count: int, scene_count: int) -> None:
    """Write two catalogues to `directory`, the second 2% larger, and run on the first."""
    options = ["--products", str(product_count + product_count // 50), "--scenes", str(scene_count)]
    command = [*RULEGEN_COMMAND, "synth", *options, "--output", SECOND_CATALOGUE]
    subprocess.run(command, cwd=directory, check=True)
    # A separate `synth` of another size would give the same ids to other products.
    products = pq.read_table(directory / SECOND_CATALOGUE)
    pq.write_table(products.slice(0, product_count), directory / FIRST_CATALOGUE)
    command = [*RULEGEN_COMMAND, "run", FIRST_CATALOGUE]
    subprocess.run(command, cwd=directory, check=True, stdout=sys.stderr)


def review_rule(
    rule: dict[str, Any], send_request: Callable[..., httpx.Response], rng: random.Random
) -> None:
    """Send one request of each type, as a reviewer does who inspects, edits and decides `rule`."""
    rule_id = rule["id"]
    send_request("queue", "/", params={"order": rng.choice(["adds", "uncertain"])})
    send_request("scene", "/", params={"scene": normalise_text(rule["scene"]), "status": "all"})
    selection = {"scene": normalise_text(rule["scene"]), "rules": [rule_id]}
    send_request("scene metrics", "/api/scene-metrics", json=selection)
    html = send_request("rule", f"/rules/{rule_id}").text
    send_request("product", rng.choice(re.findall(r'href="(/product\?id=[^"]+)"', html)))
    send_request("false positives", f"/rules/{rule_id}/products/wrong")
    send_request("editor", "/write", params={"edit": rule_id})
    *other_conditions, last_condition = rule["body"]
    draft = {"scene": rule["scene"], "pairs": other_conditions, "original": rule_id}
    prefix = last_condition[: rng.randrange(8)]
    send_request("completion", "/api/complete", json=draft | {"text": prefix})
    send_request("live counts", "/api/preview", json=draft | {"pairs": rule["body"]})
    send_request("score", "/api/score", json={"rules": [rule_id], "score": rng.randint(3, 5)})
    revision = int(re.findall(r'"revision": (\d+)', html)[0])
    decision = {"choice": rng.choice(["approve", "reopen"]), "revisions": {rule_id: revision}}
    send_request("decision", "/api/decide", json=decision)
    send_request("overview", "/overview")
    send_request("product search", "/products", params={"text": last_condition[-4:]})


def send_timed_request(
    client: httpx.Client, timings: list[Timing], request_type: str, path: str, **options: Any
) -> httpx.Response:
    """Send a GET, or a POST if `options` has `json`, and append its timing to `timings`."""
    start_time = time.perf_counter()
    response = client.request("POST" if "json" in options else "GET", path, **options)
    timings.append(Timing(request_type, start_time, time.perf_counter() - start_time))
    return response.raise_for_status()


def create_client(url: str, reviewer: str) -> httpx.Client:
    return httpx.Client(base_url=url, headers={"x-user": reviewer}, timeout=60, trust_env=False)


def simulate_reviewer(
    url: str,
    rules: list[dict],
    should_continue: Callable[[], bool],
    reviewer_index: int = 0,
    think_seconds: float = 0,
) -> list[Timing]:
    """Review `rules` in a loop while `should_continue()`, and return each request's timing."""
    timings, rng = [], random.Random(reviewer_index)
    with create_client(url, f"reviewer {reviewer_index}") as client:

        def send_request(request_type: str, path: str, **options: Any) -> httpx.Response:
            time.sleep(rng.uniform(0, 2 * think_seconds))
            return send_timed_request(client, timings, request_type, path, **options)

        for rule in itertools.cycle(rng.sample(rules, len(rules))):
            review_rule(rule, send_request, rng)
            if not should_continue():
                break
    return timings


def measure_reviewers(
    url: str, rules: list[dict], seconds: float, reviewer_count: int, think_seconds: float
) -> list[Timing]:
    """Return the timings of `reviewer_count` concurrent reviewers, on disjoint `rules`."""
    deadline = time.perf_counter() + seconds

    def run_reviewer(index: int) -> list[Timing]:
        assigned = rules[index::reviewer_count]
        return simulate_reviewer(
            url, assigned, lambda: time.perf_counter() < deadline, index, think_seconds
        )

    with ThreadPoolExecutor(reviewer_count) as pool:
        return list(itertools.chain.from_iterable(pool.map(run_reviewer, range(reviewer_count))))


def measure_during_run(directory: Path, url: str, rules: list[dict]) -> dict[str, list[Timing]]:
    """Return one reviewer's timings during the second run, and during its publish stage alone."""
    finished = threading.Event()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(
            simulate_reviewer,
            url,
            rules,
            lambda: not finished.is_set(),
            think_seconds=RUN_THINK_SECONDS,
        )
        try:
            end_times = _run_second_catalogue(directory)
            time.sleep(RELOAD_SECONDS)
        finally:
            finished.set()
    timings = future.result()
    start_time, end_time = end_times["select"], end_times["publish"] + RELOAD_SECONDS
    during_publish = [
        timing for timing in timings if start_time < timing.start_time + timing.seconds < end_time
    ]
    return {"during a run": timings, "while it publishes": during_publish}


def _run_second_catalogue(directory: Path) -> dict[str, float]:
    """Return the end time of each stage, whose name is the first word of its progress line."""
    command, end_times = [*RULEGEN_COMMAND, "run", SECOND_CATALOGUE], {}
    with subprocess.Popen(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        for line in process.stdout:
            print(line, end="", file=sys.stderr)
            if words := line.split():
                end_times[words[0]] = time.perf_counter()
    if process.returncode:
        raise SystemExit("The second run failed.")
    return end_times


def answer_batch(
    send_request: Callable[..., httpx.Response], yes_ids: set[str], **filters: str
) -> None:
    """Open the grid with `filters`, and answer `ANSWER_COUNT` questions as the browser does."""
    kind = filters["kind"]
    html = send_request(f"{kind} batch", "/labels", params=filters).text
    items = [json.loads(text).popitem() for text in re.findall("data-seen='(.*?)'", html)]
    for index, (_, question) in enumerate(items[:ANSWER_COUNT], 1):
        label = "yes" if question["product"] in yes_ids else "no"
        send_request(
            f"{kind} answer", "/api/answers", json={"label": label, "questions": [question]}
        )
        pinned_items = [] if kind == "label-issue" else items[index:]
        headers = {"x-pinned-items": " ".join(quote(item_id) for item_id, _ in pinned_items)}
        send_request(f"{kind} refresh", "/labels", params=filters, headers=headers)
        if kind == "new-scene":
            send_request("scene progress", "/api/scenes/progress", json={"scene": filters["scene"]})


def measure_label_queue(directory: Path, server: ReviewServer, seconds: float) -> list[Timing]:
    """Approve and apply every rule, then return the timings of one reviewer of the label queue.

    The simulated answers are yes for the products of one scene, which a new scene so relearns.
    """
    rules, timings = list_rules(directory), list[Timing]()
    for arguments in (
        ["approve", *(rule["id"] for rule in rules)],
        ["apply", SECOND_CATALOGUE, "--output", "links.csv"],
    ):
        subprocess.run([*RULEGEN_COMMAND, *arguments], cwd=directory, check=True, stdout=sys.stderr)
    products = pq.read_table(directory / SECOND_CATALOGUE, columns=["id", "scenes"]).to_pylist()
    yes_ids = [item["id"] for item in products if rules[0]["scene"] in (item["scenes"] or ())]
    wait_until_preloaded(server)
    scene, deadline = f"new {uuid.uuid4().hex}", time.perf_counter() + seconds
    with create_client(server.url, "labeller") as client:
        send_request = partial(send_timed_request, client, timings)
        send_request("scene start", "/api/scenes", json={"name": scene, "examples": yes_ids[:5]})
        while True:
            send_request("overview", "/overview")
            answer_batch(send_request, set(yes_ids), kind="spot-check")
            answer_batch(send_request, set(yes_ids), kind="label-issue")
            answer_batch(send_request, set(yes_ids), kind="new-scene", scene=scene)
            if time.perf_counter() >= deadline:
                return timings


def wait_until_preloaded(server: ReviewServer) -> None:
    """Wait until the app has had no child process for `PRELOAD_SECONDS`."""
    idle_start_time = time.perf_counter()
    while time.perf_counter() < idle_start_time + PRELOAD_SECONDS:
        time.sleep(0.1)
        if psutil.Process(server.pid).children():
            idle_start_time = time.perf_counter()


def list_rules(directory: Path) -> list[dict]:
    command = [*RULEGEN_COMMAND, "rules", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=directory))


def format_latencies(phases: dict[str, list[Timing]]) -> str:
    """Return a table of the 95th percentile for each request type and each of `phases`."""

    def format_percentile(timings: list[Timing], request_type: str) -> str:
        seconds = [
            timing.seconds for timing in timings if request_type in ("all", timing.request_type)
        ]
        return f"{1000 * np.percentile(seconds, 95):.0f}" if seconds else ""

    request_types = dict.fromkeys(
        timing.request_type for timings in phases.values() for timing in timings
    )
    rows = [
        [request_type, *(format_percentile(timings, request_type) for timings in phases.values())]
        for request_type in [*request_types, "all"]
    ]
    rows.append(["requests", *(f"{len(timings):,}" for timings in phases.values())])
    return format_table(["95th percentile, ms", *phases], rows)


def measure_phases(directory: Path, seconds: float) -> dict[str, list[Timing]]:
    """Serve the shop in `directory`, and return the timings of each phase, by title."""
    rules = list_rules(directory)
    start_time = time.perf_counter()
    with serve_review_app(directory / DEFAULT_WORKSPACE, "--proxy-header", "x-user") as server:
        print(f"{len(rules):,} rules. The app started in {time.perf_counter() - start_time:.1f} s.")
        wait_until_preloaded(server)
        phases = {
            "one reviewer": measure_reviewers(server.url, rules, seconds, 1, think_seconds=0),
            f"{REVIEWER_COUNT} reviewers": measure_reviewers(
                server.url, rules, seconds, REVIEWER_COUNT, THINK_SECONDS
            ),
            **measure_during_run(directory, server.url, rules),
            "label queue": measure_label_queue(directory, server, seconds),
        }
        print(f"It uses {psutil.Process(server.pid).memory_info().rss / 2**20:,.0f} MB.\n")
    return phases


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, default=100_000)
    parser.add_argument("--scenes", type=int, default=200)
    parser.add_argument(
        "--seconds", type=float, default=15, help="The duration of each phase without a run."
    )
    parser.add_argument("--directory", type=Path, help="Keep the shop here, to reuse it.")
    options = parser.parse_args(arguments)
    clear_rulegen_variables()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = options.directory or Path(temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        if not (directory / FIRST_CATALOGUE).exists():
            create_shop(directory, options.products, options.scenes)
        print(format_latencies(measure_phases(directory, options.seconds)))


if __name__ == "__main__":
    main()
