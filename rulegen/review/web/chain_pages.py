"""The queue of a graph's chains, which reviewers score."""

from fastapi import Response

from rulegen.review.graph_labels import translate_relation
from rulegen.review.queue import QueueFilters, sort_chains_by_uncertainty
from rulegen.review.search import build_search_text, split_query
from rulegen.review.web.context import RequestContext
from rulegen.review.web.rendering import Pagination
from rulegen.store.chains import Chain


def show_chains(context: RequestContext, filters: QueueFilters, page_number: int) -> Response:
    """Render the chains that pass `filters`.

    A chain is waiting if the reviewer has not scored it and its relation is not settled.
    """
    words = split_query(filters.text)
    ranked_chains = sort_chains_by_uncertainty(context.store.chains.list_current())
    chains = [
        stored
        for stored, is_settled in ranked_chains
        if (filters.status != "waiting" or not (is_settled or context.reviewer in stored.scores))
        and (not words or _has_words(stored.statistics.chain, words))
    ]
    page = Pagination(len(chains), page_number)
    page_items = context.add_pinned_items(
        chains[page.item_slice], {stored.id: stored for stored, _ in ranked_chains}
    )
    return context.render_page(
        "chains",
        chains=page_items,
        comments=context.comments.group_by_item([stored.id for stored in page_items]),
        page=page,
        filters=filters,
    )


def _has_words(chain: Chain, words: list[str]) -> bool:
    """Return whether the text of `chain`, in either language, has all `words`."""
    chinese_names = (translate_relation(name, "zh") for name in (*chain.steps, chain.relation))
    text = build_search_text(" ".join([str(chain), *chinese_names]))
    return all(word in text for word in words)
