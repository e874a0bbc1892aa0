"""Converts an event table into ordered purchase histories, counting the rows that it drops."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rulegen.catalogue.columns import TITLE_COLUMN_NAMES, find_column
from rulegen.config.recommend import EventSettings
from rulegen.errors import CatalogueError
from rulegen.io.continuation import fill_continuation_rows
from rulegen.recommend.event_columns import PRODUCT_TITLE_COLUMN_NAMES
from rulegen.recommend.event_files import STRING_DTYPE, EventTable
from rulegen.recommend.histories import EventLog, PurchaseHistories
from rulegen.recommend.statuses import classify_event_types, get_cancelled_mask
from rulegen.recommend.timestamps import rank_timestamps
from rulegen.training.segments import compute_offsets

MAX_PRODUCT_COUNT = 500_000
_ROUNDED_ID_PATTERN = r"\d(?:[.,]\d+)?[eE]\+\d{2,3}"
_FOOTER_PATTERN = r"(?i)(?:(?:grand |sub)?totals?|sum|合计|总计)\W*"
_ORDER_ID_WIDTH = 16
_SAMPLED_LINE_COUNT = 200_000


def build_event_log(
    table: EventTable, settings: EventSettings, ids_by_reference: Mapping[str, str] | None = None
) -> EventLog:
    """Return the purchases of `table`, grouped into baskets and sorted by user and time.

    `settings` resolves ambiguous dates, statuses and event types. `ids_by_reference` maps the log's
    SKUs and titles to the catalogue's ids. The keys of the result's `counts` are JSON fields.
    """
    events = pd.DataFrame(
        {role: _read_role_column(table, role) for role in ("user", "product", "order")}
    )
    _reject_rounded_ids(table, events)
    if ids_by_reference:
        titles = _read_fallback_titles(table, events["product"])
        titles = titles[titles.isin(ids_by_reference.keys())]
        events.loc[titles.index, "product"] = titles
    times = table.frame[table.columns_by_role["time"]]
    is_typed = pd.api.types.is_numeric_dtype(times) or pd.api.types.is_datetime64_any_dtype(times)
    events["time"] = (
        times
        if is_typed
        else table.get_text_column(table.columns_by_role["time"]).replace("", None)
    )
    events["user"] = normalise_user_ids(events["user"])
    events = _forward_fill_orders(_fill_continuation_lines(events))
    counts = {"lines": len(events)}

    def drop_rows(reason: str, mask: pd.Series) -> pd.DataFrame:
        counts[reason] = int(mask.sum())
        return events[~mask].copy()

    purchase_mask, return_mask = classify_event_types(table, settings.purchase_types)
    events = drop_rows("not_purchases", ~(purchase_mask | return_mask))
    events = drop_rows("without_customer", _get_guest_mask(events["user"]))
    events = drop_rows("without_product", events["product"] == "")
    events = drop_rows("without_time", events["time"].isna())
    if events.empty:
        raise CatalogueError(
            f"{table.source_name} has no line with a customer, a product and a time. "
            "Check the export, or name the columns with --user-column, --product-column and "
            "--time-column."
        )
    events["time"] = rank_timestamps(events["time"], settings.date_order, table.format_location)
    fallback_basket_key = events["time"].where(events["order"] == "", -1)
    events["basket"] = events.groupby(["user", "order", fallback_basket_key], sort=False).ngroup()
    cancelled_mask = get_cancelled_mask(table, events["basket"], settings.cancelled_statuses)
    events = drop_rows("cancelled", cancelled_mask)
    quantities = _parse_quantities(table, events.index)
    events["quantity"] = np.where(return_mask[events.index], -abs(quantities), quantities)
    events["returned"] = _get_returned_mask(events)
    events = drop_rows("returns", events["quantity"] <= 0)
    events = drop_rows("returned_purchases", events["returned"])
    counts["tied_in_time"] = int(events.duplicated(["user", "time"]).sum())

    if ids_by_reference:
        # After returns are matched, because returning one size leaves another size purchased.
        references = events["product"]
        events["product"] = references.map(ids_by_reference).fillna(references).astype(STRING_DTYPE)
    # So that order 9 comes before order 10 of the same day.
    events["order"] = events["order"].str.rjust(_ORDER_ID_WIDTH)
    events["time"] = events.groupby("basket")["time"].transform("min")
    events = drop_rows("repeated_in_basket", events.duplicated(["basket", "product"]))
    events = events.sort_values(["user", "time", "order", "basket"], kind="stable")
    user_indices, users = pd.factorize(events["user"], sort=True)
    product_indices, products = pd.factorize(events["product"], sort=True)
    if len(products) > MAX_PRODUCT_COUNT:
        raise CatalogueError(
            f"{table.source_name} has more than {MAX_PRODUCT_COUNT:,} products, which is the "
            "limit. Check --product-column, or export fewer months."
        )
    basket_offsets = np.flatnonzero(np.diff(events["basket"], prepend=-1, append=-1))
    histories = PurchaseHistories(
        product_indices.astype(np.int64),
        basket_offsets,
        compute_offsets(np.bincount(user_indices[basket_offsets[:-1]])),
    )
    sizes = {"events": len(product_indices), "baskets": len(basket_offsets) - 1}
    sizes |= {"users": len(users), "products": len(products)}
    return EventLog(users.tolist(), products.tolist(), histories, counts | sizes)


def list_product_references(table: EventTable) -> list[str]:
    """Return the distinct product ids of `table`, and the titles of the lines that have none."""
    ids = _read_role_column(table, "product")
    references = pd.concat([ids, _read_fallback_titles(table, ids)]).drop_duplicates()
    return references[references != ""].tolist()


def normalise_user_ids(user_ids: pd.Series) -> pd.Series:
    """Return `user_ids` with e-mail addresses in lower case."""
    return user_ids.mask(user_ids.str.contains("@"), user_ids.str.lower())


def infer_catalogue(table: EventTable) -> pd.DataFrame | None:
    """Return a catalogue of the columns of `table` that depend on the product, or None.

    Each product gets its most frequent value in each such column.
    """
    ids = _read_role_column(table, "product")
    product_columns = {}
    for column in table.frame.columns.difference(list(table.columns_by_role.values()), sort=False):
        if pd.api.types.infer_dtype(table.frame[column]) == "bytes":
            continue
        cells = pd.DataFrame({"id": ids, "value": table.get_text_column(column)})
        cells = cells[(cells["id"] != "") & (cells["value"] != "")]
        if cells.empty:
            continue
        value_counts = cells.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        mode_counts = value_counts[~value_counts.index.get_level_values("id").duplicated()]
        # Exclude each product's first row, which agrees trivially, and beat the majority baseline.
        agreement = (mode_counts - 1).sum() / max(len(cells) - len(mode_counts), 1)
        baseline_agreement = (
            cells["value"].head(_SAMPLED_LINE_COUNT).value_counts(normalize=True).max()
        )
        if agreement > (1 + baseline_agreement) / 2:
            product_columns[column] = mode_counts.reset_index("value")["value"].astype(str)
    if not product_columns:
        return None
    title = find_column(
        product_columns, f"{TITLE_COLUMN_NAMES} description productdescription lineitemname"
    )
    frame = pd.DataFrame(product_columns).rename(columns={title: "title"})
    return frame.drop(columns=find_column(frame, "id") or []).rename_axis("id").reset_index()


def _read_role_column(table: EventTable, role: str) -> pd.Series:
    """Return the column of `role` as text, or empty strings if `table` has none."""
    if role not in table.columns_by_role:
        return pd.Series("", table.frame.index, STRING_DTYPE)
    ids = table.get_text_column(table.columns_by_role[role])
    # A data frame turns whole numbers into 17850.0 when one of them is missing.
    return ids.str.removesuffix(".0") if ids.str.fullmatch(r"(\d+\.0)?").all() else ids


def _read_fallback_titles(table: EventTable, ids: pd.Series) -> pd.Series:
    """Return the product titles of the lines of `table` whose `ids` are empty."""
    column = find_column(table.frame.columns, PRODUCT_TITLE_COLUMN_NAMES)
    return table.get_text_column(column)[ids == ""] if column else ids.head(0)


def _reject_rounded_ids(table: EventTable, ids: pd.DataFrame) -> None:
    """Raise CatalogueError if one of `ids`, which has a column by role, is like 4.00638E+12."""
    for role in ids:
        if (rounded_mask := ids[role].str.fullmatch(_ROUNDED_ID_PATTERN)).any():
            row_number = rounded_mask.idxmax()
            raise CatalogueError(
                f"{table.format_location(row_number)}: the {role} id '{ids[role][row_number]}' in "
                f"the column '{table.columns_by_role[role]}' was rounded by a spreadsheet or as a "
                "float, and has lost digits. Export the file again with that column as text, or "
                f"name another column with --{role}-column."
            )


def _fill_continuation_lines(events: pd.DataFrame) -> pd.DataFrame:
    """Return `events`, in which a line with no order, user or time has those of the line above."""
    empty_mask = (events["user"] == "") & (events["order"] == "") & events["time"].isna()
    empty_mask &= ~events["product"].str.fullmatch(_FOOTER_PATTERN)
    if not empty_mask.any():
        return events
    # Filling row indices, not cells, keeps each column's dtype.
    records = ({"parent": None if is_empty else index} for index, is_empty in enumerate(empty_mask))
    parents = [record["parent"] or 0 for record, _ in fill_continuation_rows(records, ["parent"])]
    parent_cells = events[["user", "order", "time"]].take(parents).set_axis(events.index)
    return parent_cells.assign(product=events["product"])


def _forward_fill_orders(events: pd.DataFrame) -> pd.DataFrame:
    """Forward-fill user and time within an order: some exports give them on its first row only."""
    order = events["order"]
    run_ids = ((order != order.shift(fill_value="")) | (order == "")).astype(int).cumsum()
    filled = events[["user", "time"]].replace({"user": {"": None}}).groupby(run_ids).ffill()
    return events.assign(user=filled["user"].fillna(""), time=filled["time"])


def _get_guest_mask(users: pd.Series) -> pd.Series:
    """Return which `users` are anonymous.

    WooCommerce gives every guest the id 0, so 0 counts as a guest if it is the most frequent id.
    """
    guest_mask = users.str.lower().isin(["", "guest"])
    return guest_mask | ((users == "0") & (users[~guest_mask].mode().tolist() == ["0"]))


def _parse_quantities(table: EventTable, row_numbers: pd.Index) -> np.ndarray:
    """Return the quantities at `row_numbers` (default 1), or raise CatalogueError."""
    if "quantity" not in table.columns_by_role:
        return np.ones(len(row_numbers))
    raw_texts = table.get_text_column(table.columns_by_role["quantity"])[row_numbers].replace(
        "", "1"
    )
    texts = raw_texts if raw_texts.str.isascii().all() else raw_texts.str.normalize("NFKC")
    texts = texts.str.replace(r"^\((.*)\)$|^(.*)-$|^−(.*)$", r"-\1\2\3", regex=True)
    texts = texts.str.replace(r",(\d{3})\b", r"\1", regex=True).str.replace(",", ".")
    numbers = pd.to_numeric(texts, errors="coerce")
    if numbers.isna().any():
        row_number = numbers.isna().idxmax()
        raise CatalogueError(
            f"{table.format_location(row_number)}: the quantity {raw_texts[row_number][:60]!r} "
            "is not a number. Fix it, or name another column with --quantity-column."
        )
    return numbers.to_numpy(float)


def _get_returned_mask(events: pd.DataFrame) -> pd.Series:
    """Return which `events` are purchases that were returned in full.

    A return cancels the user's most recent earlier purchases of that product.
    """
    keys = events.groupby(["user", "product"], sort=False).ngroup()
    affected = events.assign(key=keys)[keys.isin(keys[events["quantity"] < 0])]
    affected = affected.sort_values(["key", "time", "quantity"], ascending=[True, False, True])
    returned_rows, unmatched_quantity, previous_key = [], 0.0, -1
    for row_number, key, quantity in affected[["key", "quantity"]].itertuples():
        if key != previous_key:
            unmatched_quantity, previous_key = 0.0, key
        if 0 < quantity <= unmatched_quantity:
            returned_rows.append(row_number)
        unmatched_quantity = max(unmatched_quantity - quantity, 0)
    return pd.Series(events.index.isin(returned_rows), events.index)
