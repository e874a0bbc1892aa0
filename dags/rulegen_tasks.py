"""What the DAGs share: their assets, and an operator that runs one rulegen command."""

import os
import shlex
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

CATALOGUE = Asset("rulegen_catalogue")
NEW_PRODUCTS = Asset("rulegen_new_products")
RULES = Asset("rulegen_rules")
LINKS = Asset("rulegen_links")

# The delay between retries is Airflow's setting [core] default_task_retry_delay.
DEFAULT_ARGS = {"owner": "rulegen", "retries": 2, "execution_timeout": timedelta(minutes=15)}
JOBS_DIRECTORY = Path(__file__).resolve().parents[1] / "jobs"


def get_setting(name: str, default: str = "") -> str:
    """Return the variable RULEGEN_<name>, or `default` if it is unset or empty, as in Compose."""
    return os.environ.get(f"RULEGEN_{name}") or default


class RulegenOperator(BaseOperator):
    """Runs `rulegen COMMAND ARGUMENTS` without a shell, in a subprocess that a timeout can end.

    A command with a `job` in jobs/ goes through RULEGEN_SPARK_SUBMIT, if that is set. `arguments`
    that render as empty strings are omitted. Unless `retry_user_errors` is true, exit status 1
    fails the task without a retry.
    """

    template_fields = ("arguments",)

    def __init__(
        self,
        *,
        command: Sequence[str],
        arguments: Sequence[str],
        job: str | None = None,
        retry_user_errors: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.command = command
        self.arguments = arguments
        self.job = job
        self.retry_user_errors = retry_user_errors
        self.hook: SubprocessHook | None = None

    def execute(self, context: Context) -> None:
        workspace = get_setting("WORKSPACE")
        # A task runs in a temporary directory, so a relative workspace would be deleted with it.
        if "://" not in workspace and not Path(workspace).expanduser().is_absolute():
            raise AirflowFailException(
                "Set RULEGEN_WORKSPACE, in Airflow's environment, to an absolute path or a URL."
            )
        python = get_setting("PYTHON", sys.executable)
        command = [*self._build_command(python), *filter(None, self.arguments)]
        interpreter_variables = dict.fromkeys(["PYSPARK_DRIVER_PYTHON", "PYSPARK_PYTHON"], python)
        self.hook = SubprocessHook()
        exit_status, last_line = self.hook.run_command(
            command, env=interpreter_variables | dict(os.environ)
        )
        if exit_status == 1 and not self.retry_user_errors:
            raise AirflowFailException(last_line)
        if exit_status:
            raise RuntimeError(f"rulegen ended with status {exit_status}. See its output above.")

    def on_kill(self) -> None:
        if self.hook:
            self.hook.send_sigterm()

    def _build_command(self, python: str) -> list[str]:
        """Return the command line without `arguments`, for the interpreter `python`."""
        if self.job and (submit_command := get_setting("SPARK_SUBMIT")):
            return [
                *shlex.split(submit_command),
                f"{get_setting('JOBS', str(JOBS_DIRECTORY))}/{self.job}.py",
            ]
        return [python, "-m", "rulegen", *self.command]
