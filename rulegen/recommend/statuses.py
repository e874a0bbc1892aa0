"""Classifies an event log's lines by their order status and their event type."""

from collections.abc import Sequence

import pandas as pd

from rulegen.catalogue.columns import find_column
from rulegen.errors import CatalogueError
from rulegen.recommend.event_files import EventTable
from rulegen.text.formatting import format_name_list

# The patterns apply to the result of `_normalise_labels`.
_CANCELLED_PATTERN = (
    r"\b(?:cancel|cxl|refund|return|fail|void|declin|reject|denied|chargeback|charged back|revers|"
    r"error|erreur|fehler|unsuccessful|refus|abgelehnt|rechazad|rifiutat|"
    r"expired|abandon|abort|fraud|delet|trash|draft|quotation|storn|erstatt|zuruckerstatt|"
    r"ruckerstatt|abgebrochen|fehlgeschlagen|retour|annul|geannul|anulad|anulow|rembours|echou|"
    r"reembols|devuelt|devolvid|fallid|rimbors|fallit|terugbetaald)|\bcanc\b|"
    r"取消|关闭|關閉|退款|退货|退貨|作废|失败|キャンセル|отмен|возврат"
)
_NOT_CANCELLED_PATTERN = (
    r"\b(?:partial|partly|teil|parcial|partiel|parzial)|部分|[未无]退|未取消|"
    r"\b(?:not?|non) (?:cancel|refund|return)|"
    r"\b(?:cancel|refund|return)\w* (?:declined|rejected|denied|reversal)"
)
_ACCEPTED_WORD_PATTERN = (
    r"(?:complet|pend|process|ship|deliver|fulfil|unfulfil|dispatch|authori|approv|accept|confirm|"
    r"success|succeed|captur|settl|invoic|receiv|purchas|finish|pick|pack|prepar|back ?order|"
    r"pre ?order|termine|livre|expedie|pagad|pagat|enviad|entreg|procesa|spedit|consegnat|"
    r"concluid)\w*|(?:un)?paid|unshipped|payment|hold|holded|onhold|open|closed|new|done|ok|active|"
    r"placed|created|order(?:ed)?|sales?|sold|sent|locked|ready|transit|progress|resolved|archived|"
    r"collected|posted|billed|review|manual|verification|required|remote|fully|out|"
    r"abgeschlossen|bezahlt|versandt|versendet|geliefert|offen|bearbeitung|wartestellung|zahlung|"
    r"ausstehend|fertiggestellt|cours|attente|paiement|payee?|pago|espera|lavorazione|afgerond|"
    r"verzonden|betaald|wc|in|on|for|to|and|en|de"
)
# Every word must be known, because "paid" is accepted and "paid back" is not.
_ACCEPTED_PATTERN = (
    rf"^(?:(?:{_ACCEPTED_WORD_PATTERN})(?:\W+|$))+$|^(?:awaiting|waiting|pending) |"
    r"成功|完成|完了|付款|支付|发货|收货|签收|处理|评价|确认"
)
_SECONDARY_STATUS_COLUMN_NAMES = (
    "orderstatus financialstatus status paymentstatus fulfillmentstatus fulfilmentstatus "
    "itemstatus linestatus lineitemstatus orderstate state 订单状态 交易状态"
)
_CANCELLATION_COLUMN_NAMES = (
    "cancelledat canceledat cancelledon canceledon cancelleddate canceleddate canceldate "
    "datecancelled datecanceled cancellationdate canceltime cancelreason cancellationreason "
    "cancelled canceled iscancelled iscanceled voidedat voided isvoid refunded isrefunded "
    "returned isreturned 取消时间 取消原因 是否取消"
)
_FALSE_PATTERN = r"false|f|no|n|none|not .*|[0 ]*|否"

_EVENT_TYPE_COLUMN_NAMES = "eventtype behaviortype behaviourtype interactiontype 行为类型"
# These names have other meanings too, so their values decide.
_GENERIC_TYPE_COLUMN_NAMES = (
    "event eventname action actiontype behavior behaviour interaction activity activitytype "
    "transactiontype type 行为 事件 事件类型 类型"
)
_PURCHASE_PATTERN = (
    r"(?:(?:ecommerce|product|item|in app|placed?|completed?) ?)?"
    r"(?:purchased?|buy|bought|order(?:ed)?|transaction|sales?|sold|paid|payment|conversion)"
    r"(?: ?(?:completed?|placed|product|item))?|checkout ?completed?|购买|下单|支付|成交"
)
_BROWSING_PATTERN = (
    r"view|click|cart|basket|wish|impression|search|checkout|brows|visit|"
    r"\b(?:pv|fav|favou?rite|like|detail|add|remove|select|share)\b|浏览|点击|加购|收藏|购物车"
)
_RETURN_PATTERN = r"(?:order )?(?:refund(?:ed)?|return(?:ed)?|cancel\w*)(?: order)?|退款|退货"


