"""Opens the files of the run that the store marks as current."""

from rulegen.errors import WorkspaceError
from rulegen.store import Store
from rulegen.workspace import Run, Workspace, artifacts


def open_current_run(workspace: Workspace, store: Store) -> Run:
    """Return the current run, or raise `WorkspaceError` if there is none or it is damaged."""
    record = store.runs.get_current()
    if record is None:
        raise WorkspaceError(
            f"The workspace {workspace} has no published run. Start with `rulegen run CATALOGUE`."
        )
    run = workspace.open_run(record.id)
    # A Parquet directory that has lost a file would otherwise be read as a smaller catalogue.
    run.require_intact_outputs([artifacts.PRODUCTS, artifacts.VOCABULARY])
    return run
