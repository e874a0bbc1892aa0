"""Property-based tests of the parsers of platform cells."""

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rulegen.catalogue.readers.platforms.bigcommerce import parse_options
from rulegen.catalogue.readers.platforms.google import format_product_detail, parse_product_details
from rulegen.catalogue.readers.platforms.lists import split_quoted_comma_list, split_semicolon_list

QUICK = settings(max_examples=100, deadline=None, database=None)


def build_texts(alphabet):
    return st.text(alphabet, min_size=1, max_size=8).map(str.strip).filter(bool)


@seed(0)
@QUICK
@given(st.lists(build_texts('a,;" 色')))
def test_quoted_items_round_trip(items):
    cell = ", ".join('"' + item.replace('"', '""') + '"' for item in items)
    assert split_quoted_comma_list(cell) == items


@seed(0)
@QUICK
@given(st.lists(build_texts("a,/ 色")), st.sampled_from([";", "; ", "\n"]))
def test_semicolon_items_round_trip(items, separator):
    assert split_semicolon_list(separator.join(items)) == items


@seed(0)
@QUICK
@given(st.lists(st.tuples(build_texts('a,:" 色'), build_texts('a,:" 色'))))
def test_product_details_round_trip(details):
    cell = ",".join(format_product_detail("", *detail) for detail in details)
    assert list(parse_product_details(cell)) == details


@seed(0)
@QUICK
@given(st.lists(st.tuples(build_texts("a/ 色"), build_texts("a1:/ 色"))))
def test_bigcommerce_options_round_trip(options):
    legacy_cell = ",".join(f"[RB]{name}={value}" for name, value in options)
    modern_cell = "".join(f"Type=Radio|Name={name}|Value={value}" for name, value in options)
    assert list(parse_options(legacy_cell)) == list(parse_options(modern_cell)) == options
