"""Trains DRL-MHR or HAI on files of triples, or on the workspace's catalogue."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rulegen.config.graph import GraphSettings
from rulegen.config.settings import Settings
from rulegen.errors import RulegenError, SettingsError
from rulegen.graph.catalogue_graph import SCENE_RELATION, CatalogueGraph, build_catalogue_graph
from rulegen.graph.chains.model import train_chains
from rulegen.graph.chains.tasks import RelationTask, read_tasks, sample_task
from rulegen.graph.embeddings import train_transe
from rulegen.graph.model_directory import CATALOGUE_GRAPH_NAME, GraphMethod, ModelDirectory
from rulegen.graph.multihop.reasoner import MultiHopReasoner, train_reasoner
from rulegen.graph.ranking import VALID_MRR_METRIC
from rulegen.graph.triple_files import read_triples
from rulegen.graph.triples import KnowledgeGraph
from rulegen.io.files import parse_input_path
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.keys import KeyIndex
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.products import PRODUCT_SCHEMA, ProductBatch, get_labelled_mask, to_product_table
from rulegen.store import Store
from rulegen.store.current_run import open_current_run
from rulegen.training.checkpoints import Checkpoint
from rulegen.training.loop import plot_training_curves, require_device
from rulegen.workspace import Workspace, artifacts

logger = logging.getLogger(__name__)

_MIN_LABELLED_COUNT = 100


@dataclass(frozen=True)
class RunGraph:
    """The catalogue graph of a run, with `products` in its entity order."""

    run_id: str
    catalogue_graph: CatalogueGraph
    products: pa.Table
    uncovered_mask: np.ndarray
    """For each product: no approved rule matches it, and it has no unconfirmed predicted link."""
    omitted_count: int
    """The number of uncovered, unlabelled products beyond `max_products`."""


def build_run_graph(workspace: Workspace, store: Store, max_products: int) -> RunGraph:
    """Return the current run's graph, with up to `max_products` labelled and unlabelled each.

    Unlabelled products are included only if uncovered. Products without a decided suggestion have
    priority.
    """
    run, rules = open_current_run(workspace, store), store.rules.list_active()
    sample = run.load(artifacts.SAMPLE)
    matcher = RuleMatcher([stored.rule for stored in rules])
    predicted_ids = KeyIndex(
        [pa.array([link.product_id for link in links])] for links in store.links.list_unconfirmed()
    )
    decided_ids = KeyIndex([[pa.array(store.suggestions.list_decided_product_ids(), pa.string())]])

    def compute_uncovered_mask(products: ProductBatch) -> np.ndarray:
        matched = matcher.match_products(products).sum(axis=0) > 0 if rules else False
        return ~(predicted_ids.contains(products["id"]) | matched)

    def append_and_truncate(table: pa.Table, batch: pa.RecordBatch) -> pa.Table:
        joined = pa.concat_tables([table, to_product_table(batch)])
        joined = joined.sort_by([("group", "ascending"), ("id", "ascending")])
        return joined.take(
            np.argsort(decided_ids.contains(joined["id"]), kind="stable")[:max_products]
        )

    labelled = uncovered = PRODUCT_SCHEMA.empty_table()
    uncovered_count = 0
    for batch in read_parquet_batches(run.get_path(artifacts.PRODUCTS), PRODUCT_SCHEMA.names):
        labelled_mask = get_labelled_mask(batch)
        uncovered_batch = batch.filter(~labelled_mask & compute_uncovered_mask(batch))
        labelled = append_and_truncate(labelled, batch.filter(labelled_mask))
        uncovered = append_and_truncate(uncovered, uncovered_batch)
        uncovered_count += uncovered_batch.num_rows
    if labelled.num_rows < _MIN_LABELLED_COUNT:
        raise RulegenError(
            f"Run {run.id} has {labelled.num_rows} labelled products, and a graph needs "
            f"{_MIN_LABELLED_COUNT}. Label more, and run again."
        )
    products = pa.concat_tables([labelled, uncovered]).combine_chunks()
    catalogue_graph, products = build_catalogue_graph(products, sample.pairs, sample.scenes)
    return RunGraph(
        run.id,
        catalogue_graph,
        products,
        compute_uncovered_mask(products),
        uncovered_count - uncovered.num_rows,
    )


def scale_training_steps(settings: GraphSettings) -> GraphSettings:
    """Return `settings` with the step counts scaled by `suggestions.effort`.

    A catalogue's agent learns only one relation, and must fit in a nightly job.
    """
    steps = {
        name: max(round(getattr(settings, name) * settings.suggestions.effort), 1)
        for name in ("embedding_steps", "agent_steps")
    }
    return settings.model_copy(update=steps)


@dataclass(frozen=True)
class GraphTrainingRequest:
    """The arguments of `rulegen graph train`."""

    source: str | None = None
    """A file or directory of triples. None selects the current run's catalogue."""
    method: GraphMethod = "drl-mhr"
    relations: Sequence[str] = ()
    name: str | None = None
    restart: bool = False


