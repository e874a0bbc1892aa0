"""Loads a workspace's recommender, and queries it."""

from collections.abc import Callable, Iterator, Sequence

from rulegen.console import show_progress
from rulegen.errors import SettingsError, WorkspaceError
from rulegen.recommend.histories import EventLog
from rulegen.recommend.model import Recommender
from rulegen.recommend.serving import RecommendationGenerator, RecommendationRows
from rulegen.training.checkpoints import load_tensor_file
from rulegen.workspace import Workspace

MODEL_DIRECTORY_NAME, MODEL_FILE_NAME = "recommend", "model.pt"
MAX_RESULT_COUNT = 1000


def load_recommender(workspace: Workspace) -> Recommender:
    """Return the recommender of `workspace`, or raise WorkspaceError if none is trained."""
    path = workspace.root / MODEL_DIRECTORY_NAME / MODEL_FILE_NAME
    if not path.exists():
        raise WorkspaceError(
            f"The workspace {workspace} has no recommender. Run `rulegen recommend train EVENTS`."
        )
    return Recommender.from_dict(load_tensor_file(path))


def recommend_next_products(
    model: Recommender,
    user: str | None,
    products: Sequence[str],
    top_k: int,
    scene: str | None,
    warn: Callable[[str], None],
) -> RecommendationRows:
    """Return `top_k` rows for `user`, or, if that is None, for a history of `products`.

    `products` are ids or variant SKUs. `scene` restricts the candidates. `warn` is called for
    unknown ids and for a popularity fallback.
    """
    generator = _create_generator(model, top_k, scene)
    if user is not None:
        # As `normalise_user_ids` does, whose module would load the catalogue readers.
        rows = generator.recommend_for_user(user.strip().lower() if "@" in user else user.strip())
    else:
        rows = generator.recommend_after_products(_find_products(model.event_log, products, warn))
    if rows and rows[0]["basis"] == "popular":
        warn("The log has no such history, so these are the popular products.")
    return rows


def refresh_recommendations(
    workspace: Workspace, model: Recommender, top_k: int, scene: str | None
) -> int:
    """Write every user's `top_k` products in `scene` to the store, and return the user count."""
    from rulegen.store import Store
    from rulegen.store.recommendations import replace_recommendations

    generator, user_count = _create_generator(model, top_k, scene), len(model.event_log.users)
    with Store.open(workspace) as store, show_progress("Recommending", user_count) as advance:

        def iter_batches() -> Iterator[RecommendationRows]:
            for rows in generator.recommend_for_all_users():
                yield rows
                advance(len({row["user_id"] for row in rows}))

        store.write_pointer_file(workspace)
        replace_recommendations(store.database, generator.scene, iter_batches())
    return user_count


def _find_products(log: EventLog, names: Sequence[str], warn: Callable[[str], None]) -> list[int]:
    """Return the indices in `log` of the ids or SKUs `names`. Call `warn` for unknown ones."""
    indices_by_id = {product_id: index for index, product_id in enumerate(log.products)}
    indices_by_name = {
        sku: indices_by_id[product_id] for sku, product_id in log.product_ids_by_sku.items()
    } | indices_by_id
    names = [name.strip() for name in names]
    if unknown_names := [name for name in names if name not in indices_by_name]:
        warn(f"The log has no product {', '.join(unknown_names)}, so it is ignored.")
    return [indices_by_name[name] for name in names if name in indices_by_name]


def _create_generator(model: Recommender, top_k: int, scene: str | None) -> RecommendationGenerator:
    """Return a generator for `model`, or raise SettingsError if `top_k` is out of range."""
    if not 1 <= top_k <= MAX_RESULT_COUNT:
        raise SettingsError(f"top cannot be {top_k}: ask for 1 to {MAX_RESULT_COUNT:,} products.")
    return RecommendationGenerator(model, top_k, scene)
