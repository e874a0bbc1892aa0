"""Evaluators of the shop systems' documented semantics, which share no code with the exports.

A product is a dictionary from the target's field to a list of values, which is empty if the
product lacks the field.
"""

import operator

COMPARISONS = {
    "gte": operator.ge,
    ">=": operator.ge,
    "lt": operator.lt,
    "<": operator.lt,
    "LESS_THAN": operator.lt,
    "GREATER_THAN": operator.gt,
    "EQUALS": operator.eq,
    "=": operator.eq,
}
SHOPIFY_EXCLUSION_RELATIONS = {
    "productTag": "TAGGED_WITH",
    "productType": "EQUALS",
    "productVendor": "EQUALS",
    "productCategory": "EQUALS",
}


def matches_shopify_collection(sources, product):
    """Return whether one of `sources` includes `product`. Assert that Shopify accepts them."""
    assert len(sources) <= 10
    results = [_matches_shopify_source(entry["source"], product) for entry in sources]
    return any(results)


def _matches_shopify_source(source, product):
    inclusion, exclusion = source["inclusion"], source.get("exclusion", {})
    inclusions, exclusions = (
        [item for condition in part.get("conditions", []) for item in condition.items()]
        for part in (inclusion, exclusion)
    )
    assert sum(len(item.get("values", [None])) for _, item in inclusions + exclusions) <= 60
    assert all(SHOPIFY_EXCLUSION_RELATIONS[field] == item["relation"] for field, item in exclusions)

    def matches_part(part, conditions):
        combine = {"ANY": any, "ALL": all}[part["matchType"]]
        return combine(_matches_shopify_condition(*item, product) for item in conditions)

    return (
        matches_part(inclusion, inclusions)
        and not (exclusions and matches_part(exclusion, exclusions))
        and {"productId": product["id"]} not in exclusion.get("selections", [])
    )


def _matches_shopify_condition(field, condition, product):
    relation, items = condition["relation"], product[field]
    if "value" in condition:
        amount = float(condition["value"]["amount"])
        return any(COMPARISONS[relation](price, amount) for price in items)
    items = [item.lower() for item in items]

    def matches_value(value):
        if relation in ("CONTAINS", "DOES_NOT_CONTAIN"):
            return (value.lower() in items[0]) == (relation == "CONTAINS")
        assert relation in ("EQUALS", "TAGGED_WITH", "INCLUDES")
        return value.lower() in items

    return {"ANY": any, "ALL": all}[condition["matchType"]](map(matches_value, condition["values"]))


def matches_akeneo_condition(condition, product):
    """Return whether `product` matches. Only `NOT IN` and `EMPTY` pass an empty attribute."""
    name, value, items = condition["operator"], condition.get("value"), product[condition["field"]]
    match name:
        case "IN" | "NOT IN":
            return any(item in value for item in items) == (name == "IN")
        case "EMPTY" | "NOT EMPTY":
            return bool(items) == (name == "NOT EMPTY")
        case "CONTAINS" | "DOES NOT CONTAIN":
            return any((value.lower() in item.lower()) == (name == "CONTAINS") for item in items)
        case "!=":
            return bool(items) and value not in items
    return any(COMPARISONS[name](item, value) for item in items)


def matches_elasticsearch_query(query, product):
    """Return whether `product` matches the Query DSL `query`. Its texts have simple words."""
    [(name, arguments)] = query.items()
    if name == "bool":
        filters, exclusions, options = (
            [matches_elasticsearch_query(item, product) for item in arguments.get(key, [])]
            for key in ("filter", "must_not", "should")
        )
        min_count = arguments.get("minimum_should_match", int(bool(options) and not filters))
        return all(filters) and not any(exclusions) and sum(options) >= min_count
    if name == "exists":
        return bool(product[arguments["field"]])
    [(field, value)] = arguments.items()
    matches_item = {
        "term": lambda item: item == value,
        "terms": lambda item: item in value,
        "match": lambda item: bool({*item.lower().split()} & {*value.lower().split()}),
        "range": lambda item: all(COMPARISONS[key](item, bound) for key, bound in value.items()),
    }[name]
    return any(map(matches_item, product[field]))
