"""Imports a shop's hand-written rules from a table, and measures them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, product
from typing import Any, NamedTuple

from rulegen.catalogue.quantities import group_by_decimal_mark
from rulegen.catalogue.schema import PropertySchema
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import RulegenError
from rulegen.i18n.messages import LocalisedError, LocalisedMessage
from rulegen.io.files import open_input_file
from rulegen.io.tables import read_table
from rulegen.io.writers import unescape_formula
from rulegen.review.clauses import (
    CLAUSE_SEPARATOR,
    EXCEPTION_SEPARATOR,
    SET_PATTERNS,
    mask_literals,
)
from rulegen.review.condition_parsing import Clause, ConditionParser
from rulegen.review.exported_rules import find_rule_by_id, read_rule_objects
from rulegen.review.import_columns import (
    ENABLEMENT_ROLES,
    ColumnRole,
    classify_columns,
    is_disabling_cell,
    is_exported_table,
    is_rule_table_header,
)
from rulegen.review.parsing import (
    build_rule,
    format_spelling_hint,
    iter_property_value_splits,
    split_word_condition,
)
from rulegen.review.product_index import ProductIndex
from rulegen.review.spreadsheet_errors import ERROR_VALUE_PATTERN, find_workbook_errors
from rulegen.review.vocabulary import RunVocabulary
from rulegen.rules.condition import Condition
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.store import Store
from rulegen.store.current_run import open_current_run
from rulegen.store.listing import RULE_COLUMNS
from rulegen.text.normalisation import clean_text, normalise_text
from rulegen.workspace import Workspace

MAX_IMPORTED_RULES = 5_000
MAX_ALTERNATIVES = 100
_MAX_BODY_SPLITS = 20
_MAX_INSPECTED_CELLS = 100

_ARROW_PATTERN = re.compile(r"=>|→|⇒")
_ALTERNATIVE_SEPARATOR = re.compile(r"[|、]")
_INDEX_COLUMN = "Unnamed: 0"
"""The row numbers that pandas writes under an empty header."""

_METRIC_COLUMNS = ["hits", "matches", "confidence", "head_coverage"]
IMPORT_RESULT_COLUMNS = ["row", "id", "status", *_METRIC_COLUMNS, "rule"]


@dataclass
class ImportedRow:
    row_number: int
    """Its line in the file, or its row in the sheet."""
    rules: list[tuple[Rule, RuleCounts]] = field(default_factory=list)
    """One rule per combination of the alternatives in its cells."""
    warnings: list[LocalisedMessage] = field(default_factory=list)
    error: LocalisedMessage | None = None
    is_disabled: bool = False
    """Whether the table disables the row, so that the import never approves its rules."""


class _RuleTable(NamedTuple):
    header: list[str]
    records: dict[int, dict[str, str]]
    """By row number."""
    delimiter: str
    workbook_errors: Mapping[int, str]
    """The error value of a cell, by row number."""


def _load_rule_table(path: str, settings: CatalogueSettings) -> _RuleTable:
    """Return the table at `path`, with at most one record more than `MAX_IMPORTED_RULES`."""
    with open_input_file(path) as file:
        objects = read_rule_objects(file, settings.encoding, MAX_IMPORTED_RULES + 1)
        if objects is not None:
            header = list(objects[0]) if objects else ["rule"]
            return _RuleTable(header, dict(enumerate(objects, 1)), "", {})
        table = read_table(file, settings, is_rule_table_header)
        if not table.has_expected_header and table.grid.delimiter == "|" and not settings.delimiter:
            # In a table of one column, a | separates alternative values.
            return _load_rule_table(path, settings.model_copy(update={"delimiter": ","}))
        if not is_rule_table_header(table.header):
            return _RuleTable(table.header, {}, table.grid.delimiter, {})
        records = {
            row_number: {name: unescape_formula(cell) for name, cell in record.items()}
            for row_number, record in islice(table.iter_records(), MAX_IMPORTED_RULES + 1)
        }
        workbook_errors = find_workbook_errors(file, table.grid, max(records)) if records else {}
    return _RuleTable(table.header, records, table.grid.delimiter, workbook_errors)


def read_rule_table(
    index: ProductIndex, path: str, settings: CatalogueSettings
) -> list[ImportedRow]:
    """Parse the table at `path`, and measure its rules on `index`. Invalid rows get an `error`."""
    header, records, delimiter, workbook_errors = _load_rule_table(path, settings)
    if not is_rule_table_header(header):
        raise LocalisedError(
            "The first row must name the columns: “scene” and “body”, “rule” alone, "
            "or “scene” and one for each property."
        )
    if not records:
        raise LocalisedError("The table has a header and no rules.")
    row_parser = _RowParser(index.vocabulary, header, list(records.values()))
    decimal_mark = settings.decimal or _detect_decimal_mark(
        delimiter, row_parser, list(records.values())
    )
    rows, rule_count = [], len(records)
    for row_number, record in records.items():
        parser, row = ConditionParser(index.vocabulary, decimal_mark), ImportedRow(row_number)
        try:
            if error_value := workbook_errors.get(row_number) or row_parser.find_error_value(
                record
            ):
                raise LocalisedError(
                    "A cell holds “{text}” instead of a value. Correct it in the spreadsheet.",
                    text=error_value,
                )
            row.is_disabled = row_parser.is_disabled_row(parser, record)
            row.rules = [
                (rule, index.measure_rule(rule)) for rule in row_parser.parse_rules(parser, record)
            ]
            row.warnings = list({warning.render(): warning for warning in parser.warnings}.values())
            rule_count += len(row.rules) - 1
        except LocalisedError as row_error:
            row.error = row_error.message
        if rule_count > MAX_IMPORTED_RULES:
            raise LocalisedError(
                "A table can hold {max_count} rules at most. Split it.",
                max_count=MAX_IMPORTED_RULES,
            )
        rows.append(row)
    return rows


class StoredImport(NamedTuple):
    rule_count: int
    """The table's distinct rules, except the refused ones."""
    refused_count: int
    """Its rules that a reviewer has rejected or retired. They keep that status."""
    action_id: str | None
    """Undoes the approval, if any rule was approved."""


