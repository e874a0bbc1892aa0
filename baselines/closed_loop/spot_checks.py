"""A simulated reviewer who answers spot checks from the shop's truth, and checks `monitor`."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from baselines.closed_loop.client import Client
from baselines.closed_loop.shop import Link, Shop


@dataclass(frozen=True)
class NightlyEstimate:
    """One night's result of `monitor`, with the true precision of the same links."""

    precision: float
    low: float
    high: float
    true_precision: float

    @property
    def is_covered(self) -> bool:
        return self.low <= self.true_precision <= self.high


def answer_spot_checks(client: Client, shop: Shop, count: int, path: Path) -> dict[Link, bool]:
    """Submit the true answers to `count` spot checks through the file `path`, and return them."""
    questions = client.read_json("label", "next", "--kind=spot-check", f"--limit={count}")
    links = [(question["product_id"], question["scene"]) for question in questions]
    answers = {link: shop.is_correct(link) for link in links}
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(*link, "yes" if is_correct else "no") for link, is_correct in answers.items()]
        csv.writer(file).writerows([("product_id", "scene", "label"), *rows])
    client.run_command("label", "submit", path)
    return answers


def compare_with_truth(monitor: dict[str, Any], shop: Shop, links: set[Link]) -> NightlyEstimate:
    """Return the estimate in the JSON `monitor`, with the true precision of `links`."""
    return NightlyEstimate(
        monitor["precision"],
        monitor["precision_low"],
        monitor["precision_high"],
        sum(map(shop.is_correct, links)) / len(links),
    )
