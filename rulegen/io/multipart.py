"""Opens an export that is split into several files: a directory or a ZIP archive of tables."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from upath import UPath

from rulegen.config import limits
from rulegen.errors import CatalogueError
from rulegen.io.files import (
    READ_ERRORS,
    InputFile,
    get_max_decompressed_size,
    list_zip_members,
    open_input_file,
    parse_input_path,
)
from rulegen.text.formatting import format_name_list

_TABLE_NAME_PATTERNS = [
    re.compile(rf"(?i).*\.(?:{suffixes})(?:\.(?:gz|bz2|xz|zst|zip))?")
    for suffixes in ("csv|tsv", "xlsx?|ods", "txt")
]
"""In order of preference, so that a README.txt beside CSV files is not read."""
_MAX_FILE_COUNT = 10_000


def list_data_files(directory: UPath) -> list[UPath]:
    """Return the non-empty files under `directory`, sorted, except those that Spark would hide."""

    def is_hidden(path: UPath) -> bool:
        return any(part.startswith((".", "_")) for part in path.parts[len(directory.parts) :])

    paths = (path for path in directory.rglob("*") if not is_hidden(path) and path.is_file())
    return sorted((path for path in paths if path.stat().st_size), key=str)


def select_table_files(names: list[str]) -> list[str]:
    """Return the `names` of tables, in natural order: `export_2.csv` precedes `export_10.csv`."""
    groups = (list(filter(pattern.fullmatch, names)) for pattern in _TABLE_NAME_PATTERNS)
    return sorted(
        next(filter(None, groups), []),
        key=lambda name: re.sub(r"\d+", lambda match: match[0].zfill(20), name),
    )


@contextmanager
def open_export_files(location: str | Path | UPath) -> Iterator[tuple[list[InputFile], list[str]]]:
    """Yield the files to read at `location`, and the names of the other files there.

    `location` is a single file, or a directory or a ZIP archive of tables.
    """
    path = parse_input_path(location)
    with ExitStack() as stack:
        if path.is_dir():
            paths_by_name = {
                "/".join(file.parts[len(path.parts) :]): file for file in list_data_files(path)
            }
            names = list(paths_by_name)
            table_names = select_table_files(names)
            files = [
                stack.enter_context(open_input_file(paths_by_name[name])) for name in table_names
            ]
        else:
            file = stack.enter_context(open_input_file(location, allows_archive=True))
            names = list_zip_members(file) or []
            table_names = select_table_files(names)
            files = _extract_tables(file, names, stack) if names else [file]
        yield files, sorted(set(names) - set(table_names))


def _extract_tables(file: InputFile, names: list[str], stack: ExitStack) -> list[InputFile]:
    """Return the tables among the members `names` of `file`, extracted until `stack` closes."""
    table_names = select_table_files(names)
    if not 0 < len(table_names) <= _MAX_FILE_COUNT:
        raise CatalogueError(
            f"{file.name} holds {len(names):,} files: {format_name_list(names)}. An archive must "
            f"hold one file, or 1 to {_MAX_FILE_COUNT:,} tables with one header. Extract it, and "
            "pass the file with the products."
        )
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rulegen-")))
    tables = []
    try:
        with zipfile.ZipFile(file.path) as archive:
            # `zipfile` never returns more than a member's stated size.
            if sum(
                archive.getinfo(name).file_size for name in table_names
            ) > get_max_decompressed_size(file):
                raise CatalogueError(
                    f"{file.name} decompresses to more than {limits.MAX_COMPRESSION_RATIO} times "
                    "its size, which is the limit. If it is a catalogue, extract it first."
                )
            for index, name in enumerate(table_names):
                table = InputFile(f"{file.name}/{name}", directory / str(index))
                with archive.open(name) as source, table.path.open("wb") as destination:
                    shutil.copyfileobj(source, destination)
                tables.append(table)
    except READ_ERRORS as error:
        raise CatalogueError(
            f"{file.name} cannot be read: {error}. Copy or export it again."
        ) from error
    return tables
