"""Reads the named metrics from each output that shows them, and compares those of one name.

A metric on a page is named by its label, so two different metrics with one label disagree.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from baselines.closed_loop.client import Client
from baselines.closed_loop.html_tree import get_text, parse_html

FLOAT_TOLERANCE = 1e-9
RUN_FIELDS = {
    "products": "products",
    "labelled": "labelled products",
    "candidates": "candidates",
    "precision": "expected precision",
    "coverage": "expected coverage",
    "removal_rate": "removal rate",
    "removed_links": "removed links",
}
EVALUATE_FIELDS = {
    "products": "products",
    "labelled": "labelled products",
    "precision": "precision on this catalogue",
    "links_given": "judged links",
    "right_links": "correct links",
}
SCENE_FIELDS = {name: RUN_FIELDS[name] for name in ("precision", "coverage", "removal_rate")}
RULE_FIELDS = {"removal_rate": "removal rate"}
# Metrics inside sentences. A group's name is that of its metric.
SENTENCE_PATTERNS = (
    r"Published (?P<candidates>[\d,]+) candidate rule",
    r"learned from (?P<labelled_products>[\d,]+) labelled product",
    r"Removal rate: (?P<removal_rate>[\d.]+%)",
    r"[Ss]taff removed (?P<removed_links>[\d,]+) of [\d,]+ predicted link",
    r"(?P<products>[\d,]+) products, (?P<labelled_products>[\d,]+) labelled",
    r"Labelled products ?[\d,]+ of (?P<products>[\d,]+)",
    r"Candidates (?P<candidates>[\d,]+) ·",
    r"Approved rules are right on (?P<correct_links>[\d,]+) of (?P<judged_links>[\d,]+) links",
)


class Metric(NamedTuple):
    name: str
    source: str
    value: float | None
    rounding_error: float = 0


def find_disagreements(metrics: Iterable[Metric]) -> list[str]:
    """Describe each name whose `metrics` differ by more than their rounding."""
    metrics_by_name = defaultdict(list)
    for metric in metrics:
        metrics_by_name[metric.name].append(metric)
    return [
        f"{name}: " + ", ".join(f"{metric.value} in {metric.source}" for metric in group)
        for name, group in metrics_by_name.items()
        if not all(_is_equal(first, second) for first, second in combinations(group, 2))
    ]


def read_fields(
    row: Mapping[str, Any], fields: Mapping[str, str], source: str, subject: str | None = None
) -> Iterator[Metric]:
    """Yield the metrics in `row`, named by `fields` and by `subject`: a scene or a rule id."""
    for field_name, name in fields.items():
        yield Metric(f"{name} of {subject}" if subject else name, source, row[field_name])


def read_sentences(text: str, source: str) -> Iterator[Metric]:
    for pattern in SENTENCE_PATTERNS:
        if match := re.search(pattern, text):
            for group_name, number in match.groupdict().items():
                yield _parse_metric(group_name.replace("_", " "), source, number)


def read_views(client: Client) -> Iterator[Metric]:
    (run,) = client.read_json("sql", "SELECT * FROM published_runs WHERE is_current = 1")
    yield from read_fields(run, RUN_FIELDS, "published_runs")
    for row in client.read_json("sql", "SELECT * FROM run_scenes WHERE is_current = 1"):
        yield from read_fields(row, SCENE_FIELDS, "run_scenes", row["scene"])
    for view, condition in (("rule_measurements", "is_current = 1"), ("current_rules", "1 = 1")):
        for row in client.read_json("sql", f"SELECT * FROM {view} WHERE {condition}"):
            yield from read_fields(row, RULE_FIELDS, view, row["rule_id"])


def read_report(html: str) -> Iterator[Metric]:
    page = parse_html(html)
    (result,) = page.iterfind(".//section[@id='result']")
    yield from read_sentences(get_text(result), "report")
    for entry in result.iterfind("dl/div"):
        yield _parse_metric(get_text(entry[0]).lower(), "report", get_text(entry[1]))
    for section_id in ("scenes", "rules"):
        for table in page.iterfind(f".//section[@id='{section_id}']/table"):
            header, *rows = table.iter("tr")
            for row in rows:
                yield from _read_report_row(header, row)


def read_overview(html: str) -> Iterator[Metric]:
    page = parse_html(html)
    yield from read_sentences(get_text(page), "overview")
    for card in page.iterfind(".//section[@class='card figure']"):
        yield _parse_metric(get_text(card[0]).lower(), "overview", get_text(card[1]))
    for table in page.iterfind(".//table[@class='scenes']"):
        if get_text(table.findall("thead/tr/th")[-1]) == "Removal rate":
            for row in table.iterfind("tbody/tr"):
                name = f"removal rate of {get_text(row[0])}"
                yield _parse_metric(name, "overview", get_text(row[-1]))


def _read_report_row(header: Element, row: Element) -> Iterator[Metric]:
    if row[0].tag == "th":
        return
    for heading, cell in zip(header, row, strict=True):
        if (label := get_text(heading).lower()) in SCENE_FIELDS.values():
            yield _parse_metric(f"{label} of {get_text(row[0])}", "report", get_text(cell))


def _parse_metric(name: str, source: str, text: str) -> Metric:
    """Parse the number that `text` begins with. Any other text means that there is no value."""
    match = re.match(r"([<>]?)(\d[\d,]*(?:\.(\d+))?)(%?)", text)
    if match is None:
        return Metric(name, source, None)
    bound_sign, digits, decimals, percent_sign = match.groups(default="")
    value = float(digits.replace(",", ""))
    if not percent_sign:
        return Metric(name, source, value)
    resolution = 10 ** -len(decimals) / 100
    return Metric(name, source, value / 100, resolution if bound_sign else resolution / 2)


def _is_equal(first: Metric, second: Metric) -> bool:
    if first.value is None or second.value is None:
        return first.value is second.value
    tolerance = first.rounding_error + second.rounding_error + FLOAT_TOLERANCE
    return abs(first.value - second.value) <= tolerance
