"""The view names, column naming and errors that the SQLite and PostgreSQL backends share."""

from collections.abc import Iterable, Sequence
from typing import Any

from rulegen.errors import RulegenError

VIEWS = (
    "current_rules",
    "current_rule_conditions",
    "current_rule_pairs",
    "rule_measurements",
    "rule_decisions",
    "rule_scores",
    "run_scenes",
    "given_links",
    "link_verdicts",
    "published_runs",
    "suggested_links",
    "label_queue",
    "live_precision",
    "next_products",
    "products",
    "product_scenes",
    "product_pairs",
)
PRIVATE_TABLES = ("accounts", "sessions")
PRIVATE_TABLES_MESSAGE = (
    "The tables of accounts and sessions hold hashes of secrets, and cannot be read here."
)
READ_ONLY_MESSAGE = "Only one SELECT can be run, and nothing can be changed."


def deduplicate_column_names(description: Iterable[Sequence[Any]]) -> list[str]:
    """Return the column names in the cursor's `description`, with a suffix on each duplicate.

    A join can give two columns one name, and JSON would then keep only the last.
    """
    names: list[str] = []
    for name, *_ in description:
        unique_name, suffix = name, 1
        while unique_name in names:
            suffix += 1
            unique_name = f"{name}_{suffix}"
        names.append(unique_name)
    return names


def build_query_error(cause: str) -> RulegenError:
    """Return the error for a query that failed because of `cause`, with the list of views."""
    return RulegenError(
        f"The query cannot be answered. {cause}\nThe views are {', '.join(VIEWS)}. "
        'To see the columns of one: rulegen sql "SELECT * FROM current_rules LIMIT 1"'
    )
