"""Brings the views of the store up to date before a query reads them."""

import logging
import re
from importlib.resources import files
from typing import TYPE_CHECKING

from rulegen.errors import RulegenError, WorkspaceError
from rulegen.query import read_store_revision, run_query
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.store.product_loads import LoadPart

logger = logging.getLogger(__name__)

# For each part, the view that has its `run_id`, and the names of the views that read it.
_PRODUCT_VIEWS: dict[LoadPart, tuple[str, re.Pattern[str]]] = {
    "products": ("products", re.compile(r"\b(?:products|product_scenes)\b")),
    "pairs": ("product_pairs", re.compile(r"\bproduct_pairs\b")),
}


def refresh_views(workspace: Workspace, query: str) -> None:
    """Migrate the store of `workspace`, and load the product views that `query` names."""
    migrate_outdated_store(workspace)
    # `products` is also a column, which usually precedes the first FROM.
    relations = re.split(r"\b(?:from|table)\b", query.lower(), maxsplit=1)[-1]
    parts = [part for part, (_, pattern) in _PRODUCT_VIEWS.items() if pattern.search(relations)]
    if not parts:
        return
    from rulegen.pipeline.product_loading import load_products
    from rulegen.store import Store

    try:
        with Store.open(workspace, create=False) as store:
            load_products(workspace, store, parts)
    except WorkspaceError as error:
        if not all(_has_current_run(workspace, _PRODUCT_VIEWS[part][0]) for part in parts):
            logger.warning(
                "the product views do not show the current run. %s\n"
                "To update them, run `rulegen runs load-products` as the owner of the store.",
                str(error).partition("\n")[0],
            )


def _has_current_run(workspace: Workspace, view: str) -> bool:
    """Return whether the product `view` shows the current run. This reads only views."""
    query = (
        f"SELECT 1 FROM {view} "
        "WHERE run_id = (SELECT run_id FROM published_runs WHERE is_current = 1) LIMIT 1"
    )
    try:
        with run_query(workspace, query) as rows:
            return bool(list(rows.values))
    except RulegenError:
        return False


def get_latest_revision() -> str:
    """Return `store.schema.REVISION` from the migrations' file names, without SQLAlchemy."""
    directory = files("rulegen") / "store" / "migrations" / "versions"
    return max(path.name.partition("_")[0] for path in directory.iterdir() if path.is_file())


def migrate_outdated_store(workspace: Workspace) -> None:
    """Migrate the store of `workspace` if its revision is old, or warn if that is not permitted."""
    revision = read_store_revision(workspace)
    if revision is None or revision >= get_latest_revision():
        return
    from rulegen.store import Store

    try:
        Store.open(workspace, create=False).close()
    except WorkspaceError as error:
        cause = str(error).partition("\n")[0]
        logger.warning(
            "the views are those of the earlier revision %s. %s\n"
            "To update them, run `rulegen runs` as the owner of the store.",
            revision,
            cause,
        )
