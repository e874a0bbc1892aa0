"""The formats of a catalogue's structured columns. They are stored in each run's `recipe.json`."""

from pydantic import BaseModel, Field

FALSE_FLAG = "no"
"""The plain value of a false cell in a yes/no scene column. A true cell becomes the scene."""


class JsonFormat(BaseModel):
    """A column of JSON, Python or Ruby literals."""

    qualified_keys: list[str] = []
    """The normalised keys that another column also has. They are prefixed with the column name."""
    has_identifier_keys: bool = False
    """Whether its objects map identifiers, such as SKUs, to values. The keys are then ignored."""


class NameValueFormat(BaseModel):
    """A column of lists such as `Fabric:Wool, Fit:Slim`."""

    delimiter: str = ":"
    """The character between a name and its value."""
    trailing_field_count: int = 0
    """The number of integer fields after each value, such as PrestaShop's position."""


class PathFormat(BaseModel):
    """A column of paths such as `Men > Shoes > Boots`."""

    delimiter: str
    """The text between two levels: `/`, or `>` for any arrow."""
    separators: list[str]
    """The separators between the paths of one cell."""
    has_level_properties: bool = True
    """Whether each level becomes a property. In a scene column that would leak the labels."""
    depth: int | None = None
    """The number of levels that the column's own values keep. None keeps all."""


class StructuredColumns(BaseModel):
    """The format of each structured column, by normalised name. Released runs have none."""

    json_columns: dict[str, JsonFormat] = {}
    name_value_columns: dict[str, NameValueFormat] = {}
    path_columns: dict[str, PathFormat] = {}
    flag_columns: dict[str, str] = {}
    """The display name of the scene of each yes/no scene column."""
    retained_columns: list[str] = []
    """The JSON and name:value columns whose unexpanded cells also become pairs."""
    scene_columns: list[str] = []
    """The columns that hold scenes. An entry with such a name is prefixed with its own column."""
    derived_properties: set[str] = Field(set(), exclude=True)
    """The properties of the current file that are no column of it. Never stored."""

    def get_container_names(self) -> set[str]:
        """Return the names of the columns that hold other properties."""
        return {*self.json_columns, *self.name_value_columns}

    def get_column_names(self) -> set[str]:
        """Return the names of all structured columns."""
        return {*self.get_container_names(), *self.path_columns, *self.flag_columns}