def train_graph(
    workspace: Workspace, request: GraphTrainingRequest, settings: Settings
) -> list[dict[str, Any]]:
    """Train the model of `request`. Return one row for DRL-MHR, or one per relation for HAI."""
    require_device(settings.device)
    tasks: dict[int, RelationTask] = {}
    if request.source:
        graph, name = (
            read_triples(request.source, settings.catalogue),
            _derive_graph_name(request.source),
        )
        if request.method == "hai":
            tasks = read_tasks(request.source, graph, settings.catalogue)
        relations = list(tasks)
    else:
        with Store.open(workspace, create=False) as store:
            run_graph = build_run_graph(workspace, store, settings.graph.suggestions.max_products)
        graph, name, relations = (
            run_graph.catalogue_graph.triples,
            CATALOGUE_GRAPH_NAME,
            [SCENE_RELATION],
        )
        settings = settings.model_copy(update={"graph": scale_training_steps(settings.graph)})
    relations = [
        graph.find_relation(relation_name) for relation_name in request.relations
    ] or relations
    if request.method == "hai" and not relations:
        raise SettingsError(
            f"HAI learns one relation at a time. Name it, as in --relation '{graph.relations[0]}'."
        )
    logger.info(
        f"The graph has {len(graph.entities):,} entities, {len(graph.relations):,} relations "
        f"and {len(graph.train_triples):,} training triples."
    )
    workspace.create()
    directory = ModelDirectory.from_name(workspace, request.name or name)
    if request.restart:
        directory.get_checkpoint(request.method).delete_directory()
    if request.method == "hai":
        requested_tasks = {relation: tasks.get(relation) for relation in relations}
        rows = _train_hai(workspace, directory, graph, requested_tasks, settings)
    else:
        log = train_drl_mhr(directory, graph, relations, settings).training_log
        best_mrr = max(
            (metrics[VALID_MRR_METRIC] for metrics in log if VALID_MRR_METRIC in metrics),
            default=None,
        )
        rows = [
            {
                "name": directory.name,
                "valid_mrr": best_mrr,
                "plot": str(directory.path / "drl-mhr.png"),
            }
        ]
    directory.mark_latest(request.method)
    return rows


def train_drl_mhr(
    directory: ModelDirectory, graph: KnowledgeGraph, relations: list[int], settings: Settings
) -> MultiHopReasoner:
    """Train DRL-MHR on `relations` (all if empty), and save it in `directory`.

    Training resumes from a matching checkpoint, so a finished model is not trained again.
    """
    checkpoint = _get_checkpoint(directory, "drl-mhr", graph, settings, str(relations))
    reasoner = train_reasoner(
        graph, settings.graph, settings.seed, settings.device, checkpoint, relations
    )
    directory.save_model("drl-mhr", reasoner.to_dict())
    plot_training_curves(
        reasoner.training_log,
        ["reward", "reached", VALID_MRR_METRIC],
        directory.path / "drl-mhr.png",
    )
    return reasoner


def _train_hai(
    workspace: Workspace,
    directory: ModelDirectory,
    graph: KnowledgeGraph,
    tasks: dict[int, RelationTask | None],
    settings: Settings,
) -> list[dict[str, Any]]:
    """Mine, save and publish the chains of each relation of `tasks`. A None task is sampled."""
    graph_settings, seed = settings.graph, settings.seed
    checkpoint = _get_checkpoint(directory, "hai", graph, settings)
    transe = train_transe(
        graph,
        graph_settings.dimensions,
        graph_settings.embedding_steps // 2 + 1,
        seed,
        settings.device,
        checkpoint,
    )
    model_data = directory.load_model("hai") if directory.has_model("hai") else {}
    if model_data.get("fingerprint") != graph.compute_fingerprint():
        model_data = {
            "fingerprint": graph.compute_fingerprint(),
            "graph": graph.to_dict(),
            "relations": {},
        }
    rows = []
    with Store.open(workspace) as store:
        store.write_pointer_file(workspace)
        reviewer_scores = store.chains.get_mean_scores()
        for relation, task in tasks.items():
            task = task or sample_task(graph, relation, np.random.default_rng(seed))
            model, chains, log = train_chains(
                directory.name, graph, relation, task, transe, graph_settings, seed, reviewer_scores
            )
            name, plot = graph.relations[relation], directory.path / f"hai-{relation}.png"
            model_data["relations"][relation] = model.to_dict()
            directory.save_model("hai", model_data)
            store.chains.publish(directory.name, name, chains)
            plot_training_curves(log, ["reward", "chains"], plot)
            logger.info(f"Chains for {name}: {len(chains):,}.")
            rows.append(
                {"name": directory.name, "relation": name, "chains": len(chains), "plot": str(plot)}
            )
    return rows


def _get_checkpoint(
    directory: ModelDirectory,
    method: GraphMethod,
    graph: KnowledgeGraph,
    settings: Settings,
    *extra_inputs: str,
) -> Checkpoint:
    """Return the checkpoint of `method`, keyed by `graph`, `settings` and `extra_inputs`."""
    settings_json = settings.graph.model_dump_json(exclude={"chains", "suggestions"})
    return directory.get_checkpoint(
        method, graph.compute_fingerprint(), settings_json, str(settings.seed), *extra_inputs
    )


def _derive_graph_name(source: str) -> str:
    """Return the default graph name for `source`, avoiding the reserved catalogue name."""
    path = parse_input_path(source)
    name = (path if path.protocol else path.resolve()).name
    return f"{name}-triples" if name == CATALOGUE_GRAPH_NAME else name
