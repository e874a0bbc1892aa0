"""The routes for product search, a rule's products and a product's explanation."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse

from rulegen.review.explain import build_explanation
from rulegen.review.metrics import MatchKind
from rulegen.review.web.context import AuthenticatedContext, RuleIdPathParameter
from rulegen.review.web.rendering import Pagination, build_url

router = APIRouter()


@router.get("/products")
def search_products(
    context: AuthenticatedContext, text: Annotated[str, Query(max_length=200)] = "", page: int = 1
) -> Response:
    """Render the products whose title has `text`, or redirect to the product with that id."""
    directory, text = context.product_directory, text.strip()
    if text and (directory.find_products([text]) or context.store.links.has_product(text)):
        return RedirectResponse(build_url("/product", id=text), 303)
    rows = directory.search_titles(text)
    return context.render_page("products", rows=rows, page=Pagination(len(rows), page), text=text)


@router.get("/rules/{rule_id}/products/{kind}")
def show_rule_products(
    context: AuthenticatedContext,
    rule_id: RuleIdPathParameter,
    kind: MatchKind,
    page: int = 1,
) -> Response:
    """Render one `page` of the products of `kind` that the rule `rule_id` matches."""
    stored = context.get_rule(rule_id)
    coverage = context.snapshot.get_scene(stored.rule.scene).build_coverage()
    rows = coverage.compute_effect_detail(stored.rule).get_rows(kind)
    return context.render_page(
        "rule_products", stored=stored, kind=kind, rows=rows, page=Pagination(len(rows), page)
    )


@router.get("/product")
def show_product(
    context: AuthenticatedContext,
    product_id: Annotated[str, Query(alias="id")],
    show_all_scenes: Annotated[bool, Query(alias="every_scene")] = False,
) -> Response:
    """Render the pairs of `product_id`, and the explanation for each scene."""
    snapshot = context.snapshot
    rows = snapshot.index.find_rows_by_id([product_id])
    prepared = snapshot.index.get_prepared_product(rows[0]) if len(rows) else None
    explanation = build_explanation(
        product_id, prepared, snapshot.index.vocabulary, snapshot.rules.values(), context.store
    )
    products = context.product_directory.find_products([product_id])
    values_by_property = defaultdict(list)
    words_by_property = defaultdict(list)
    for pair in explanation.pairs:
        if pair.kind == "value":
            values_by_property[pair.shown_property].append(pair.shown_value)
        elif pair.kind == "word":
            words_by_property[pair.shown_property].append(pair.shown_value)
    return context.render_page(
        "product",
        explanation=explanation,
        title=products[product_id]["title"] if products else "",
        properties=values_by_property,
        words_by_property=words_by_property,
        show_all_scenes=show_all_scenes,
    )
