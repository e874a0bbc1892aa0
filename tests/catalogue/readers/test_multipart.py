"""One export in several files: a directory or a ZIP archive."""

import shutil

import pytest

from rulegen.errors import CatalogueError

HEADER = "Item,ID,Name,SKU,Options\n"
FILES = {
    "export_1.csv": f"{HEADER}Product,1,Mug,M,\n",
    "export_2.csv": f"{HEADER}Product,2,Cap,C,\n",
    "export_10.csv": "ID;Item;Name;SKU;Options\n9;Variant;;C-S;Type=Radio|Name=Size|Value=S\n",
    "README.txt": "Exported on Monday.\n",
}


@pytest.fixture(params=["directory", "zip"])
def write_export(request, tmp_path):
    def write_files(files):
        (directory := tmp_path / "export").mkdir()
        for name, text in files.items():
            (directory / name).write_text(text)
        if request.param == "directory":
            return directory
        shutil.make_archive(str(directory), "zip", directory)
        return directory.with_suffix(".zip")

    return write_files


def test_product_may_span_two_files(read, write_export):
    shop = read(write_export(FILES))
    assert (shop.values("1"), shop.values("2")) == (set(), {"size=s"})
    assert shop.summary.warnings == ["These files were not read: 'README.txt'."]


def test_file_with_other_columns_is_refused(read, write_export):
    with pytest.raises(CatalogueError, match=r"orders\.csv lacks .* same columns"):
        read(write_export(FILES | {"orders.csv": "ID,Customer\n1,Ann\n"}))


def test_error_names_the_file(read, write_export):
    with pytest.raises(CatalogueError, match=r"export_3\.csv, line 2"):
        read(write_export(FILES | {"export_3.csv": f'{HEADER}Product,3,"Pan,P,\n'}))