def store_imported_rules(
    store: Store, rows: Sequence[ImportedRow], author: str, approve: bool
) -> StoredImport:
    """Store the rules of `rows` as written by `author`, except those that a reviewer refused.

    With `approve`, approve those that are candidates and that no row disables.
    """
    counts_by_rule = {rule: counts for row in rows for rule, counts in row.rules}
    disabled_ids = {rule.id for row in rows if row.is_disabled for rule, _ in row.rules}
    with store.database.group_writes():
        refused = {stored.rule for stored in store.rules.list_current(["rejected", "retired"])}
        entries = [entry for entry in counts_by_rule.items() if entry[0] not in refused]
        approved_ids = [
            stored.id
            for stored in store.rules.add_all(entries, author)
            if approve and stored.status == "candidate" and stored.id not in disabled_ids
        ]
        action_id = store.reviews.decide(approved_ids, "approved", author) if approved_ids else None
    return StoredImport(len(entries), len(counts_by_rule) - len(entries), action_id)


def _detect_decimal_mark(
    delimiter: str, row_parser: _RowParser, records: Sequence[Mapping[str, str]]
) -> str | None:
    """Return the decimal mark of the ranges in `records`, or None if the evidence conflicts."""
    parser = ConditionParser(row_parser.vocabulary)
    for record in records:
        with suppress(LocalisedError):
            row_parser.parse_rules(parser, record)
    evidence = group_by_decimal_mark(parser.range_bound_texts)
    if evidence["."] and evidence[","]:
        return None
    if evidence[","]:
        return ","
    if evidence["."] or row_parser.is_exported:
        return "."
    # Spreadsheets delimit with semicolons where the comma is the decimal mark.
    catalogue_mark = row_parser.vocabulary.schema.decimal
    delimiter_mark = {";": ",", ",": "."}.get(delimiter, catalogue_mark)
    return catalogue_mark if delimiter_mark == catalogue_mark else None


