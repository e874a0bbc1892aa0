"""An imported row keeps every condition or is refused, in the command, the API and the app."""

import io
import json

import openpyxl
import pytest
import xlsxwriter

import rulegen
from rulegen.cli import main
from rulegen.config.catalogue import CatalogueSettings
from rulegen.export.rule_table import write_rule_table
from rulegen.review.import_columns import ColumnRole, classify_columns
from rulegen.review.rule_import import read_rule_table


@pytest.fixture
def index(shop):
    return shop.snapshot_cache.get_snapshot().index


def describe_rows(index, path, **settings):
    """Return, for each row of the file at `path`, its rules or the reason for its refusal."""
    return [
        f"refused: {row.error.render()}"
        if row.error
        else " / ".join(str(rule) for rule, _ in row.rules)
        for row in read_rule_table(index, str(path), CatalogueSettings(**settings))
    ]


@pytest.fixture
def parse_table(index, tmp_path):
    def parse_text(text, **settings):
        path = tmp_path / "rules.csv"
        path.write_text(text, encoding="utf-8")
        return describe_rows(index, path, **settings)

    return parse_text


def assert_refused(description, reason):
    assert description.startswith("refused: ")
    assert reason in description


def test_every_condition_column_is_kept(parse_table):
    (expected,) = parse_table("scene,body\nOffice,Fabric=Wool AND Fit=Slim\n")
    assert expected.count("=") == 3
    for header in ("condition,condition 2", "Condition_1,Condition_2", "body,body", "条件,条件2"):
        assert parse_table(f"scene,{header}\nOffice,Fabric=Wool,Fit=Slim\n") == [expected], header
    assert parse_table('scene,body\nOffice,"Fabric=Wool\nFit=Slim"\n') == [expected]
    assert "title has Coat" in parse_table("scene,body,title\nOffice,Fit=Slim,coat\n")[0]


def test_an_unknown_column_refuses_only_the_rows_that_fill_it(parse_table):
    for column in ("except", "Fabrik", "valid until", ""):
        filled, empty = parse_table(
            f"scene,{column},body,Author,Notes 2\nOffice,Wool,Fit=Slim,a,b\nOffice,,Fit=Slim,a,b\n"
        )
        assert_refused(filled, "is not understood")
        assert empty == "Fit=Slim => Office"
    assert parse_table(",scene,body\n0,Office,Fit=Slim\n") == ["Fit=Slim => Office"]


def test_a_property_that_is_named_like_metadata_is_never_dropped():
    properties = {"source", "state", "note", "condition"}
    header = ["scene", "body", "Source", "State", "Condition", "Team"]
    roles = classify_columns(header, properties, lambda _: False)
    assert [column for column, role in roles.items() if role is ColumnRole.PROPERTY] == [
        "Source",
        "State",
        "Condition",
    ]
    assert (
        classify_columns(["scene", "Note"], properties, lambda _: False)["Note"]
        is ColumnRole.PROPERTY
    )


def test_a_row_with_several_scenes_is_refused(parse_table):
    for text in (
        "scene,rule\nOffice,Fit=Slim => Beach\n",
        "scene,scene 2,body\nOffice,Beach,Fit=Slim\n",
        "scene,body\nOffice|Beach,Fit=Slim\n",
        "scene,body\nOffice / Beach,Fit=Slim\n",
        "rule\nFit=Slim => Office => Beach\n",
    ):
        assert_refused(*parse_table(text), "several scenes")
    assert parse_table("scene,rule\nOffice,Fit=Slim => office\nOffice & Home,Fit=Slim\n") == [
        "Fit=Slim => Office",
        "Fit=Slim => Office & Home",
    ]


def test_a_condition_that_would_change_its_meaning_is_refused(parse_table):
    reasons = {
        "title has 2 coat": "“2” cannot be a word",
        "title has coat X": "“x” cannot be a word",
        "title has coat*": "“*” cannot be a word",
        "title has coat, dress": "“,” cannot be a word",
        "title has coat -dress": "“-” cannot be a word",
        "title has no coat": "1 to 5 conditions beside its exceptions, not 0",
        "Fit=Slim AND NOT title has rain coat": "an exception is one value",
        "Fit=Slim AND Fabric=not Wol": "the exception is unclear",
        "Fabric=Wool, Fit=Slim": "more than one pair",
        "Fabric=Wool|Fit=Slim": "more than one pair",
        "Fabric=Wool or Fit=Slim": "belong to one property",
        "Fabric=Wool AND Fit=#N/A": "#N/A",
        "Price < 2k": "not the unit",
        "Price < 1.2.3": "not a number",
    }
    rows = parse_table("scene\tbody\n" + "".join(f"Office\t{body}\n" for body in reasons))
    for description, reason in zip(rows, reasons.values(), strict=True):
        assert_refused(description, reason)


def test_punctuation_in_a_title_phrase_is_no_condition(parse_table):
    quoted, hyphenated = parse_table("scene,title\nOffice,“coat”\nOffice,men's long-sleeve\n")
    assert quoted == "title has Coat => Office"
    assert hyphenated.count("title has") == 3


