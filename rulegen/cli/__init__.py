"""The `rulegen` command: option parsing and printing only."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from rulegen.cli.signals import run_interruptibly
from rulegen.console import print_log_records, print_status
from rulegen.errors import RulegenError

# For each command, "module:attribute" of its function or Typer group, in the order of --help.
COMMANDS = {
    "demo": "run:run_demo_shop",
    "inspect": "inspect:print_catalogue_summary",
    "run": "run:learn_rules",
    "review": "review:serve_review_app",
    "rules": "rules:print_rules",
    "approve": "rules:approve_rules",
    "reject": "rules:reject_rules",
    "retire": "rules:retire_rules",
    "import": "rule_import:import_rules",
    "explain": "explain:print_explanation",
    "apply": "apply:write_new_links",
    "evaluate": "apply:print_evaluation",
    "links": "links:list_links",
    "confirm": "links:confirm_predicted_links",
    "reinstate": "links:reinstate_removed_links",
    "exempt": "links:exempt_link",
    "label": "label:app",
    "monitor": "label:print_live_precision",
    "scene": "scene:app",
    "sql": "sql:execute_query",
    "export": "export:export_rules",
    "graph": "graph:app",
    "recommend": "recommend:app",
    "runs": "runs:app",
    "accounts": "accounts:app",
    "stage": "run:run_stage",
    "benchmark": "benchmark:run_benchmark",
    "synth": "synth:generate_catalogue",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or else in `sys.argv`, and return its exit status.

    The status is 1 for an error that the user can fix, and 2 for a usage error. Without
    `arguments`, the command owns the process, and installs its signal handlers.
    """
    if arguments is not None:
        return _run_command(arguments)
    _optimise_startup()
    return run_interruptibly(lambda: _run_command(sys.argv[1:]))


def _run_command(arguments: Sequence[str]) -> int:
    """Run the command in `arguments`, print any expected error, and return the exit status."""
    # Importing only the requested command keeps the start-up time low.
    is_known_command = bool(arguments) and arguments[0] in COMMANDS
    app = build_app([arguments[0]] if is_known_command else list(COMMANDS))
    try:
        with print_log_records():
            app(list(arguments), prog_name="rulegen")
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except (RulegenError, OSError) as error:
        from rulegen.config.secrets import redact_secrets

        print_status(f"Error: {redact_secrets(str(error))}")
        return 1
    return 0


def build_app(command_names: Sequence[str]) -> typer.Typer:
    """Return a Typer application with `command_names`, which are keys of `COMMANDS`."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_parse_global_options)
    for name in command_names:
        module, _, attribute = COMMANDS[name].partition(":")
        command = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _optimise_startup() -> None:
    """Change process-wide settings that slow down imports. Only for a standalone process."""
    # Imports allocate many long-lived objects, which the garbage collector would scan repeatedly.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # pydantic would otherwise scan every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"rulegen {version('rulegen')}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Learn short rules that attach a shop's products to scenes, review them, and apply them.

    Start with `rulegen demo`, or `rulegen run CATALOGUE`.
    """