class _RowParser:
    """Parses records into rules. Each filled cell is used, is metadata, or raises an error."""

    def __init__(
        self, vocabulary: RunVocabulary, header: list[str], records: Sequence[Mapping[str, str]]
    ) -> None:
        self.vocabulary = vocabulary
        self.is_exported = is_exported_table(header)
        roles = classify_columns(
            header,
            {*vocabulary.property_names, *vocabulary.numeric_property_names},
            lambda column: _has_conditions(vocabulary, column, records),
        )
        first_cells = [record[header[0]] for record in records]
        if header[0] == _INDEX_COLUMN and first_cells == list(map(str, range(len(records)))):
            roles[_INDEX_COLUMN] = ColumnRole.METADATA
        # A flag column that no row fills disables no row.
        self.roles = {
            column: role
            for column, role in roles.items()
            if any(clean_text(record[column]) for record in records)
        }

    def find_error_value(self, record: Mapping[str, str]) -> str | None:
        """Return a spreadsheet error value of `record`. A note may mention one in a sentence."""
        for column, role in self.roles.items():
            find_error = (
                ERROR_VALUE_PATTERN.fullmatch
                if role is ColumnRole.METADATA
                else ERROR_VALUE_PATTERN.search
            )
            if error := find_error(clean_text(record[column])):
                return error[0]
        return None

    def is_disabled_row(self, parser: ConditionParser, record: Mapping[str, str]) -> bool:
        """Return whether a status or flag disables `record`. If so, warn in `parser`."""
        disabling_columns = [
            column
            for column, role in self.roles.items()
            if role in ENABLEMENT_ROLES
            and is_disabling_cell(column, role, clean_text(record[column]))
        ]
        if disabling_columns:
            parser.warnings.append(
                LocalisedMessage(
                    "The column “{column}” disables this row, so the import does not approve it.",
                    column=disabling_columns[0],
                )
            )
        return bool(disabling_columns)

    def parse_rules(self, parser: ConditionParser, record: Mapping[str, str]) -> list[Rule]:
        """Return a rule for each combination of the alternatives in `record`."""
        if rule := self._parse_unedited_rule(parser, record):
            return [rule]
        scenes, row_clauses = [], []
        for column, role in self.roles.items():
            if not (cell := clean_text(record[column])):
                continue
            if role is ColumnRole.SCENE:
                scenes.append(cell)
            elif role is ColumnRole.BODY:
                # Not `cell`, which has lost the line breaks that separate conditions.
                body, scene = _split_scene(parser, record[column])
                row_clauses += parser.split_clauses(body)
                scenes += [scene] if scene else []
            elif role is ColumnRole.TITLE:
                row_clauses += parser.split_clauses(f"title has {cell}", EXCEPTION_SEPARATOR)
            elif role is ColumnRole.PROPERTY:
                text = _format_property_condition(parser, column, cell)
                row_clauses += parser.split_clauses(text, EXCEPTION_SEPARATOR)
            else:
                self._check_ignorable(parser, column, cell)
        if len(set(map(normalise_text, scenes))) > 1:
            raise LocalisedError(
                "“{text}” names several scenes. Write one rule for each.", text=", ".join(scenes)
            )
        scene, bodies = scenes[0] if scenes else "", _parse_bodies(parser, row_clauses)
        return list(dict.fromkeys(build_rule(parser, scene, body) for body in bodies))

    def _parse_unedited_rule(
        self, parser: ConditionParser, record: Mapping[str, str]
    ) -> Rule | None:
        """Return the rule of `record` if `export` wrote it and no condition has changed since."""
        if not (self.is_exported and {"scene", "body"} <= record.keys()) or any(
            clean_text(record[column])
            for column, role in self.roles.items()
            if column not in RULE_COLUMNS and role is not ColumnRole.METADATA
        ):
            return None
        exact_parser = ConditionParser(self.vocabulary)
        if rule := find_rule_by_id(exact_parser, record["id"], record["scene"], record["body"]):
            parser.warnings += exact_parser.warnings
            return build_rule(parser, rule.shown_scene, rule.body)
        return None

    def _check_ignorable(self, parser: ConditionParser, column: str, cell: str) -> None:
        """Raise if `cell`, in a `column` that holds no conditions, could be a condition."""
        name = normalise_text(column)
        if self.roles[column] is ColumnRole.UNKNOWN:
            if name in self.vocabulary.dropped_properties:
                parser.resolve_property(column)  # Raises, with the reason.
            raise LocalisedError(
                "The column “{column}” is not understood.{hint} "
                "Name it after a property, or “note” if it holds no condition.",
                column=column.strip(),
                hint=format_spelling_hint(name, self.vocabulary.property_names),
            )
        if self.is_exported or name not in self.vocabulary.property_names:
            return
        texts = _expand_alternatives(parser, f"{column}={cell}")
        if any(map(parser.find_known_pair, texts)) or parser.is_range(f"{column} {cell}"):
            raise LocalisedError(
                "The column “{column}” is also a property, so “{text}” could be a condition. "
                "Write the condition in the body, or rename the column.",
                column=column.strip(),
                text=cell,
            )


def _has_conditions(
    vocabulary: RunVocabulary, column: str, records: Sequence[Mapping[str, str]]
) -> bool:
    """Return whether `column`, which is named like a property, holds conditions and not values."""
    parser = ConditionParser(vocabulary)
    cells = dict.fromkeys(filter(None, (clean_text(record[column]) for record in records)))
    for cell in islice(cells, _MAX_INSPECTED_CELLS):
        if parser.find_known_pair(f"{column}={cell}"):
            continue
        with suppress(LocalisedError):
            if any(map(parser.names_property, parser.split_clauses(_split_scene(parser, cell)[0]))):
                return True
    return False


