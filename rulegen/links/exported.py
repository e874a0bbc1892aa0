"""Recognises the links that a shop's own system made with exported rules."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow.compute as pc

from rulegen.links.finder import LinkFinder
from rulegen.links.input import get_run_input, prepare_input
from rulegen.links.predictions import PredictedLinks
from rulegen.links.recording import LinkHistory, validate_product_ids
from rulegen.store import Store
from rulegen.store.links import LinkColumns
from rulegen.store.rules import sort_by_confidence
from rulegen.workspace import Run


def find_exported_links(
    run: Run, previous_run: Run, store: Store, rule_ids: list[str]
) -> Iterator[LinkColumns]:
    """Yield in batches the unrecorded links of the catalogue of `run` that `rule_ids` match.

    The links that people had made in `previous_run` stay theirs.
    """
    rules = sort_by_confidence(store.rules.get(rule_ids))
    finder = LinkFinder(rules)
    history = LinkHistory(store, previous_run, PredictedLinks.load(store))
    # The run's own guards report a lost property, and a person can accept that loss.
    with prepare_input(
        replace(previous_run, settings=run.settings),
        get_run_input(run),
        rules,
        checks_exceptions=False,
    ) as prepared_input:
        for products in prepared_input.iter_batches():
            matches = finder.find_links(products).filter(pc.field("is_present"))
            # A recorded link keeps its rules, which need not all be exported.
            links = matches.filter(~history.predicted.index.contains(*matches.columns[:2]))
            validate_product_ids(links["product_id"].to_pylist(), prepared_input.summary.source)
            # The export does not show whether its other scenes came before or after this link.
            yield history.label_new_links(links, products.slice(0, 0))
