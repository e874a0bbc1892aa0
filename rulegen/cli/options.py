"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rulegen.workspace import DEFAULT_WORKSPACE, Workspace

if TYPE_CHECKING:
    from rulegen.store import Store


def _build_reader_option(name: str, metavar: str, description: str) -> Any:
    panel = "Reading the catalogue"
    return typer.Option(
        name, metavar=metavar, help=description, rich_help_panel=panel, show_default=False
    )


CatalogueArgument = Annotated[
    str,
    typer.Argument(
        metavar="CATALOGUE",
        help="A CSV, TSV, XLSX, JSON Lines or Parquet file, a directory, or table:NAME.",
        show_default=False,
    ),
]
ScenesOption = Annotated[
    list[str] | None,
    _build_reader_option(
        "--scenes",
        "COLUMN",
        "The property that holds scenes. Can repeat. "
        "Narrow it as 'Tags=Camping,Office', 'Tags=scene:*' or 'Tags=!WEEK*'. "
        "'Category@2' takes two levels of a path.",
    ),
]
IdColumnOption = Annotated[
    str | None, _build_reader_option("--id-column", "COLUMN", "The column of product ids.")
]
TitleColumnOption = Annotated[
    str | None, _build_reader_option("--title-column", "COLUMN", "The column of titles.")
]
LinksOption = Annotated[
    str | None,
    _build_reader_option("--links", "FILE", "A second file of product ids and their scenes."),
]
EncodingOption = Annotated[
    str | None, _build_reader_option("--encoding", "NAME", "Such as gb18030 or cp1252.")
]
DelimiterOption = Annotated[
    str | None, _build_reader_option("--delimiter", "CHARACTER", "Such as ';' or tab.")
]
DecimalOption = Annotated[
    str | None, _build_reader_option("--decimal", "MARK", "The decimal mark: '.' or ','.")
]
SheetOption = Annotated[
    str | None, _build_reader_option("--sheet", "NAME", "The sheet of a workbook.")
]


def build_reader_overrides(**options: str | list[str] | None) -> dict[str, Any]:
    """Return the non-empty `options` by dotted settings key. Each is named after its setting."""
    return {f"catalogue.{name}": value for name, value in options.items() if value}


OutputFormat = Literal["table", "csv", "json"]

WorkspaceOption = Annotated[
    str | None,
    typer.Option(
        "--workspace",
        metavar="DIR",
        envvar="RULEGEN_WORKSPACE",
        show_default=DEFAULT_WORKSPACE,
        help="The directory, or object-store URL, that holds the runs and the store.",
    ),
]
FormatOption = Annotated[OutputFormat, typer.Option("--format", help="How to print the result.")]
ConfigOption = Annotated[
    str | None,
    typer.Option(
        "--config", metavar="FILE", envvar="RULEGEN_CONFIG", help="A TOML file of settings."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, over the file's. Can repeat."),
]
SeedOption = Annotated[
    int | None, typer.Option("--seed", metavar="N", help="The same seed gives the same result.")
]
RestartOption = Annotated[
    bool,
    typer.Option("--restart", help="Do not resume from the checkpoints of a previous attempt."),
]
ReviewerOption = Annotated[
    str | None,
    typer.Option(
        "--reviewer",
        metavar="NAME",
        envvar="RULEGEN_REVIEWER",
        show_default="your login",
        help="Whose decision it is.",
    ),
]
CommentOption = Annotated[
    str, typer.Option("--comment", metavar="TEXT", show_default=False, help="Why. It is kept.")
]


def add_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate `command` with the catalogue reader's options, such as --scenes.

    `command` receives their values as settings overrides, in its parameter `reader_overrides`.
    """
    options = {
        "scenes": ScenesOption,
        "id_column": IdColumnOption,
        "title_column": TitleColumnOption,
        "links": LinksOption,
        "encoding": EncodingOption,
        "delimiter": DelimiterOption,
        "decimal": DecimalOption,
        "sheet": SheetOption,
    }

    @functools.wraps(command)
    def call_with_overrides(**arguments: Any) -> None:
        option_values = {name: arguments.pop(name) for name in options}
        command(reader_overrides=build_reader_overrides(**option_values), **arguments)

    parameters = dict(inspect.signature(command).parameters)
    del parameters["reader_overrides"]
    for name, option in options.items():
        keyword_only = inspect.Parameter.KEYWORD_ONLY
        parameters[name] = inspect.Parameter(name, keyword_only, default=None, annotation=option)
    call_with_overrides.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    call_with_overrides.__annotations__ = {
        name: parameter.annotation for name, parameter in parameters.items()
    }
    return call_with_overrides


def open_store(workspace: str | None) -> Store:
    """Open the existing store of the location `workspace`, for use as a context manager."""
    from rulegen.store import Store

    return Store.open(Workspace(workspace), create=False)
