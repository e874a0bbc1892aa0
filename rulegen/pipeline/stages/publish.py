"""The publish stage."""

from rulegen.links.decay import find_decayed_rules
from rulegen.links.delivery import list_state_changes
from rulegen.links.label_queue.corrections import settle_rejected_links
from rulegen.links.label_queue.monitoring import estimate_live_precision
from rulegen.links.label_queue.population import (
    LinkPopulation,
    SpotCheckSample,
    delete_known_titles,
)
from rulegen.links.provenance import resolve_provenance
from rulegen.links.removal_rate import count_removals
from rulegen.pipeline.comparison import compare_with_current_run
from rulegen.pipeline.guards.checks import guard_run, guard_trial
from rulegen.pipeline.guards.data_checks import run_guard_checks
from rulegen.pipeline.id_migration import remove_former_ids
from rulegen.store import RunRecord, Store
from rulegen.store.listing import get_scene_names
from rulegen.store.records import get_utc_now
from rulegen.workspace import Run, Workspace, artifacts


def publish_run(run: Run) -> None:
    """Check `run` against the current run, then make it current in one transaction.

    A trial is only checked and compared.
    """
    selection = run.load(artifacts.SELECTION)
    summary = run.load(artifacts.SUMMARY)
    manifest, workspace = run.manifest, Workspace.from_run(run)
    record = RunRecord(
        **manifest.model_dump(
            include={"id", "started_at", "catalogue", "catalogue_hash", "version", "demo"}
        ),
        published_at=get_utc_now(),
        seed=run.settings.seed,
        products=summary.products,
        labelled=summary.labelled,
        candidates=len(selection.candidates),
        precision=selection.precision,
        coverage=selection.coverage,
        warnings=selection.warnings,
    )
    with Store.open(workspace) as store:
        if any(published.id == run.id for published in store.runs.list_published()):
            remove_former_ids(run, store)
            return
        current, decayed_rules = store.runs.get_current(), {}
        provenance = resolve_provenance(run)
        removals = count_removals(provenance.after)
        population = LinkPopulation(store, run, provenance.after, store.rules.list_current())
        spot_checks = SpotCheckSample(store, population)
        live_precision = estimate_live_precision(spot_checks, get_scene_names(store))
        # `publish` rejects a run older than the current one, so that is not reported as a loss.
        if current and current.demo == record.demo and current.started_at <= record.started_at:
            link_losses = []
            if provenance.mass_loss:
                link_losses.append(
                    f"{provenance.mass_loss.describe(summary.source)} If this is accepted, `apply` "
                    "writes them again. If staff meant to remove them, retire those rules first."
                )
            accepted_losses = []
            if manifest.is_trial:
                guard_trial(run, store, link_losses)
            else:
                accepted_losses = guard_run(run, store, link_losses)
            decayed_rules = find_decayed_rules(run, store, selection, provenance.after, spot_checks)
            changes = compare_with_current_run(run, store, selection, record.published_at)
            changes.decayed, changes.accepted_losses = list(decayed_rules.items()), accepted_losses
            run.save(artifacts.CHANGES, changes)
            run.save(artifacts.REMOVALS, removals)
            run.save(artifacts.LIVE_PRECISION, live_precision)
        else:
            run_guard_checks(run, [], [])
        if manifest.is_trial:
            return
        store.runs.publish(
            record,
            selection,
            {rule.id: decay for rule, decay in decayed_rules.items()},
            removals,
            list_state_changes(provenance.before, provenance.after),
        )
        remove_former_ids(run, store)
        store.live_precision.save(live_precision)
        settle_rejected_links(run, store)
        delete_known_titles(run, store)
