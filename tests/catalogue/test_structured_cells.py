"""Cells that hold JSON, name:value lists or category paths."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulegen.catalogue.inference.name_value_formats import infer_name_value_format
from rulegen.catalogue.inference.path_formats import infer_path_format
from rulegen.catalogue.preparation import PreviousRunState, prepare_catalogue
from rulegen.catalogue.product import ProductPreparer
from rulegen.catalogue.sampling import is_pruned
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema
from rulegen.catalogue.structures.formats import JsonFormat, NameValueFormat
from rulegen.catalogue.structures.json_cells import expand_json_cell, is_json_cell
from rulegen.catalogue.structures.name_value_lists import parse_name_value_list
from rulegen.catalogue.structures.paths import split_path, truncate_path
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.rules.pair import Pair

WOOL_AND_SLIM = [("Fabric", "Wool"), ("Fit", "Slim")]
seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)
words = st.text("abcxyzé羊毛", min_size=3, max_size=8)
entry_lists = st.lists(st.tuples(words, words), min_size=1, max_size=5)


def build_table(**columns):
    """Return a CSV table with `columns`, whose product ids are p0, p1 and so on."""
    text = io.StringIO()
    rows = enumerate(zip(*columns.values(), strict=True))
    csv.writer(text).writerows([["id", *columns], *([f"p{index}", *row] for index, row in rows)])
    return text.getvalue()


@pytest.mark.parametrize(
    "cell",
    [
        '[{"name":"Fabric","value":"Wool"},{"name":"Fit","value":"Slim"}]',
        '{"Fabric": "Wool", "Fit": ["Slim"], "Care": null}',
        '[{"Fabric": "Wool"}, {"Fit": "Slim"}]',
        "{'Fabric': 'Wool', u'Fit': ('Slim',), 'Care': None}",
        '{"spec"=>[{"key"=>"Fabric", "value"=>"Wool"}, {"key"=>"Fit", "value"=>"Slim"}]}',
        '{:Fabric=>"Wool", :Fit=>"Slim", :Care=>nil}',
        '"Fabric"=>"Wool", "Fit"=>"Slim", "Care"=>NULL',
        '[{name: "Fabric", value: "Wool"}, {name: Fit, value: Slim},]',
        '[{"id":1,"name":"Fabric","options":["Wool"]},{"id":2,"name":"Fit","options":["Slim"]}]',
        '[{"attr_name":"Fabric","attr_value":"Wool"},{"attr_name":"Fit","attr_value":"Slim"}]',
        '{"name":"Fabric","value":"Wool"}|{"name":"Fit","value":"Slim"}',
        "{&quot;Fabric&quot;:&quot;Wool&quot;,&quot;Fit&quot;:&quot;Slim&quot;}",
        r"{\"Fabric\":\"Wool\",\"Fit\":\"Slim\"}",
        json.dumps('{"Fabric":"Wool","Fit":"Slim"}'),
        '{"Fabric":"Wool","Fit":"Slim","Weight":12',
        '[{"name":"Fabric","value":"Wool"},{"name":"Fit","value":"Slim"},{"name":"Colour","va',
    ],
)
def test_literals_give_their_properties(cell):
    assert is_json_cell(cell)
    assert expand_json_cell("specs", cell, JsonFormat()) == WOOL_AND_SLIM


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (
            '[{"name":"Home","url":"/h"},{"name":"Rugs","url":"/r"}]',
            [("c", "Home"), ("c.url", "/h"), ("c", "Rugs"), ("c.url", "/r")],
        ),
        ('{"value": 2.5, "unit": "kg"}', [("c", "2.5 kg")]),
        ('{"en": "Wool", "id": 7}', [("c.en", "Wool"), ("c.id", "7")]),
        ('{"Box": {"Width": 3}}', [("Box.Width", "3")]),
        ('[["Home", "Rugs"]]', [("c", "Home"), ("c", "Rugs")]),
        ('[{"name":"Colour"', []),
        ('[{"name":"Size","value":"15" wide"}]', []),
        ('ue":"Wool"},{"name":"Fit","value":"Slim"}]', []),
        ('a:1:{s:3:"Fit";s:4:"Slim";}', []),
        pytest.param("[{" * 100_000, [], id="deep"),
    ],
)
def test_records_and_invalid_literals(cell, expected):
    assert is_json_cell(cell)
    assert expand_json_cell("c", cell, JsonFormat()) == expected


@pytest.mark.parametrize(
    "cell",
    ['["a", "b"]', '{"a b","c"}', "{a,b}", "[New] Coat", '<p>x</p><i>{"a": 1}</i>', "a => b"],
)
def test_lists_and_text_are_not_json_cells(cell):
    assert not is_json_cell(cell)


@seeded
@given(entry_lists, st.sampled_from([json.dumps, repr]), st.integers(2, 200))
def test_a_truncated_literal_gives_a_prefix_of_its_entries(entries, serialise, length):
    cell = serialise([{"name": name, "value": value} for name, value in entries])
    assert expand_json_cell("c", cell, JsonFormat()) == entries
    assert is_json_cell(cell[:length])
    assert expand_json_cell("c", cell[:length], JsonFormat()) == entries[: cell[:length].count("}")]


@seeded
@given(st.lists(st.sampled_from([*"[]{}(),:\"'\\ |1", "=>", "name", "value", "\\ud800"])))
def test_arbitrary_text_parses_without_error(tokens):
    cell = "".join(tokens)
    assert all(name and value for name, value in expand_json_cell("c", cell, JsonFormat()))
    assert all(name for name, _ in parse_name_value_list(cell, NameValueFormat()) or [])


@seeded
@given(entry_lists, st.sampled_from([",", "; ", "|", "\n"]), st.sampled_from(["", ":3", ":3:0"]))
def test_name_value_lists_round_trip(entries, separator, suffix):
    cell = separator.join(f"{name}:{value}{suffix}" for name, value in entries)
    list_format = NameValueFormat(trailing_field_count=suffix.count(":"))
    assert parse_name_value_list(cell, list_format) == entries


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Fabric：Wool；Fit：Slim；", WOOL_AND_SLIM),
        ("Fabric=Wool,Fit=Slim", WOOL_AND_SLIM),
        ("20000:101:Fabric:Wool;1627207:-1:Fit:Slim", WOOL_AND_SLIM),
        ("20000:101;1627207:28335;", [("20000", "101"), ("1627207", "28335")]),
        ("Colour: Red, Blue; Screen: 16:9", [("Colour", "Red, Blue"), ("Screen", "16:9")]),
        (
            "Fabric:Wool, Silk:1:0,Screen:16:9:2:1,Fit:Slim:3:0",
            [("Fabric", "Wool, Silk"), ("Screen", "16:9"), ("Fit", "Slim")],
        ),
    ],
)
def test_name_value_formats_are_inferred(cell, expected):
    list_format = infer_name_value_format("specs", {cell: 1}, (), is_tag_column=False)
    assert parse_name_value_list(cell, list_format) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["09:00, 17:30", "10:00;18:00"],
        ["Mon 9:00, Tue 10:00", "Mon 8:00, Tue 10:00"],
        ["https://a.example/x, ftp://b.example/y"],
        ["16:9, 4:3", "1:64"],
        ["10000:1, 50000:1"],
        ["scene:camping, scene:office", "scene:gift, colour:red"],
        ["Dune: Part Two", "Alien: Covenant", "Dune: Messiah"],
    ],
)
def test_other_colons_are_not_name_value_lists(cells):
    assert not infer_name_value_format("c", dict.fromkeys(cells, 1), (), is_tag_column=False)


@seeded
@given(st.lists(words, min_size=1, max_size=6), st.sampled_from([" > ", ">>", "/", " / ", " › "]))
def test_paths_round_trip(levels, delimiter):
    path, kind = delimiter.join(levels), "/" if "/" in delimiter else ">"
    assert split_path(path, kind) == levels
    assert truncate_path(path, kind, 2) == delimiter.join(levels[:2])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("colour", ["Black/White", "Black/Red", "Red/White/Blue", "Black/Red/Blue"]),
        ("load", ["> 10 l", "Weight > 5 kg", "< 5 l"]),
        ("category", ["T-shirts/Tops", "Coats", "Shoes"]),
        ("category", ["https://a.example/men/shoes"]),
        ("body", ["<p>Warm</p><p>Soft</p>", "Warm<br>Soft"]),
    ],
)
def test_other_delimiters_are_not_paths(name, cells):
    assert not infer_path_format(name, cells, PropertySchema, is_requested=False)


def test_files_and_the_matcher_agree_on_structured_cells(read):
    columns = {
        "specs": [
            '{"s"=>[{"key"=>"Occasion", "value"=>"Work, Party"}, '
            '{"key"=>"Fabric", "value"=>"Wool"}]}',
            '{"s"=>[{"key"=>"Occasion", "value"=>"Work"}, {"key"=>"Fabric", "val',
        ],
        "Feature(Name:Value:Position)": ["Fit:Slim:1,Care:Dry:2", "Fit:Loose:1"],
        "Category": ["Men >> Coats >> Parkas", "Men >> Shoes"],
    }
    catalogue = read(build_table(**columns), scenes=["Occasion"])
    assert catalogue.scenes("p0") == {"work", "party"}
    assert catalogue.values("p1") == {
        "fit=loose",
        "category=men >> shoes",
        "category level 1=men",
        "category level 2=shoes",
    }
    assert "truncated JSON in 1 sampled cell" in catalogue.summary.warnings[0]

    schema = CatalogueSchema.model_validate_json(catalogue.recipe.model_dump_json())
    first_row = {name: cells[:1] for name, cells in columns.items()}
    assert read(build_table(**first_row), recipe=schema).pairs("p0") == catalogue.pairs("p0")
    record = {name: cells[0] for name, cells in columns.items()}
    for specs in (record["specs"], {"Fabric": "Wool", "Occasion": ["Work", "Party"]}):
        product = ProductPreparer(schema).prepare_product(record | {"specs": specs})
        assert product.pair_ids == set(catalogue.products["p0"]["pairs"])
        assert product.scenes == {"work", "party"}


def test_a_key_of_two_columns_is_qualified(read):
    table = build_table(item=['{"Width": 1, "Fit": "Slim"}'], box=['{"Width": 2}'])
    assert read(table).values("p0") == {"item.width=1", "box.width=2", "fit=slim"}


@pytest.mark.parametrize(
    "cell",
    ['{"Type": "Slim"}', '[{"name": "Type", "value": "Slim"}]', "Type:Slim, Care:-"],
)
def test_an_entry_named_like_the_scene_column_is_not_a_scene(read, cell):
    catalogue = read(build_table(Type=["Office"], specs=[cell]), scenes=["Type"])
    assert (catalogue.scenes("p0"), catalogue.values("p0")) == ({"office"}, {"specs.type=slim"})
    schema = CatalogueSchema.model_validate_json(catalogue.recipe.model_dump_json())
    for specs in (cell, {"Type": "Slim"}):
        product = ProductPreparer(schema).prepare_product({"specs": specs})
        assert product.pair_ids == set(catalogue.products["p0"]["pairs"])


def test_identifier_keys_are_not_properties(read):
    cells = [
        json.dumps({f"A{index}": {"size": "M"}, f"B{index}": {"size": "M"}}) for index in range(50)
    ]
    assert read(build_table(variants=cells)).values("p0") == {"size=m"}


def test_value_ids_get_no_ranges(read):
    catalogue = read(build_table(cateProps=[f"20000:{101 + n};31000:77;" for n in range(12)]))
    assert catalogue.values("p0") == {"20000=101", "31000=77"}
    assert not catalogue.recipe.properties["20000"].cuts


def test_a_released_schema_expands_nothing(read):
    table = build_table(Category=["Men > Coats"])
    assert read(table, recipe=CatalogueSchema()).values("p0") == {"category=men > coats"}


def test_an_approved_rule_keeps_its_unexpanded_cell(spark, tmp_path):
    path = tmp_path / "shop.csv"
    path.write_text(build_table(specs=["Fabric:Wool|Fit:Slim"]))
    pair = Pair("value", "specs", "fabric:wool")
    state = PreviousRunState(approved_pairs=[pair])
    prepared = prepare_catalogue(spark, path, CatalogueSettings(), tmp_path, previous_state=state)
    assert {pair.id(), Pair("value", "fabric", "wool").id()} <= set(prepared.products.first().pairs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenes": ["specs"]}, "Name one of them with --scenes.*Fabric"),
        ({"property": {"specs": {"separators": [","]}}}, "do not apply"),
        ({"scenes": ["Category level 1"]}, "category@1"),
        ({"scenes": ["Fabric@1"]}, "holds no paths"),
    ],
)
def test_settings_that_do_not_fit_a_structure_are_refused(read, options, message):
    table = build_table(specs=['{"Fabric": "Wool"}'], Category=["Men > Coats"])
    with pytest.raises(CatalogueError, match=message):
        read(table, **options)


@pytest.mark.parametrize(
    ("scenes", "expected"),
    [
        ("Categories", {"men/coats/parkas", "sale"}),
        ("Categories@2", {"men/coats", "sale"}),
        ("Categories@1=!sale", {"men"}),
    ],
)
def test_paths_as_scenes(read, scenes, expected):
    table = build_table(Categories=["Men/Coats/Parkas, Sale", "Men/Shoes, Sale"])
    catalogue = read(table, scenes=[scenes])
    assert catalogue.scenes("p0") == expected
    assert not any("level" in pair for pair in catalogue.pairs("p0"))
    assert read(table, recipe=catalogue.recipe).scenes("p0") == expected


def test_the_depth_of_a_path_is_not_learned(read):
    schema = read(build_table(Category=["Men > Coats", "Sale"])).recipe
    assert is_pruned(Pair("has", "category level 2"), schema)
    assert not is_pruned(Pair("value", "category level 2", "coats"), schema)
    assert not is_pruned(Pair("has", "category"), schema)


def test_levels_of_a_copy_of_the_scenes_are_not_learned(read):
    paths = ["Men > Coats", "Men > Shoes", "Women > Shoes"]
    catalogue = read(build_table(Category=paths, Breadcrumb=paths), scenes=["Category"])
    assert all(entry.dropped for entry in catalogue.summary.properties)


@pytest.mark.parametrize(
    ("scenes", "keep", "is_dropped"),
    [(["Men", "Women"], None, True), (["Men", "Women"], True, False), (["A", "B"], None, False)],
)
def test_a_json_list_that_includes_the_scenes_is_not_learned(read, scenes, keep, is_dropped):
    trees = [json.dumps([{"name": root}, {"name": "Coats"}]) for root in ("Men", "Women")]
    catalogue = read(build_table(scene=scenes, tree=trees), property={"tree": {"keep": keep}})
    assert [entry.dropped for entry in catalogue.summary.properties] == [is_dropped]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["11,12,", "13,", ",11,"], [{"11", "12"}, {"13"}, {"11"}]),
        (["5.20", "5.2", "Gift|10.10"], [{"5.20"}, {"5.2"}, {"gift", "10.10"}]),
        (["5.20,11.11", "6.18"], [{"5.20", "11.11"}, {"6.18"}]),
        (["11.0", "12"], [{"11"}, {"12"}]),
    ],
)
def test_numeric_scenes(read, cells, expected):
    catalogue = read(build_table(Occasion=cells), scenes=["Occasion"])
    assert [catalogue.scenes(f"p{index}") for index in range(len(cells))] == expected


def test_one_flag_column_for_each_scene(read):
    table = build_table(Camping=["1", "0", "1", "0"], Office=["", "Yes", "x", "no"])
    catalogue = read(table, scenes=["Camping", "Office"])
    expected = [{"camping"}, {"office"}, {"camping", "office"}, set()]
    assert [catalogue.scenes(f"p{index}") for index in range(4)] == expected
    assert catalogue.summary.labelled == 3
    assert all(entry.dropped for entry in catalogue.summary.properties)
    later = read(table, recipe=catalogue.recipe, scenes=["Camping", "Office"])
    assert (later.scenes("p2"), later.summary.labelled) == (expected[2], 3)
    assert read(table, scenes=["Camping"]).summary.labelled == 4


def test_a_sparse_boolean_is_no_copy_of_a_flag(read):
    table = build_table(Camping=["yes"] + ["no"] * 29, Foldable=["no"] * 29 + ["yes"])
    assert not read(table, scenes=["Camping"]).recipe.properties["foldable"].dropped


@pytest.mark.parametrize(
    ("scenes", "expected"),
    [
        (["Tags=!WEEK*"], {"camping", "scene:a", "scene:old", "!new"}),
        (["Tags", "Tags=!week*,!*:*"], {"camping", "!new"}),
        (["Tags=scene:*", "Tags=!scene:old"], {"scene:a"}),
        ([r"Tags=\!new,Camping,week*,!week 1"], {"!new", "camping"}),
    ],
)
def test_scene_exclusions(read, scenes, expected):
    table = build_table(Tags=["Camping, WEEK 1, scene:a, scene:old, !new"])
    assert read(table, scenes=scenes).scenes("p0") == expected
