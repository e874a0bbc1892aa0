"""Calls rulegen's command line and review app in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi.testclient import TestClient

from rulegen.cli import main
from rulegen.review.snapshot import SnapshotCache
from rulegen.review.web.access import AccessPolicy
from rulegen.review.web.app import create_app
from rulegen.store import Store
from rulegen.workspace import Workspace


class CommandError(Exception):
    """A command exited with a status other than 0. The message is its standard error."""


@dataclass(frozen=True)
class Client:
    workspace: Path

    def run_command(self, *arguments: object) -> str:
        """Return the standard output of `rulegen` with `arguments`, or raise `CommandError`."""
        with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
            exit_status = main([*map(str, arguments), f"--workspace={self.workspace}"])
        if exit_status:
            raise CommandError(stderr.getvalue())
        return stdout.getvalue()

    def read_json(self, *arguments: object) -> Any:
        return json.loads(self.run_command(*arguments, "--format=json"))

    def fetch_overview(self) -> str:
        """Start the review app as `rulegen review` does, and return its overview page."""
        workspace = Workspace(self.workspace)
        with Store.open(workspace, create=False) as store:
            app = create_app(
                SnapshotCache(workspace, store), AccessPolicy(local_reviewer="reviewer")
            )
            with TestClient(app, "http://localhost", client=("127.0.0.1", 50000)) as client:
                return client.get("/overview").raise_for_status().text
