"""Parsing of text, numbers and lists, and inference from cells, without Spark."""

from collections import Counter

import numpy as np
import pytest

from rulegen.catalogue.inference.binning import choose_bin_edges
from rulegen.catalogue.inference.exclusion import get_drop_reason_by_name, get_drop_reason_by_values
from rulegen.catalogue.inference.separators import infer_list_format
from rulegen.catalogue.quantities import parse_quantity
from rulegen.catalogue.schema import PropertySchema
from rulegen.catalogue.splitting import escape_list_item, split_cell
from rulegen.text.formatting import format_unambiguous_number
from rulegen.text.normalisation import normalise_text, tokenise_title

COMMA_SCHEMA = PropertySchema(separators=["|", "、", ",", "/"])


def test_normalisation_unifies_case_width_and_script():
    assert normalise_text(" ＷＯＯＬ\u200b  連衣裙 ") == "wool 连衣裙"


@pytest.mark.parametrize(
    ("title", "expected_words"),
    [
        ("A V-neck for the Home, 1.5L!", ["v-neck", "home", "1.5l"]),
        ("Men’s H&amp;M Coat™", ["men", "h&m", "coat"]),
        ("夏季的純棉T恤，女", ["夏季", "纯棉", "t恤"]),
    ],
)
def test_title_is_tokenised_without_stop_words(title, expected_words):
    assert [word for word, _ in tokenise_title(title)] == expected_words


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("1,5 kg", ".", "1.5 kg"),
        ("12.50", ",", "12.5"),
        ("1,299", ".", "1299"),
        ("1,299", ",", "1.299"),
        ("1.299,50 €", ".", "1299.5 €"),
        ("$1,299.50", ",", "1299.5 $"),
        (format_unambiguous_number(1.299), ",", "1.299"),
        *((code, ".", "None") for code in ("007", "3/4", "1.2.3", "1234567890123456789", ".")),
    ],
)
def test_quantity_is_parsed_with_either_decimal_mark(text, decimal, expected):
    assert str(parse_quantity(text, decimal)) == expected


LIST_LITERALS = ["['a', None, 'b']", '["a","\\u0062"]', "['a'\n 'b']", "('a', 'b')", '{a,"b"}']


@pytest.mark.parametrize("cell", ["a, b", "a|b", "a、b", "a，b", *LIST_LITERALS])
def test_lists_are_split(cell):
    assert split_cell(cell, COMMA_SCHEMA) == ["a", "b"]


@pytest.mark.parametrize("item", ["1,5 kg", "1,299", "3/4 sleeve", "Red (dark, matt)"])
def test_numbers_and_parentheses_are_not_split(item):
    assert split_cell(f"{item}, Oily", COMMA_SCHEMA) == [item, "Oily"]


@pytest.mark.parametrize("cell", ["['Dry, Combo', 'Oily']", "'Dry, Combo', Oily"])
def test_quoted_items_are_not_split(cell):
    assert split_cell(cell, COMMA_SCHEMA) == ["Dry, Combo", "Oily"]


@pytest.mark.parametrize(
    "item", ['26" wheel, "pro"', "[new]", "{new}", "('a')", "a|b", "'s", "a\\,b", "x, " * 300 + "y"]
)
def test_escaped_item_round_trips(item):
    assert split_cell(escape_list_item(item), COMMA_SCHEMA) == [item]


@pytest.mark.parametrize(
    ("cells", "expected_items"),
    [
        (["Wool, Silk", "Silk", "Linen, Wool"], ["Wool", "Silk"]),
        (["Bend, Oregon", "Salem, Oregon", "Reno, Nevada"], ["Bend, Oregon"]),
        (["Dry, Oily|Vegan", "Dry|Vegan", "Oily"], ["Dry, Oily", "Vegan"]),
        (["38,40", "38,40,42", "40,42"], ["38", "40"]),
        (["38,40", "40,42", "38", "40", "42"], ["38", "40"]),
        (["19,99", "49,19", "19", "49", "99"], ["19,99"]),
        (["1,5", "2,5", "1", "2", "5"], ["1,5"]),
        (["Red/Blue", "Blue/White", "Red", "Blue", "White"], ["Red", "Blue"]),
        (["Men/Tops", "Men/Shoes", "Women/Tops"], ["Men/Tops"]),
    ],
)
def test_separators_are_inferred_from_cells(cells, expected_items):
    assert split_cell(cells[0], infer_list_format(Counter(cells), 0, False)) == expected_items


@pytest.mark.parametrize(
    ("cells", "expected_items"),
    [
        (["12,15", "7"], ["12", "15"]),
        (["101,205", "101,205,310"], ["101", "205"]),
        (["SS21,4th of July", "SS21,Beach", "4th of July"], ["SS21", "4th of July"]),
        (["1,5 kg,Beach", "Beach,Office"], ["1,5 kg", "Beach"]),
    ],
)
def test_commas_between_digits_are_disambiguated_in_list_properties(cells, expected_items):
    assert split_cell(cells[0], infer_list_format(Counter(cells), 0, True)) == expected_items


@pytest.mark.parametrize("name", ["image src", "stock", "in stock?", "库存", "ean", "supplier_id"])
def test_metadata_property_is_dropped_by_name(name):
    assert get_drop_reason_by_name(name)


@pytest.mark.parametrize(
    "name", ["image_stabilizer", "dress code", "stock material", "lid", "grid"]
)
def test_name_similar_to_metadata_is_not_dropped(name):
    assert not get_drop_reason_by_name(name)
    assert not get_drop_reason_by_values(name, {"formal": 3, "2 parts": 2})


def test_bin_edges_are_round_numbers_near_sextiles():
    assert choose_bin_edges(np.arange(1, 121)) == [20, 50, 60, 80, 100]
    assert choose_bin_edges(np.array([0, 1] * 50)) == []


def test_bin_edges_change_only_after_a_large_shift():
    rng = np.random.default_rng(0)
    for _ in range(50):
        prices = rng.lognormal(4, 0.8, 1000).round(2)
        bin_edges = choose_bin_edges(prices)
        prices[:20] = rng.lognormal(4, 0.8, 20)
        assert choose_bin_edges(prices, bin_edges) == bin_edges
        assert choose_bin_edges(prices * 10, bin_edges) != bin_edges