def get_cancelled_mask(
    table: EventTable, baskets: pd.Series, cancelled_statuses: Sequence[str] | None
) -> pd.Series:
    """Return which lines of `table` are cancelled. `baskets` has each line's basket number.

    An empty cell takes its basket's value, because Shopify writes it on the first line only.
    `cancelled_statuses` extends the known ones. If it is None, an unknown status is an error.
    """

    def read_labels(column: str) -> pd.Series:
        cells = table.get_text_column(column)[baskets.index].replace("", None)
        return cells.fillna(cells.groupby(baskets).transform("first")).fillna("")

    status_column = table.columns_by_role.get("status")
    status_columns = {status_column, *_find_columns(table, _SECONDARY_STATUS_COLUMN_NAMES)}
    cancelled_mask = pd.Series(False, baskets.index)
    for column in filter(None, status_columns):
        cells = read_labels(column)
        labels = _normalise_labels(cells)
        is_negated = labels.str.contains(_NOT_CANCELLED_PATTERN)
        is_cancelled = labels.str.contains(_CANCELLED_PATTERN) & ~is_negated
        if cancelled_statuses is not None:
            is_cancelled |= _match_labels(labels, cancelled_statuses)
        elif column == status_column and (labels != "").sum() > 1:
            is_known = is_cancelled | is_negated | labels.str.contains(_ACCEPTED_PATTERN)
            if unknown := labels.index[~is_known & (labels != "")].tolist():
                raise CatalogueError(
                    f"{table.format_location(cells.isin(unknown).idxmax())}: the column '{column}' "
                    f"has unknown statuses: {format_name_list(unknown)}. List those that mean "
                    f"cancelled, as in --set 'events.cancelled_statuses=[\"{unknown[-1][:60]}\"]', "
                    "or set it to [] if none does."
                )
        cancelled_mask |= cells.isin(labels.index[is_cancelled])
    for column in _find_columns(table, _CANCELLATION_COLUMN_NAMES):
        cells = read_labels(column)
        labels = _normalise_labels(cells)
        is_false = labels.str.fullmatch(_FALSE_PATTERN) | (labels.index == "-")
        cancelled_mask |= cells.isin(labels.index[~is_false])
    return cancelled_mask


def classify_event_types(
    table: EventTable, purchase_types: Sequence[str] | None
) -> tuple[pd.Series, pd.Series]:
    """Return a mask of the purchases of `table`, and one of its returns.

    Without a column of event types, every line is a purchase. `purchase_types` replaces the known
    names for a purchase. Raise CatalogueError if the log has several types and no purchase.
    """
    specific_columns = _find_columns(table, _EVENT_TYPE_COLUMN_NAMES)
    for column in specific_columns + _find_columns(table, _GENERIC_TYPE_COLUMN_NAMES):
        cells = table.get_text_column(column)
        labels = _normalise_labels(cells)
        is_purchase = (
            _match_labels(labels, purchase_types)
            if purchase_types
            else labels.str.fullmatch(_PURCHASE_PATTERN)
        )
        is_return = labels.str.fullmatch(_RETURN_PATTERN) & ~is_purchase
        is_other = (labels.str.contains(_BROWSING_PATTERN) & ~is_purchase) | is_return
        known_fraction = cells[cells != ""].isin(labels.index[is_purchase | is_other]).mean()
        if purchase_types:
            is_type_column = is_purchase.any()
        else:
            has_known_types = is_other.any() and known_fraction > 0.5
            is_type_column = (labels != "").sum() > 1 and (
                column in specific_columns or has_known_types
            )
        if not is_type_column:
            continue
        # A log may label only its returns and views, and a continuation row has no label.
        is_purchase |= labels == ""
        if not is_purchase.any():
            raise CatalogueError(
                f"{table.source_name}: none of the event types in the column '{column}' is a known "
                f"name for a purchase: {format_name_list(labels.index.tolist())}. List those to "
                f"learn from, as in --set 'events.purchase_types=[\"{labels.index[-1][:60]}\"]'."
            )
        return cells.isin(labels.index[is_purchase]), cells.isin(labels.index[is_return])
    if purchase_types:
        raise CatalogueError(
            f"{table.source_name} has no column such as event_type with any of "
            f"events.purchase_types: {format_name_list(purchase_types)}. Check the spelling, or "
            "rename the column to event_type."
        )
    return pd.Series(True, table.frame.index), pd.Series(False, table.frame.index)


def _find_columns(table: EventTable, names: str) -> list[str]:
    """Return the columns of `table` that have no role and one of the space-separated `names`."""
    columns = table.frame.columns.difference(list(table.columns_by_role.values()), sort=False)
    return list(filter(None, (find_column(columns, name) for name in names.split())))


def _normalise_labels(cells: pd.Series) -> pd.Series:
    """Return the distinct `cells` as lower-case words without accents, indexed by the original."""
    distinct = cells.drop_duplicates()
    labels = distinct.set_axis(pd.Index(distinct)).str.normalize("NFKD")
    labels = labels.str.replace("[\u0300-\u036f]", "", regex=True).str.normalize("NFC")
    labels = labels.str.replace(r"([a-z])([A-Z])", r"\1 \2", regex=True).str.lower()
    return labels.str.replace(r"[\s_.:-]+", " ", regex=True).str.strip()


def _match_labels(labels: pd.Series, names: Sequence[str]) -> pd.Series:
    """Return which of the normalised `labels` are among the user's `names`."""
    return labels.isin(_normalise_labels(pd.Series(names, dtype="string")).tolist())
