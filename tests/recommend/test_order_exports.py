"""Order exports in the shapes that shop systems write, read without training."""

from datetime import datetime, timedelta

import pandas as pd
import pytest
from babel.dates import format_date
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rulegen.config import Settings
from rulegen.config.recommend import EventSettings
from rulegen.errors import CatalogueError
from rulegen.recommend.event_files import read_event_table
from rulegen.recommend.event_log import infer_catalogue
from rulegen.recommend.model import require_min_history
from rulegen.recommend.timestamps import rank_timestamps
from tests.recommend.test_event_log import get_baskets_by_user, read_event_log, write_log


@pytest.fixture
def read_lines(tmp_path):
    def read(*lines, **options):
        return read_event_log(write_log(tmp_path, "\n".join(lines)), **options)

    return read


def build_log_with_column(name, values):
    """Return a log whose line i has the product `p{i}` and `values[i]` in the column `name`."""
    rows = [("u", f"p{index}", index, value) for index, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["user", "sku", "time", name])


def test_empty_columns_get_no_role_and_describe_no_product(tmp_path):
    text = "customer_id,email,product_id,sku,date,Notes\n,a@x.test,,hat,1,\n,a@x.test,,cap,2,\n"
    table = read_event_table(write_log(tmp_path, text), EventSettings(), Settings().catalogue)
    assert table.columns_by_role == {"user": "email", "product": "sku", "time": "date"}
    assert infer_catalogue(table) is None


def test_shopify_order_is_cancelled_by_its_first_line_only(read_lines):
    log = read_lines(
        "Name,Email,Financial Status,Created at,Lineitem sku,Cancelled at,Id",
        *("#1,a@x.test,partially_refunded,2026-01-05,hat,,5.1E+12", "#1,,,,cap,,"),
        *("#2,a@x.test,paid,2026-01-05,tie,2026-01-06,5.1E+12", "#2,a@x.test,,2026-01-05,bag,,"),
        *("#3,,paid,2026-01-07,tie,,5.1E+12", "#3,,,2026-01-07,bag,,"),
    )
    assert get_baskets_by_user(log) == {"a@x.test": [["hat", "cap"]]}
    assert (log.counts["cancelled"], log.counts["without_customer"]) == (2, 2)


@pytest.mark.parametrize(
    ("column", "accepted", "cancelled"),
    [
        ("status", ["complete", "pending_payment", ""], ["cancel", "Cancelled by buyer", "VOID"]),
        ("status", ["wc-completed", "wc-on-hold", "Refund declined"], ["wc-failed", "trash"]),
        ("status", ["Payment accepted", "Awaiting check payment"], ["Payment error"]),
        ("status", ["Abgeschlossen", "Terminée", "Entregado"], ["Storniert", "Annulée", "Anulado"]),
        ("订单状态", ["交易成功", "卖家已发货", "部分退款"], ["交易关闭", "退款成功"]),
        ("state", ["sale", "Texas"], ["cancel"]),
        ("is_canceled", ["0", "False", "no", ""], ["1", "TRUE", "yes"]),
        ("cancelled_at", ["NULL", "0000-00-00", "-", "0.0"], ["2026-01-01"]),
    ],
)
def test_cancelled_lines_are_dropped(column, accepted, cancelled):
    log = read_event_log(build_log_with_column(column, accepted + cancelled))
    assert log.products == [f"p{index}" for index in range(len(accepted))]
    assert log.counts["cancelled"] == len(cancelled)


def test_cancelled_line_leaves_the_rest_of_its_order(read_lines):
    log = read_lines(
        "order-id,user,sku,date,order-status,item-status",
        *("1,u,hat,1,Shipped,Shipped", "1,u,cap,1,Shipped,Cancelled"),
    )
    assert log.products == ["hat"]


def test_unknown_statuses_are_listed_until_they_are_classified():
    frame = build_log_with_column("status", ["paid", "S", "Paid back"])
    with pytest.raises(CatalogueError, match=r"row 2.*'S', 'Paid back'.*events.cancelled_statuses"):
        read_event_log(frame)
    assert read_event_log(frame, cancelled_statuses=["paid back"]).products == ["p0", "p1"]
    assert len(read_event_log(frame, cancelled_statuses=[]).products) == 3


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("event_type", ["purchase", "view", "remove_from_cart"], ["p0"]),
        ("event", ["view", "addtocart", "transaction"], ["p2"]),
        ("event_name", ["view_item", "begin_checkout", "purchase", "scroll"], ["p2"]),
        ("behavior_type", ["pv", "buy", "fav"], ["p1"]),
        ("action", ["Product Viewed", "Order Completed", "Placed Order"], ["p1", "p2"]),
        ("行为", ["浏览", "购买"], ["p1"]),
        ("type", ["Sale", "Return"], ["p0"]),
        ("type", ["Basket", "Lamp", "Chair"], ["p0", "p1", "p2"]),
        ("type", ["Sale", "Sale", "Regular"], ["p0", "p1", "p2"]),
        ("event_type", ["view", "view"], ["p0", "p1"]),
    ],
)
def test_only_purchases_are_events(column, values, expected):
    assert read_event_log(build_log_with_column(column, values)).products == expected


