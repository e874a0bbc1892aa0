"""`rulegen accounts`: the users of the review app."""

import sys
from typing import Annotated

import typer

from rulegen.cli.options import FormatOption, WorkspaceOption, open_store
from rulegen.cli.output import print_rows
from rulegen.console import print_status

app = typer.Typer(help="Who may sign in to the review app.", no_args_is_help=True)

NameArgument = Annotated[str, typer.Argument(help="The name that decisions are recorded under.")]


@app.command("add")
def add_account(
    name: NameArgument,
    password_from_stdin: Annotated[
        bool, typer.Option("--password-stdin", help="Read the password from standard input.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="If the account exists, replace its password.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Add an account, or with --replace change its password."""
    from rulegen.store.accounts import (
        AccountRepository,
        build_account_exists_error,
        validate_account_name,
    )

    validate_account_name(name)
    with open_store(workspace) as store:
        repository = AccountRepository(store.database)
        existing_names = repository.list_accounts()
        if password_from_stdin:
            password = sys.stdin.readline().rstrip("\r\n")
        elif name in existing_names and not replace:
            raise build_account_exists_error(name)
        else:
            password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
        # A container repeats this command at each start, which must not sign anybody out.
        if name in existing_names and repository.has_password(name, password):
            print_status(f"{name} already has this password. Nothing was changed.")
            return
        repository.set_password(name, password, replace)
    if name in existing_names:
        print_status(f"Replaced the password of {name}, and ended their sessions.")
    else:
        notice = "" if existing_names else " From its next start, the app asks everybody to."
        print_status(f"{name} can sign in.{notice}")


@app.command("remove")
def remove_account(name: NameArgument, workspace: WorkspaceOption = None) -> None:
    """Remove an account and sign it out. Its decisions and scores stay."""
    from rulegen.store.accounts import AccountRepository

    with open_store(workspace) as store:
        AccountRepository(store.database).remove(name)
    print_status(f"Removed {name}.")


@app.command("list")
def list_accounts(workspace: WorkspaceOption = None, format: FormatOption = "table") -> None:
    """List the accounts."""
    from rulegen.store.accounts import AccountRepository

    with open_store(workspace) as store:
        password_times = AccountRepository(store.database).list_accounts()
    rows = [{"name": name, "password_set_at": time} for name, time in password_times.items()]
    print_rows(rows, format, ["name", "password_set_at"])
    if not rows:
        print_status("There is no account. Add one with `rulegen accounts add NAME`.")
