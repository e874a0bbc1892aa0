"""Classifies the columns of a rule table, and reads those that disable a rule."""

import re
from collections.abc import Callable, Collection
from enum import Enum, auto

from rulegen.i18n.messages import LocalisedError
from rulegen.store.listing import RULE_COLUMNS
from rulegen.text.normalisation import normalise_text


class ColumnRole(Enum):
    SCENE = auto()
    BODY = auto()
    TITLE = auto()
    PROPERTY = auto()
    STATUS = auto()
    ENABLED_FLAG = auto()
    DISABLED_FLAG = auto()
    METADATA = auto()
    """Does not affect which products the rule matches, and is ignored."""
    UNKNOWN = auto()


def _split_names(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")]


def _normalise_header(column: str) -> str:
    """Return `column` without case, separators or a trailing number: `Note_2` is `note`."""
    return " ".join(re.sub(r"[_.:-]|#?(?<!\d)\d+$", " ", normalise_text(column)).split())


_BODY_NAMES = _split_names("body, conditions, condition, rule, pairs, 条件, 规则")
_REMARK_NAMES = _split_names(
    "id, rule id, name, description, note, notes, comment, comments, author, owner, "
    "编号, 名称, 备注"
)
_METADATA_NAMES = _REMARK_NAMES + _split_names(
    "#, no, nr, row, rule name, remark, remarks, reason, source, ticket, priority, reviewer, team, "
    "date, created, created at, created on, created by, added, added on, added by, approved by, "
    "updated, updated at, updated on, updated by, last updated, modified, modified by, "
    "last modified, 序号, 规则名称, 说明, 作者, 负责人, 创建人, 创建时间, 更新时间"
)
# These keep their role even where the catalogue has a property of the same name.
_RESERVED_NAMES = _split_names("scene, scenes, 场景, title, 标题, status, 状态")
_ROLE_NAMES = {
    ColumnRole.METADATA: [*_METADATA_NAMES, *map(_normalise_header, RULE_COLUMNS)],
    ColumnRole.SCENE: _split_names("scene, scenes, 场景"),
    ColumnRole.BODY: _BODY_NAMES,
    ColumnRole.TITLE: _split_names("title, 标题"),
    ColumnRole.STATUS: _split_names("status, state, rule status, 状态"),
    ColumnRole.ENABLED_FLAG: _split_names(
        "active, is active, enabled, is enabled, live, in use, approved, 启用, 是否启用, 生效"
    ),
    ColumnRole.DISABLED_FLAG: _split_names(
        "disabled, is disabled, inactive, paused, archived, deleted, 停用, 禁用"
    ),
}
_ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in names}
ENABLEMENT_ROLES = (ColumnRole.STATUS, ColumnRole.ENABLED_FLAG, ColumnRole.DISABLED_FLAG)

_TRUE_VALUES = _split_names("yes, y, true, 1, on, ✓, ✔, ja, oui, wahr, 是")
_FALSE_VALUES = _split_names("no, n, false, 0, off, -, nein, non, falsch, 否")
_ENABLED_STATUSES = _split_names(
    "candidate, approved, new, active, enabled, live, published, ok, in use, 启用, 生效, 已批准"
)
_DISABLED_STATUSES = _split_names(
    "disabled, inactive, not active, paused, on hold, draft, pending, archived, deleted, expired, "
    "obsolete, deprecated, 停用, 已停用, 禁用, 暂停, 草稿, 失效"
)


def is_rule_table_header(cells: list[str]) -> bool:
    """Return whether `cells` name a scene column or a body column."""
    return any(
        _ROLES.get(normalise_text(cell)) in (ColumnRole.SCENE, ColumnRole.BODY) for cell in cells
    )


def is_exported_table(header: list[str]) -> bool:
    """Return whether `header` is that of a table which rulegen wrote."""
    return {"id", "hits", "matches", "head_coverage"} <= set(header)


def classify_columns(
    header: list[str], properties: Collection[str], has_conditions: Callable[[str], bool]
) -> dict[str, ColumnRole]:
    """Return the role of each column of `header`, given the catalogue's normalised `properties`.

    `has_conditions` decides whether a column such as Body, which is also a property, is a body.
    """
    names = {column: normalise_text(column) for column in header}
    is_exported = is_exported_table(header)
    body_columns = [
        column
        for column, name in names.items()
        if name in _BODY_NAMES and (name not in properties or has_conditions(column))
    ]
    roles = {}
    for column, name in names.items():
        role = _ROLES.get(_normalise_header(column), ColumnRole.UNKNOWN)
        is_flag = role in (ColumnRole.ENABLED_FLAG, ColumnRole.DISABLED_FLAG)
        is_reserved = (
            column in body_columns
            or name in _RESERVED_NAMES
            or (body_columns and (is_flag or _normalise_header(column) in _REMARK_NAMES))
            or (is_exported and name in RULE_COLUMNS)
        )
        if is_exported and column == "conditions":
            roles[column] = ColumnRole.METADATA  # The structured copy of `body`.
        else:
            roles[column] = ColumnRole.PROPERTY if name in properties and not is_reserved else role
    return roles


def is_disabling_cell(column: str, role: ColumnRole, cell: str) -> bool:
    """Return whether `cell`, in a status or flag `column` with this `role`, disables its rule."""
    value = normalise_text(cell)
    if not value:
        return role is ColumnRole.ENABLED_FLAG
    if value in ("rejected", "retired"):
        raise LocalisedError("Its status is “{text}”. Remove the row.", text=cell)
    if value in _ENABLED_STATUSES or value in _DISABLED_STATUSES:
        return value in _DISABLED_STATUSES
    # An x ticks a flag column. As a status it could mean either.
    if value in _TRUE_VALUES or (value == "x" and role is not ColumnRole.STATUS):
        return role is ColumnRole.DISABLED_FLAG
    if value in _FALSE_VALUES:
        return role is not ColumnRole.DISABLED_FLAG
    raise LocalisedError(
        "“{text}” in the column “{column}” is not understood. Write “active” or “disabled”.",
        text=cell,
        column=column,
    )