def test_coded_event_types_are_an_error_until_the_purchase_is_named():
    frame = build_log_with_column("behavior_type", [1, 4, 2])
    with pytest.raises(CatalogueError, match=r"'1', '4', '2'.*events.purchase_types"):
        read_event_log(frame)
    assert read_event_log(frame, purchase_types=["4"]).products == ["p1"]
    with pytest.raises(CatalogueError, match="Check the spelling"):
        read_event_log(frame, purchase_types=["5"])


@pytest.mark.parametrize(
    ("item_ids", "expected"),
    [
        ([51, 52, 53, 54], ["a", "b", "c"]),
        ([1, 2, 1, 2], ["a", "b", "c"]),
        ([10, 20, 10, 20], ["a", "b", "c"]),
        ([1, 2, 3, 1], ["1", "2", "3"]),
    ],
)
def test_line_id_is_not_the_product(item_ids, expected):
    columns = {"item_id": item_ids, "order_id": [1, 1, 2, 2], "sku": list("abca")}
    assert read_event_log(pd.DataFrame(columns).assign(user="u", time=1)).products == expected


@pytest.mark.parametrize(
    ("line", "role"),
    [("1,u,4.1E+12,1", "product"), ('1,"4,1E+12",a,1', "user"), ("4E+17,u,a,1", "order")],
)
def test_rounded_id_is_an_error(read_lines, line, role):
    with pytest.raises(CatalogueError, match=rf"line 3: the {role} id '4.*E\+1\d'.*rounded"):
        read_lines("order,user,sku,date", "1,u,12E45,1", line)


def test_continuation_rows_join_the_order_above(read_lines):
    log = read_lines(
        "Order Reference,Customer,Order Date,Status,Order Lines/Product",
        *(",,,,orphan", "S1,Ann,2026-01-01,Sales Order,hat", ",,,,cap", ",,,,tie"),
        *("S2,,2026-01-02,Sales Order,hat", ",,,,bag", "S3,Ann,2026-01-03,Cancelled,hat"),
        *(",,,,bag", "S4,Ann,2026-01-04,Sales Order,cap", ",,,,Total"),
    )
    assert get_baskets_by_user(log) == {"Ann": [["hat", "cap", "tie"], ["cap"]]}


def rank_texts(texts):
    return rank_timestamps(pd.Series(texts, dtype="string"), None, str).tolist()


@pytest.mark.parametrize("locale", ["de", "fr", "es", "ru"])
def test_month_names_are_parsed_in_other_languages(locale):
    days = [datetime(2026, month, 13 - month) for month in range(1, 13)]
    texts = [f"{format_date(day, 'long', locale)} 10:30" for day in days]
    assert rank_texts(texts) == list(range(1, 13))


def test_time_zone_names_are_applied():
    texts = ["2026-01-04 17:00:00Z", "Jan 4, 2026 12:30 PM EST", "Jan 4, 2026 10:00 AM PST"]
    assert rank_texts(texts) == [1, 2, 3]


@pytest.mark.parametrize("text", ["2026-13-01 10:00 PST", "mardi 03/04/2026"])
def test_day_and_month_are_never_guessed(text):
    with pytest.raises(CatalogueError):
        rank_texts([text])


@seed(0)
@settings(max_examples=20, deadline=None, database=None)
@given(
    st.lists(st.integers(0, 3 * 86_400), min_size=1, max_size=6),
    st.sampled_from(["%b %-d, %Y %-I:%M:%S %p PST", "%H:%M:%S %d %B %Y", "%Y/%m/%d %X CET"]),
)
def test_spelled_times_keep_their_order(seconds, time_format):
    texts = [(datetime(2025, 12, 30) + timedelta(seconds=n)).strftime(time_format) for n in seconds]
    assert rank_texts(texts) == pd.Series(seconds).rank(method="dense").tolist()


def test_minimum_size_in_the_error_message_is_sufficient():
    def check_size(user_count, basket_count):
        rows = [(user, time, time) for user in range(user_count) for time in range(basket_count)]
        frame = pd.DataFrame(rows, columns=["user", "item", "time"])
        require_min_history(read_event_log(frame), "log")

    with pytest.raises(CatalogueError, match=r"has 0 baskets.*20 customers have at least 4 bask"):
        check_size(30, 3)
    with pytest.raises(CatalogueError, match="has 19 customers"):
        check_size(19, 9)
    check_size(20, 4)
