"""`Project`, the entry point of the Python API, with one method for each command."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, get_args

import pandas as pd

from rulegen.api.graph import GraphApi
from rulegen.api.label import LabelApi, LivePrecisionResult, measure_live_precision, open_queue
from rulegen.api.recommend import RecommendApi
from rulegen.config.loading import load_settings
from rulegen.config.settings import Settings
from rulegen.errors import RulegenError, SettingsError
from rulegen.export.request import ExportFormat, ExportRequest
from rulegen.pipeline import run_pipeline
from rulegen.pipeline.runs import RUN_COLUMNS, list_runs, prune_runs, restore_run
from rulegen.pipeline.trials import list_run_rules
from rulegen.pipeline.view_refresh import refresh_views
from rulegen.query import run_query
from rulegen.rules.metrics import LinkMetrics
from rulegen.store import Status, Store, listing
from rulegen.store.reviews import resolve_reviewer_name
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.api.matcher import ProductMatcher
    from rulegen.catalogue.summary import CatalogueSummary
    from rulegen.rules.changes import RuleSetChanges


@dataclass(frozen=True)
class RunResult:
    """The result of `Project.run`. Precision and coverage are those expected on unseen products."""

    id: str
    precision: float | None
    precision_interval: tuple[float, float] | None
    coverage: float
    removal_rate: float | None
    """The fraction of predicted links that staff removed, or None if no export has had any."""
    report: str
    """The path or URL of the HTML report."""
    rules: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class EvaluationResult:
    """The result of `Project.evaluate`: the metrics of the rule set, overall and by scene."""

    precision: float | None
    coverage: float
    rules: int
    without_own_links: LinkMetrics | None
    """The counts behind `precision` and `coverage`, where the file has predicted links."""
    with_own_links: LinkMetrics | None
    """The counts if those links are taken as true."""
    scenes: pd.DataFrame = field(repr=False)


type RuleIds = str | Iterable[str] | pd.DataFrame
"""One id, several, or rows of `Project.rules()`."""
CatalogueSource = Any
"""A path, a URL, `table:NAME`, or a pandas or Spark data frame."""
SettingOverrides = Mapping[str, Any] | None
"""Settings by dotted key, such as `{"min_hits": 10, "catalogue.id_column": "SKU"}`."""


class Project:
    """A workspace, shared with the command line. Errors that users can fix raise `RulegenError`.

    `workspace` is a directory or an object-store URL. `reviewer` is the name that decisions are
    recorded under.
    """

    def __init__(self, workspace: str | os.PathLike | None = None, reviewer: str | None = None):
        self.workspace = Workspace(workspace)
        self.reviewer = resolve_reviewer_name(reviewer or os.environ.get("RULEGEN_REVIEWER"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.workspace)!r})"

    @property
    def graph(self) -> GraphApi:
        """The methods of `rulegen graph`."""
        return GraphApi(self.workspace)

    @property
    def label(self) -> LabelApi:
        """The methods of `rulegen label`."""
        return LabelApi(self.workspace, self.reviewer)

    @property
    def recommend(self) -> RecommendApi:
        """The methods of `rulegen recommend`."""
        return RecommendApi(self.workspace)

    def inspect(
        self,
        catalogue: CatalogueSource,
        scenes: str | list[str] | None = None,
        settings: SettingOverrides = None,
    ) -> CatalogueSummary:
        """Return the products, scenes and properties that are inferred from `catalogue`."""
        from rulegen.pipeline.inspection import inspect_catalogue

        run_settings = _merge_settings(None, settings, {"catalogue.scenes": scenes})
        summary, _ = inspect_catalogue(self.workspace, catalogue, run_settings)
        _emit_warnings(summary.warnings)
        return summary

    def run(
        self,
        catalogue: CatalogueSource,
        scenes: str | list[str] | None = None,
        *,
        config: str | os.PathLike | None = None,
        settings: SettingOverrides = None,
        seed: int | None = None,
        accept_changes: bool = False,
        publish: bool = True,
    ) -> RunResult:
        """Learn rules from `catalogue`, and publish them as candidates.

        `scenes` names the properties that hold scenes. `settings` overrides the TOML file `config`.
        `accept_changes` publishes even if the catalogue has lost many products, a scene or a
        property. Without `publish`, the run is a trial, which leaves the store unchanged.
        """
        from rulegen.pipeline.stages.report import read_outcome
        from rulegen.workspace.artifacts import REPORT

        options = {"catalogue.scenes": scenes, "seed": seed, "guard.accept": accept_changes or None}
        run_settings = _merge_settings(config, settings, options)
        run = run_pipeline(self.workspace, catalogue, run_settings, is_trial=not publish)
        outcome = read_outcome(run)
        _emit_warnings(outcome.warnings)
        precision = outcome.selection.precision
        return RunResult(
            id=run.id,
            precision=precision.value if precision else None,
            precision_interval=(precision.low, precision.high) if precision else None,
            coverage=outcome.selection.coverage,
            removal_rate=outcome.removals.total.removal_rate,
            report=str(run.get_path(REPORT)),
            rules=self.rules(run_id=None if publish else run.id),
        )

    def rules(
        self,
        status: Status | None = None,
        scene: str | None = None,
        *,
        held_back: bool = False,
        run_id: str | None = None,
    ) -> pd.DataFrame:
        """Return the current rules, filtered by `status` and `scene`.

        `held_back` lists the rules that were not published. `run_id` selects a previous run.
        """
        if status and status not in get_args(Status):
            raise RulegenError(f"There is no status {status}. Use {', '.join(get_args(Status))}.")
        with self._open_store() as store:
            stored_rules = list_run_rules(
                self.workspace, store, [status] if status else None, scene, held_back, run_id
            )
        rows = map(listing.rule_to_structured_dict, stored_rules)
        return pd.DataFrame(rows, columns=[*listing.RULE_COLUMNS, "conditions"])

    def approve(self, ids: RuleIds, comment: str = "") -> None:
        """Approve the rules `ids`, so that `apply` uses them."""
        self._record_decision(_to_rule_ids(ids), "approved", comment)

    def reject(self, ids: RuleIds, comment: str = "") -> None:
        """Reject the rules `ids`. They and their near-duplicates are not proposed again."""
        self._record_decision(_to_rule_ids(ids), "rejected", comment)

    def approve_mapping(self, name: str, comment: str = "") -> list[str]:
        """Approve the mapping of the property `name` in one decision, and return its rule ids."""
        return self._decide_mapping(name, "approved", comment)

    def reject_mapping(self, name: str, comment: str = "") -> list[str]:
        """Reject the mapping of the property `name` in one decision, and return its rule ids."""
        return self._decide_mapping(name, "rejected", comment)

    def retire(self, ids: RuleIds, comment: str = "") -> pd.DataFrame:
        """Retire the rules `ids`, and return the links that only they predicted, for removal."""
        from rulegen.links.removals import find_links_to_revoke, mark_listed

        rule_ids = _to_rule_ids(ids)
        self._record_decision(rule_ids, "retired", comment)
        with self._open_store() as store:
            links = find_links_to_revoke(self.workspace, store, rule_ids)
            mark_listed(store, links)
        return links.to_pandas()

    def import_rules(
        self,
        file: str | os.PathLike,
        *,
        approve: bool = False,
        dry_run: bool = False,
        skip_unreadable: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Measure the hand-written rules in the table `file`, and add them as candidates.

        `approve` also approves them, `dry_run` saves nothing, and `skip_unreadable` ignores the
        rows that cannot be parsed.
        """
        from rulegen.review.rule_import import (
            IMPORT_RESULT_COLUMNS,
            RuleImportRequest,
            import_rule_file,
        )

        request = RuleImportRequest(os.fspath(file), approve, dry_run, skip_unreadable)
        catalogue_settings = load_settings(overrides=settings).catalogue
        with self._open_store() as store:
            rows = import_rule_file(
                self.workspace, store, request, catalogue_settings, self.reviewer, warnings.warn
            )
        return pd.DataFrame(rows, columns=IMPORT_RESULT_COLUMNS)

    def explain(self, product_id: str, scene: str | None = None) -> pd.DataFrame:
        """Return, for each scene or only for `scene`, why `product_id` has it or lacks it."""
        from rulegen.review.explain import explain_product

        with self._open_store() as store:
            explanation = explain_product(self.workspace, store, str(product_id), scene)
        return pd.DataFrame(scene_explanation.to_dict() for scene_explanation in explanation.scenes)

    def links(self, state: str | None = None) -> pd.DataFrame:
        """Return the predicted links that nobody has confirmed, or only those in `state`."""
        from rulegen.links.feedback import list_unconfirmed_links

        with self._open_store() as store:
            states = [state] if state else None
            return list_unconfirmed_links(self.workspace, store, states=states).to_pandas()

    def confirm(self, links: pd.DataFrame, comment: str = "") -> None:
        """Let later runs learn from the links in the columns `product_id` and `scene`."""
        from rulegen.links.feedback import confirm_links

        with self._open_store() as store:
            confirm_links(self.workspace, store, _to_links(links), self.reviewer, comment)

    def reinstate(self, links: pd.DataFrame) -> int:
        """Undo the removal of the links in `product_id` and `scene`, and return their number."""
        from rulegen.links.feedback import reinstate_links

        with self._open_store() as store:
            return reinstate_links(store, _to_links(links))

    def exempt(self, product_id: str, scene: str, comment: str = "", *, undo: bool = False) -> None:
        """Prevent every rule from linking `product_id` to `scene`, or allow it again if `undo`."""
        from rulegen.links.feedback import set_exemption

        link = str(product_id), scene
        with self._open_store() as store:
            set_exemption(self.workspace, store, link, not undo, self.reviewer, comment)

    def monitor(self) -> LivePrecisionResult:
        """Return the live precision of predicted links, and the alerts of `monitor --check`."""
        return measure_live_precision(self.workspace)

    def apply(
        self,
        catalogue: CatalogueSource,
        *,
        include_candidates: bool = False,
        trial: bool = False,
        removals: str | os.PathLike | None = None,
        details: bool = False,
        settings: SettingOverrides = None,
    ) -> pd.DataFrame:
        """Return the new links, and write the stale ones to the file `removals`.

        Both are recorded in the store, unless this is a `trial`. With `details`, both also have
        the columns `title`, `rule` and `confidence`.
        """
        import pyarrow as pa

        from rulegen.links.apply import apply_rules
        from rulegen.links.details import DETAILED_LINK_SCHEMA
        from rulegen.links.input import CatalogueInput
        from rulegen.links.link_files import LINK_SCHEMA

        tables = [(DETAILED_LINK_SCHEMA if details else LINK_SCHEMA).empty_table()]
        source = CatalogueInput(catalogue, overrides=settings)
        removals_location = os.fspath(removals) if removals else None
        result = apply_rules(
            self.workspace,
            source,
            tables.append,
            removals_location,
            include_candidates,
            trial,
            details,
        )
        _emit_warnings(result.warnings)
        return pa.concat_tables(tables).to_pandas()

    def matcher(self, *, include_candidates: bool = False, trial: bool = False) -> ProductMatcher:
        """Return a matcher for single products, without Spark. With `trial` it records no link."""
        from rulegen.api.matcher import ProductMatcher

        return ProductMatcher(self.workspace, include_candidates, trial)

    def evaluate(
        self,
        catalogue: CatalogueSource,
        *,
        include_candidates: bool = True,
        settings: SettingOverrides = None,
    ) -> EvaluationResult:
        """Measure the precision and coverage of the rules on the labelled `catalogue`."""
        from rulegen.links.evaluate import evaluate_rules
        from rulegen.links.input import CatalogueInput

        source = CatalogueInput(catalogue, overrides=settings)
        evaluation = evaluate_rules(self.workspace, source, include_candidates)
        _emit_warnings(evaluation.warnings)
        return EvaluationResult(
            precision=evaluation.total.precision,
            coverage=evaluation.total.coverage,
            rules=evaluation.rule_count,
            without_own_links=evaluation.without_own_links,
            with_own_links=evaluation.with_own_links,
            scenes=pd.DataFrame(evaluation.to_rows()),
        )

    def benchmark(
        self,
        catalogue: CatalogueSource,
        test: str | None = None,
        *,
        seconds: float = 60,
        gigabytes: float = 2,
        settings: SettingOverrides = None,
    ) -> pd.DataFrame:
        """Compare rulegen with Apriori on `catalogue`, scoring on `test` or on a held-out split.

        `seconds` and `gigabytes` limit the CPU time and the memory of Apriori.
        """
        from rulegen.benchmark.budget import ResourceBudget
        from rulegen.benchmark.service import benchmark_catalogue

        run_settings = load_settings(overrides=settings)
        budget = ResourceBudget(seconds, gigabytes)
        comparison = benchmark_catalogue(self.workspace, catalogue, run_settings, test, budget)
        return pd.DataFrame(method.model_dump() for method in comparison.methods)

    def runs(self) -> pd.DataFrame:
        """Return one row for each run, newest first."""
        with self._open_store() as store:
            rows = list_runs(self.workspace, store)
        return pd.DataFrame(rows, columns=RUN_COLUMNS)

    def compare(self, earlier: str, later: str) -> RuleSetChanges:
        """Return the rules and links that differ between the runs `earlier` and `later`."""
        from rulegen.pipeline.comparison import compare_runs

        with self._open_store() as store:
            return compare_runs(self.workspace, store, earlier, later)

    def restore(self, run_id: str) -> None:
        """Make the candidates and metrics of the run `run_id` current. Decisions are unchanged."""
        with self._open_store() as store:
            restore_run(self.workspace, store, run_id, self.reviewer)

    def add_scene(
        self,
        name: str,
        *,
        examples: str | Iterable[str] = (),
        keywords: str | Iterable[str] = (),
        rules: str | Iterable[str] = (),
    ) -> dict[str, Any]:
        """Start the scene `name`, or add to it, and return its `scene_progress`.

        `examples` are product ids, and `rules` are bodies such as `Fabric=Wool AND Fit=Slim`.
        """
        from rulegen.links.label_queue.new_scenes.service import add_scene
        from rulegen.review.condition_parsing import parse_scene_rules

        with open_queue(self.workspace) as context:
            parsed_rules = parse_scene_rules(context.run, name, _to_texts(rules))
            progress = add_scene(
                context, name, self.reviewer, _to_texts(examples), _to_texts(keywords), parsed_rules
            )
        _emit_warnings(progress.warnings)
        return progress.to_dict()

    def scene_progress(self, name: str) -> dict[str, Any]:
        """Return the answer counts of the new scene `name`, and the rules that they support."""
        from rulegen.links.label_queue.new_scenes.service import get_scene_progress

        with open_queue(self.workspace) as context:
            return get_scene_progress(context, name).to_dict()

    def propose_scene_rules(self, name: str) -> list[str]:
        """Make the supported rules of the new scene `name` candidates, and return their ids."""
        from rulegen.links.label_queue.new_scenes.service import propose_rules

        with open_queue(self.workspace) as context:
            return [stored.id for stored in propose_rules(context, name)]

    def close_scene(self, name: str) -> None:
        """Stop treating `name` as a new scene: the export's links become its labels."""
        from rulegen.links.label_queue.new_scenes.service import close_scene

        with open_queue(self.workspace) as context:
            close_scene(context, name)

    def rename_scene(self, old: str, new: str, *, merge: bool = False) -> dict[str, str]:
        """Carry the rules, decisions and links of the scene `old` over to the name `new`.

        `merge` allows a `new` that already exists. Returns the new rule ids by the old ones.
        """
        from rulegen.pipeline.scene_rename import rename_scene

        with self._open_store() as store:
            return rename_scene(self.workspace, store, old, new, self.reviewer, merge).rule_ids

    def prune(self, keep: int = 7) -> list[str]:
        """Delete the files of all but the `keep` newest published runs, and return their ids."""
        if keep < 0:
            raise SettingsError(f"keep cannot be {keep}: give the number of runs to keep.")
        with self._open_store() as store:
            return prune_runs(self.workspace, store, keep)

    def load_products(self) -> None:
        """Load the current run into the product views, for clients other than `sql`."""
        from rulegen.pipeline.product_loading import load_products

        with self._open_store() as store:
            load_products(self.workspace, store)

    def sql(self, query: str) -> pd.DataFrame:
        """Return the rows of `query`, a single read-only SELECT over the store's views."""
        refresh_views(self.workspace, query)
        with run_query(self.workspace, query) as rows:
            return pd.DataFrame(list(rows.values), columns=rows.columns)

    def export(
        self,
        format: ExportFormat,
        output: str | os.PathLike,
        *,
        catalogue: CatalogueSource = None,
        include_candidates: bool = False,
        fields: str | os.PathLike | None = None,
        collections: str | os.PathLike | None = None,
        approximate: bool = False,
        remove_stale: bool = False,
        remove_rejected: bool | None = None,
        trial: bool = False,
    ) -> pd.DataFrame:
        """Write the approved rules to `output` in `format`, with the options of `rulegen export`.

        Returns the rules that were left out, or that the target system matches differently.
        """
        from rulegen.export.result import RuleExportIssue
        from rulegen.export.service import run_export

        request = ExportRequest(
            format=format,
            output_path=str(output),
            catalogue=str(catalogue) if isinstance(catalogue, os.PathLike) else catalogue,
            include_candidates=include_candidates,
            fields_path=str(fields) if fields else None,
            collections_path=str(collections) if collections else None,
            approximate=approximate,
            remove_stale=remove_stale,
            remove_rejected=remove_rejected,
            dry_run=trial,
        )
        result = run_export(self.workspace, request)
        if not result.summary:
            raise RulegenError(f"No rule could be exported. {result.issues_path} says why.")
        messages = list(result.warnings)
        if result.issues:
            messages.append(f"{result.issues_path} lists rules left out or matched differently.")
        if result.notice:
            messages.append(result.notice)
        _emit_warnings(messages)
        return pd.DataFrame(result.issues, columns=list(RuleExportIssue._fields))

    def _record_decision(self, ids: list[str], status: Status, comment: str) -> None:
        with self._open_store() as store:
            store.reviews.decide(ids, status, self.reviewer, comment)

    def _decide_mapping(self, name: str, status: Status, comment: str) -> list[str]:
        with self._open_store() as store:
            ids = listing.find_mapping_rule_ids(store, name, status)
        self._record_decision(ids, status, comment)
        return ids

    def _open_store(self) -> Store:
        return Store.open(self.workspace, create=False)


def _to_texts(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(map(str, values))


def _to_rule_ids(ids: RuleIds) -> list[str]:
    if isinstance(ids, str):
        return [ids]
    return list(ids["id"] if isinstance(ids, pd.DataFrame) else ids)


def _to_links(frame: pd.DataFrame) -> Iterable[tuple[str, str]]:
    return zip(frame["product_id"].astype(str), frame["scene"].astype(str), strict=True)


def _merge_settings(
    config: str | os.PathLike | None, overrides: SettingOverrides, options: Mapping[str, Any]
) -> Settings:
    """Load the file `config`, then apply `overrides`, then the `options` that are not None."""
    explicit_options = {key: value for key, value in options.items() if value is not None}
    return load_settings(config, None, {**(overrides or {}), **explicit_options})


def _emit_warnings(messages: Iterable[str]) -> None:
    """Issue each of `messages` as a warning, attributed to the caller of the `Project` method."""
    for message in messages:
        warnings.warn(message, stacklevel=3)
