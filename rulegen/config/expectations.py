"""Settings for the expectations that analysts add to a run's data checks."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, model_validator

from rulegen.config.section import SettingsSection

TABLE_COLUMNS = {
    "catalogue": ["products", "labelled", "links", "scenes"],
    "scenes": ["scene", "links"],
    "properties": ["property", "products", "null_rate", "values"],
}
"""The columns of each table but `products`, whose columns depend on the catalogue."""
COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
# Great Expectations evaluates a row condition as an expression. rulegen sets the others itself.
_RESERVED_ARGUMENTS = frozenset(
    [
        "row_condition",
        "condition_parser",
        "meta",
        "id",
        "batch_id",
        "result_format",
        "catch_exceptions",
        "windows",
        "severity",
        "rendered_content",
    ]
)


class ExpectationSettings(SettingsSection):
    """One `[[guard.expectations]]` table. Its other keys are the arguments of `type`."""

    model_config = ConfigDict(extra="allow")

    type: str
    """A built-in type of Great Expectations, such as `expect_column_values_to_be_between`."""
    table: Literal["products", "catalogue", "scenes", "properties"] = "products"
    blocking: bool = True
    """Whether failing stops the run. Otherwise it is a warning."""
    description: str | None = None
    """The name of the check in messages and in the report."""

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def columns(self) -> list[str]:
        """The columns whose values the expectation reads."""
        values = [self.arguments[name] for name in COLUMN_ARGUMENTS if name in self.arguments]
        if self.type == "expect_table_columns_to_match_ordered_list":
            return []
        return [
            name for value in values for name in (value if isinstance(value, list) else [value])
        ]

    @model_validator(mode="after")
    def _validate_arguments(self) -> Self:
        if reserved_names := sorted(self.arguments.keys() & _RESERVED_ARGUMENTS):
            raise ValueError(f"the argument {reserved_names[0]} is not supported")
        if _has_reference(self.arguments):
            raise ValueError("arguments are literal values, without $PARAMETER or an external $ref")
        for name in self.columns:
            if not isinstance(name, str):
                raise ValueError("a column name is text in quotes")
            if self.table in TABLE_COLUMNS and name not in TABLE_COLUMNS[self.table]:
                names = ", ".join(TABLE_COLUMNS[self.table])
                raise ValueError(f"the table {self.table} has no column {name}, only {names}")
        return self


def _has_reference(value: Any) -> bool:
    """Return whether `value` holds an expression to evaluate, or a JSON Schema to download."""
    if isinstance(value, dict):
        return any(
            key == "$PARAMETER"
            or (key in ("$ref", "$dynamicRef") and not str(item).startswith("#"))
            or _has_reference(item)
            for key, item in value.items()
        )
    if isinstance(value, str) and value.lstrip().startswith("{"):
        return "$ref" in value or "$PARAMETER" in value
    return isinstance(value, list) and any(map(_has_reference, value))