def test_spreadsheet_errors_refuse_their_row(index, parse_table, tmp_path):
    assert_refused(*parse_table("scene,Fabric,Fit\n#REF!,Wool,Slim\n"), "#REF!")
    path = tmp_path / "rules.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        workbook.add_worksheet("Empty")
        sheet = workbook.add_worksheet("Rules")
        sheet.write_row(1, 1, ["scene", "Fabric", "Fit"])
        for row_index, result in enumerate(["#N/A", "Slim"], 2):
            sheet.write_row(row_index, 1, ["Office", "Wool"])
            sheet.write_formula(row_index, 3, "=VLOOKUP(A1,F:G,2)", None, result)
    failed, computed = describe_rows(index, path)
    assert_refused(failed, "#N/A")
    assert "Fit=Slim" in computed

    workbook = openpyxl.Workbook()
    for cell in ("Fit", "#DIV/0!", "=F1", None):
        workbook.active.append(
            ["scene", "Fabric", cell] if cell == "Fit" else ["Office", "Wool", cell]
        )
    workbook.save(path)
    failed, uncomputed, empty = describe_rows(index, path)
    assert_refused(failed, "#DIV/0!")
    assert_refused(uncomputed, "=F1")
    assert empty == "Fabric=Wool => Office"


@pytest.mark.parametrize("interface", ["command", "api", "web"])
def test_disabled_rows_are_not_approved(shop, tmp_path, interface):
    path = tmp_path / "rules.csv"
    path.write_text(
        "scene,body,status,Is Active,archived\n"
        "Casual,Price < 20,live,x,no\n"
        "Casual,Price < 30,Paused,yes,\n"
        "Casual,Price < 40,,FALSE,\n"
        "Casual,Price < 50,,,\n"
        "Casual,Price < 60,,yes,yes\n"
        "Casual,Price < 70,ask Bo,yes,\n"
    )
    if interface == "command":
        options = ["--workspace", shop.workspace.location, "--approve", "--skip-unreadable"]
        assert main(["import", str(path), *options]) == 0
    elif interface == "api":
        with pytest.warns(UserWarning, match="disables this row|is not understood"):
            project = rulegen.Project(shop.workspace.location)
            project.import_rules(path, approve=True, skip_unreadable=True)
    else:
        upload = {"file": ("rules.csv", path.read_bytes())}
        shop.create_client().post("/api/import", files=upload, data={"approve": "true"})
    imported = [stored for stored in shop.store.rules.list_current() if stored.author]
    assert {stored.rule.body[0].high: stored.status for stored in imported} == {
        20: "approved",
        **dict.fromkeys([30, 40, 50, 60], "candidate"),
    }


def test_numbers_follow_the_decimal_mark_of_the_file(parse_table):
    def parse_bounds(delimiter, *numbers, **settings):
        lines = [f'Office{delimiter}"Price < {number}"\n' for number in numbers]
        rows = parse_table(f"scene{delimiter}body\n" + "".join(lines), **settings)
        return [None if "two readings" in row else float(row.split()[2]) for row in rows]

    assert parse_bounds(";", "1.500", "49,500", "49,5") == [1500, 49.5, 49.5]
    assert parse_bounds(";", "1.500", "49,500", "49.5") == [1.5, 49500, 49.5]
    assert parse_bounds(",", "1,500") == [1500]
    assert parse_bounds(";", "1.500", "20") == [None, 20]
    assert parse_bounds(",", "1.500", "49,5", "49.5") == [None, 49.5, 49.5]
    assert parse_bounds(";", "1.500", decimal=",") == [1500]


def test_range_syntax_variants(parse_table):
    expected = {
        "Price 50-100": "Price 50 to under 100",
        "Price=50-100": "Price 50 to under 100",
        "Price between 50 and 100": "Price 50 to under 100.01",
        "Price =< 49,5": "Price under 49.501",
        "Price => 50": "Price 50 or more",
        "Price => 50 => Office": "Price 50 or more",
        "Price 50+": "Price 50 or more",
        "Price < 50 €": "Price under 50",
        "Price < $50": "Price under 50",
    }
    rows = parse_table("scene;body\n" + "".join(f"Office;{body}\n" for body in expected))
    assert rows == [f"{body} => Office" for body in expected.values()]


def test_a_bound_has_the_unit_of_its_property(index, parse_table):
    index.vocabulary.numeric_property_names["weight (g)"] = "Weight (g)"
    grams, range_description, centimetres = parse_table(
        "scene,body\nOffice,Weight < 600 g\nOffice,Weight 1g to 5G\nOffice,Weight < 2 cm\n"
    )
    assert grams == "Weight (g) under 600 => Office"
    assert range_description == "Weight (g) 1 to under 5 => Office"
    assert_refused(centimetres, "“cm” is not the unit of “Weight (g)”")
    assert parse_table("scene,Weight (g)\nOffice,< 600\n") == [grams]


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_an_exported_table_imports_as_the_same_rules(shop, tmp_path, capsys, format):
    options = ["--workspace", shop.workspace.location, "--format", "json"]
    (tmp_path / "typed.csv").write_text("scene,body\nOffice,Price <= 49.9\n")
    assert main(["import", str(tmp_path / "typed.csv"), *options]) == 0
    stored_rules, content = shop.store.rules.list_current(), io.BytesIO()
    write_rule_table(stored_rules, format, content)
    path = tmp_path / f"exported.{format}"
    path.write_bytes(content.getvalue())
    capsys.readouterr()
    assert main(["import", str(path), *options]) == 0
    imported_ids = [row["id"] for row in json.loads(capsys.readouterr().out)]
    assert imported_ids == [stored.id for stored in stored_rules]
