"""Reading event files, and converting them to purchase histories."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulegen.config import Settings
from rulegen.config.recommend import EventSettings
from rulegen.errors import CatalogueError
from rulegen.recommend.event_files import read_event_table
from rulegen.recommend.event_log import build_event_log, infer_catalogue
from tests.recommend import toy_events


def read_event_log(source, **options):
    settings = EventSettings(**options)
    return build_event_log(read_event_table(source, settings, Settings().catalogue), settings)


def get_baskets_by_user(log):
    names = np.array(log.products)[log.histories.event_products]
    baskets = [basket.tolist() for basket in np.split(names, log.histories.basket_offsets[1:-1])]
    offsets = log.histories.user_offsets
    return {
        user: baskets[offsets[index] : offsets[index + 1]] for index, user in enumerate(log.users)
    }


def write_log(tmp_path, text):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%dT%H:%M:%S+08:00",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y",
        "%Y/%-m/%-d",
        "%Y年%-m月%-d日 %H时%M分",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %-d, %Y",
        "%Y%m%d",
        "%d%m%Y",
        "%a %d/%m/%Y",
        "%H:%M %d/%m/%Y",
        "%m %-d, %Y",
        "%y/%m/%d",
        "%-d.%-m.%Y %-H.%M",
        "%s",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%Y-%m-%d %H:%M:%S America/New_York",
        "%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]",
        "%b-%d-%y %H:%M:%S PST",
        "%b %-d, %y",
        "%b %-d, %Y %-I:%M:%S %p PST",
        "%d.%m.%Y %H:%M:%S CEST",
        "%d.%m.%Y, %H:%M Uhr",
        "%d/%m/%Y %Hh%M",
        "%a %b %d %Y %H:%M:%S GMT-0800 (Pacific Standard Time)",
        "%a, %d %b %Y %H:%M:%S +0100",
        "%a %b %d %H:%M:%S UTC %Y",
        "%d-%b-%y %I.%M.%S.000000 %p",
        "%B %-d, %Y at %-I:%M %p",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_every_date_format_gives_the_same_histories(tmp_path, date_format):
    log = toy_events.log(20)
    formatted = log.assign(
        order_date=[time.to_pydatetime().strftime(date_format) for time in log["order_date"]]
    )
    assert get_baskets_by_user(
        read_event_log(write_log(tmp_path, formatted.to_csv(index=False)))
    ) == get_baskets_by_user(read_event_log(log))


def test_every_file_format_gives_the_same_histories(tmp_path):
    log = toy_events.log(20)
    log.to_excel(tmp_path / "log.xlsx", index=False)
    log.to_parquet(tmp_path / "log.parquet")
    log.rename(columns=str.upper).to_csv(
        tmp_path / "log.csv.gz", sep=";", encoding="utf-16", index=False
    )
    results = [get_baskets_by_user(read_event_log(path)) for path in tmp_path.iterdir()]
    assert results == [get_baskets_by_user(read_event_log(log))] * 3
    assert len(results[0]["007"]) == 6


def test_an_ambiguous_date_is_an_error_until_its_order_is_stated(tmp_path):
    path = write_log(tmp_path, "user,item,date\nu,a,03/04/2026\nu,b,04/03/2026\n")
    with pytest.raises(
        CatalogueError, match=r"line 2: the date '03/04/2026' is ambiguous.*dmy or mdy"
    ):
        read_event_log(path)
    assert get_baskets_by_user(read_event_log(path, date_order="dmy")) == {"u": [["b"], ["a"]]}
    assert get_baskets_by_user(read_event_log(path, date_order="mdy")) == {"u": [["a"], ["b"]]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "user,item,date\nu,a,13/04/2026\nu,b,04/13/2026\nu,b,14/04/2026\n",
            "line 3: '04/13/2026' is not",
        ),
        ("user,item,date\nu,a,2026-01-01\nu,b,soon\nu,b,2026-01-02\n", "line 3: the time 'soon'"),
        ("user,item,date\nu,a,10:30\n", "not a date with a year"),
        ("who,item,date\nu,a,1\n", "--user-column"),
        ("user,item,date,qty\nu,a,1,two\n", "line 2: the quantity 'two'"),
        ("user,item,date\n", "has no line with a customer"),
    ],
)
def test_invalid_logs_are_rejected_with_their_location(tmp_path, text, message):
    with pytest.raises(CatalogueError, match=message):
        read_event_log(write_log(tmp_path, text))


def test_returns_ties_and_missing_values_are_counted(tmp_path):
    lines = [
        "Invoice,StockCode,Quantity,Date,Customer ID",
        *("1,a,2,1,7.0", "1,b,2,2,7.0", "1,b,1,2,7.0", "1,c,4,2,7.0", "2,d,1,2,7.0"),
        *("C3,a,-2,3,7.0", "C3,c,-1,3,7.0", "4,a,1,4,7.0", "5,a,1,4,", "6,,1,5,7.0", "7,e,1,,7.0"),
    ]
    log = read_event_log(write_log(tmp_path, "\n".join(lines)))
    assert get_baskets_by_user(log) == {"7": [["b", "c"], ["d"], ["a"]]}
    assert log.counts == {
        "lines": 11,
        "without_customer": 1,
        "without_product": 1,
        "without_time": 1,
        "returns": 2,
        "cancelled": 0,
        "not_purchases": 0,
        "returned_purchases": 1,
        "tied_in_time": 3,
        "repeated_in_basket": 1,
        "events": 4,
        "baskets": 3,
        "users": 1,
        "products": 4,
    }


def test_catalogue_is_inferred_from_product_dependent_columns():
    log = toy_events.log()
    log = log.assign(
        Description="Coat " + log["sku"],
        Size=log["sku"].str[-1],
        Country=np.where(log["customer_id"] < "010", "Peru", "Chile"),
        Note=range(len(log)),
    )
    catalogue = infer_catalogue(read_event_table(log, EventSettings(), Settings().catalogue))
    expected = pd.Series({"title": "Coat p0013", "Size": "3"}, name="p0013")
    pd.testing.assert_series_equal(catalogue.set_index("id").loc["p0013"], expected)


def test_shopify_export_drops_refunded_orders_and_ignores_email_case(tmp_path):
    lines = [
        "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem sku",
        *("#1,A@x.test,paid,2026-01-05,1,hat", "#2,a@x.test,paid,2026-01-06,1,cap"),
        *("#3,a@x.test,refunded,2026-01-07,1,tie", "#3,a@x.test,,2026-01-07,1,bag"),
    ]
    log = read_event_log(write_log(tmp_path, "\n".join(lines)))
    assert (get_baskets_by_user(log), log.counts["cancelled"]) == (
        {"a@x.test": [["hat"], ["cap"]]},
        2,
    )


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["1,0,a,1,1", "2,0,b,2,1", "3,7,a,3,1"], {"7": [["a"]]}),
        (["1,0,a,1,1", "2,7,b,2,1", "3,7,a,3,1"], {"0": [["a"]], "7": [["b"], ["a"]]}),
        (["NULL,u,a,1,1", "NULL,u,b,2,1", "3,u,NULL,3,1", "4,u,c,NULL,1"], {"u": [["a"], ["b"]]}),
        (["10,u,b,1,1", "9,u,a,1,1"], {"u": [["a"], ["b"]]}),
        (
            ["1,u,a,1,1", "1,,b,,1", "2,,c,2,1", ",u,d,3,1", ",,e,,1"],
            {"u": [["a", "b"], ["d", "e"]]},
        ),
        (["1,u,b,1767225700,1", "2,u,a,1767225600500,1"], {"u": [["a"], ["b"]]}),
        (['1,u,a,1,"1,000"', "2,u,a,2,-１"], {"u": [["a"]]}),
    ],
)
def test_guests_nulls_and_number_formats_are_parsed(tmp_path, lines, expected):
    text = "\n".join(["order,customer,sku,date,qty", *lines])
    assert get_baskets_by_user(read_event_log(write_log(tmp_path, text))) == expected


def test_large_integer_ids_stay_distinct_in_a_parquet_directory(tmp_path):
    users = [2**60 + 1, 2**60 + 2, None]
    table = pa.table({"user": users, "item": ["a", "b", "c"], "time": [1, 2, 3]})
    pq.write_table(table, tmp_path / "part-0.parquet")
    assert read_event_log(tmp_path).users == [str(user) for user in users[:2]]
