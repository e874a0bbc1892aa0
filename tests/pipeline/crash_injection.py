"""`rulegen`, in a process that is killed in the middle of the stage named by the first argument."""

import os
import signal
import sys
from pathlib import Path

from sqlalchemy import Engine, event

from rulegen.cli import main

stage, *arguments = sys.argv[1:]
CRASH_FILE_BY_STAGE = {
    "prepare": "sample.npz",  # After its Parquet directories.
    "validate": "checks.json",
    "classify": "classifier.json",
    "mine": "proposals.npz",
    "measure": "counts.json",
    "select": "selection.json",
    "report": "report.html",
}


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def kill_before_rename(event_name, event_arguments):
    if event_name == "os.rename" and Path(event_arguments[1]).name == CRASH_FILE_BY_STAGE.get(
        stage
    ):
        kill_process()


@event.listens_for(Engine, "before_cursor_execute")
def kill_during_publication(_connection, _cursor, statement, *_):
    if stage == "publish" and statement.startswith("INSERT INTO publications"):
        kill_process()


if stage == "classify":
    import great_expectations  # noqa: F401 (once it is loaded, this process trains)

sys.addaudithook(kill_before_rename)
main(arguments)
