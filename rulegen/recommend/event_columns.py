"""Finds an event log's column for each role, by its name and then by its values."""

from collections.abc import Callable, Collection

import pandas as pd

from rulegen.catalogue.columns import PRODUCT_ID_COLUMN_NAMES, describe_unknown_column, find_column
from rulegen.config.recommend import EventSettings
from rulegen.errors import CatalogueError
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_column_name

PRODUCT_TITLE_COLUMN_NAMES = (
    "lineitemname productname itemname producttitle itemtitle 商品名称 商品标题 宝贝标题"
)
_COLUMN_NAMES_BY_ROLE = {
    "user": "userid customerid clientid shopperid buyerid memberid visitorid customerno user "
    "customer 用户id 客户id 会员id 买家id 用户编号 客户编号 用户 客户 买家会员名 "
    "customeremail billingemail email(billing) buyeremail email",
    "product": f"{PRODUCT_ID_COLUMN_NAMES} sku productsku itemsku variantsku stockcode productcode "
    "itemcode articleid asin product item lineitemsku line:sku orderlines/product 货号 商家编码 "
    f"商品 {PRODUCT_TITLE_COLUMN_NAMES}",
    "time": "timestamp eventtime datetime orderdate ordertime invoicedate purchasedate createdat "
    "orderedat date time 下单时间 购买时间 订单时间 订单创建时间 日期 时间",
    "order": "orderid invoiceno invoiceid invoicenumber ordernumber orderno transactionid basketid "
    "orderreference amazonorderid incrementid invoice order 订单号 订单编号 订单id",
    "quantity": "quantity qty lineitemquantity line:quantity orderlines/quantity qtyordered "
    "quantityordered quantitypurchased quantity(refund) 数量 购买数量",
    "status": "orderstatus financialstatus status paymentstatus payment:status 订单状态 交易状态",
}
_REQUIRED_ROLES = ("user", "product", "time")
_MIN_LINE_ID_DISTINCT_FRACTION = 0.9


def match_column_names(header: Collection[str], settings: EventSettings) -> dict[str, list[str]]:
    """Return the candidate columns of `header` by role, in order of preference.

    A role that `settings` names has only that column. A role without candidates is omitted.
    """
    configured_names = {role: getattr(settings, f"{role}_column") for role in _COLUMN_NAMES_BY_ROLE}
    configured_keys = set(map(normalise_column_name, filter(None, configured_names.values())))
    columns_by_key = {normalise_column_name(column): column for column in reversed(list(header))}
    candidates_by_role = {}
    for role, configured_name in configured_names.items():
        keys = _COLUMN_NAMES_BY_ROLE[role].split()
        # Shopify calls the order number "Name". In any other log, that is not an order.
        if role == "order" and find_column(header, "lineitemsku lineitemname line:sku"):
            keys.append("name")
        keys = [key for key in keys if key not in configured_keys]
        if configured_name:
            keys = [normalise_column_name(configured_name)]
        if candidates := [columns_by_key[key] for key in keys if key in columns_by_key]:
            candidates_by_role[role] = candidates
    return candidates_by_role


def require_columns(
    source_name: str, header: list[str], settings: EventSettings
) -> dict[str, list[str]]:
    """Return `match_column_names`. Raise CatalogueError if a required or named one is missing."""
    candidates_by_role = match_column_names(header, settings)
    for role in _COLUMN_NAMES_BY_ROLE:
        if role in candidates_by_role:
            continue
        if configured_name := getattr(settings, f"{role}_column"):
            raise CatalogueError(
                f"{source_name}: {describe_unknown_column(configured_name, header)}"
            )
        if role in _REQUIRED_ROLES:
            raise CatalogueError(
                f"{source_name}: none of {format_name_list(header)} is a usual name for the "
                f"{role}. Name its column with --{role}-column."
            )
    return candidates_by_role


def filter_candidates(
    candidates_by_role: dict[str, list[str]], read_column: Callable[[str], pd.Series]
) -> dict[str, list[str]]:
    """Return `candidates_by_role` without empty columns, and without line ids among the products.

    `read_column` returns a column as text. Every role keeps at least one candidate.
    """
    result = dict(candidates_by_role)
    for role, columns in candidates_by_role.items():
        if len(columns) > 1:
            result[role] = [name for name in columns if (read_column(name) != "").any()] or columns
    if len(result["product"]) > 1:
        orders = read_column(result["order"][0]) if "order" in result else None
        result["product"] = [
            name for name in result["product"] if not _is_line_id(read_column(name), orders)
        ] or result["product"]
    return result


def _is_line_id(cells: pd.Series, orders: pd.Series | None) -> bool:
    """Return whether `cells` number the lines of the log, or those within each of `orders`."""
    values = cells[cells != ""]
    if values.nunique() > _MIN_LINE_ID_DISTINCT_FRACTION * len(values):
        return True
    if orders is None or values.empty or not values.str.fullmatch(r"[0-9]{1,6}").all():
        return False
    numbers = values.astype(int)
    # ERP systems number an order's lines 10, 20, 30.
    ranks = numbers.groupby(orders[values.index]).rank(method="first")
    return bool((numbers == ranks * numbers.min()).all())
