"""Runs the pipeline on a synthetic catalogue, and evaluates its rules on held-out products."""

from dataclasses import dataclass
from pathlib import Path

from rulegen.catalogue.synthetic import Shop, write_catalogue
from rulegen.catalogue.synthetic.words import ShopLanguage
from rulegen.config.settings import Settings
from rulegen.errors import WorkspaceError
from rulegen.links.demo_guard import get_demo_paths
from rulegen.links.evaluate import Evaluation, evaluate_rules
from rulegen.links.input import CatalogueInput
from rulegen.pipeline.creation import require_no_real_run
from rulegen.pipeline.runner import run_pipeline
from rulegen.store import Store
from rulegen.workspace import Run, Workspace


@dataclass(frozen=True)
class DemoResult:
    run: Run
    evaluation: Evaluation
    new_products: Path
    """A file with no scenes, to try `apply` on."""


def run_demo(
    workspace: Workspace, settings: Settings, language: ShopLanguage, product_count: int
) -> DemoResult:
    """Write a synthetic catalogue of `product_count` products to `workspace`, and run on it."""
    if not workspace.is_local:
        raise WorkspaceError("The demo needs a local directory as its --workspace.")
    with Store.open(workspace) as store:
        require_no_real_run(store, workspace)
    catalogue_path, test_path, new_products_path = get_demo_paths(workspace)
    write_catalogue(Shop(language), catalogue_path, product_count)
    write_catalogue(Shop(language), test_path, product_count // 4, batch=1)
    write_catalogue(Shop(language, unlabelled=1), new_products_path, product_count // 20, batch=2)
    # A demo in another size or language replaces the last one.
    guard = settings.guard.model_copy(update={"accept": True})
    run = run_pipeline(
        workspace, str(catalogue_path), settings.model_copy(update={"guard": guard}), demo=True
    )
    return DemoResult(
        run, evaluate_rules(workspace, CatalogueInput(str(test_path))), new_products_path
    )