def _split_scene(parser: ConditionParser, text: str) -> tuple[str, str]:
    """Return the body and the scene of `text`.

    An arrow that follows a property is no separator, as in `Price => 50` and `Load=> 10 l`.
    """
    for arrow in islice(_ARROW_PATTERN.finditer(mask_literals(text)), _MAX_BODY_SPLITS):
        body = text[: arrow.start()]
        name = CLAUSE_SEPARATOR.split(body)[-1].removeprefix("NOT ")
        is_property = normalise_text(name) in parser.vocabulary.property_names
        if arrow[0] != "=>" or not (is_property or parser.is_numeric_property(name)):
            return body, clean_text(text[arrow.end() :])
    return text, ""


def _format_property_condition(parser: ConditionParser, column: str, text: str) -> str:
    """Return the condition that the cell `text` denotes in the property column `column`."""
    if normalise_text(column) not in parser.vocabulary.property_names:
        return f"{column} {text}"  # A numeric property, named with its unit.
    display_name = parser.vocabulary.property_names[parser.resolve_property(column)]
    if text == "*":
        return f"has {display_name}"
    if parser.vocabulary.schema.properties.get(
        normalise_text(column), PropertySchema()
    ).has_only_words():
        return f"{display_name} has {text}"
    is_range = not parser.find_known_pair(f"{display_name}={text}") and parser.is_range(
        f"{display_name} {text}"
    )
    return f"{display_name} {text}" if is_range else f"{display_name}={text}"


def _parse_bodies(parser: ConditionParser, row_clauses: Sequence[Clause]) -> list[list[Condition]]:
    """Return a body for each combination of the alternatives in `row_clauses`."""
    alternatives: list[list[list[Condition]]] = []
    for clause in row_clauses:
        previous = [condition for readings in alternatives for condition in readings[0]]
        alternatives.append(
            [parser.parse_clause(item, previous) for item in _list_alternatives(parser, clause)]
        )
    if math.prod(map(len, alternatives)) > MAX_ALTERNATIVES:
        raise LocalisedError(
            "Its alternatives make more than {max_count} rules.", max_count=MAX_ALTERNATIVES
        )
    return [list(chain.from_iterable(combination)) for combination in product(*alternatives)]


def _list_alternatives(parser: ConditionParser, clause: Clause) -> list[Clause]:
    """Return the clauses that each give a rule. In a set or an exception, a | gives no rule."""
    text = clause.text
    is_single_rule = (
        not _ALTERNATIVE_SEPARATOR.search(mask_literals(text))
        or "||" in text
        or clause.is_negated
        or parser.find_known_pair(text)
        or parser.find_negated_text(text) is not None
        or any(pattern.fullmatch(text) for pattern in SET_PATTERNS)
    )
    return [clause] if is_single_rule else list(map(Clause, _expand_alternatives(parser, text)))


def _expand_alternatives(parser: ConditionParser, text: str) -> list[str]:
    """Return the alternatives of `text`: `Fit=Slim|Loose` gives `Fit=Slim` and `Fit=Loose`."""
    first, *others = map(str.strip, _ALTERNATIVE_SEPARATOR.split(text, maxsplit=MAX_ALTERNATIVES))
    word_condition = split_word_condition(first, parser.vocabulary)
    value = (
        word_condition[1]
        if word_condition
        else next((value for _, value in iter_property_value_splits(first)), first)
    )
    return [first, *(first.removesuffix(value) + other for other in others if other)]


class RuleImportRequest(NamedTuple):
    path: str
    approve: bool
    dry_run: bool
    skip_unreadable: bool


def import_rule_file(
    workspace: Workspace,
    store: Store,
    request: RuleImportRequest,
    settings: CatalogueSettings,
    author: str,
    report_warning: Callable[[str], None],
) -> list[dict[str, Any]]:
    """Import the table of `request`, and return a row of `IMPORT_RESULT_COLUMNS` per rule.

    `report_warning` is called with each error and warning of each table row.
    """
    rows = read_rule_table(ProductIndex(open_current_run(workspace, store)), request.path, settings)
    for row in rows:
        for message in [row.error] if row.error else row.warnings:
            report_warning(f"{request.path}, row {row.row_number}: {message.render()}")
    if (error_count := sum(bool(row.error) for row in rows)) and not request.skip_unreadable:
        raise RulegenError(
            f"{error_count:,} of {len(rows):,} rows cannot be read, so nothing was imported. "
            "Fix them, or add --skip-unreadable."
        )
    if not request.dry_run:
        store_imported_rules(store, rows, author, request.approve)
    statuses = {stored.id: stored.status for stored in store.rules.list_current()}
    return [
        {
            "row": row.row_number,
            "id": rule.id,
            "status": statuses.get(rule.id, "new"),
            **{name: getattr(counts, name) for name in _METRIC_COLUMNS},
            "rule": str(rule),
        }
        for row in rows
        for rule, counts in row.rules
    ]
