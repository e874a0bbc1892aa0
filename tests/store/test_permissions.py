"""A SQLite store holds password hashes, so other users cannot read it."""

import stat

import pytest

from rulegen.store import Store


def get_modes(directory):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.glob("store*")}


def test_a_new_store_is_owner_only(tmp_path):
    with Store(tmp_path / "store.sqlite"):
        names = ["store.sqlite", "store.sqlite-wal", "store.sqlite-shm"]
        assert get_modes(tmp_path) == dict.fromkeys(names, 0o600)


@pytest.mark.parametrize("command", [["runs"], ["sql", "SELECT 1"]])
@pytest.mark.parametrize(("mode", "expected"), [(0o644, 0o600), (0o666, 0o600), (0o660, 0o660)])
def test_an_existing_store_is_restricted_unless_shared_with_a_group(cli, command, mode, expected):
    cli.workspace.mkdir()
    with Store(cli.workspace / "store.sqlite"):
        for path in cli.workspace.iterdir():
            path.chmod(mode)
        cli(*command)
        assert list(get_modes(cli.workspace).values()) == [expected] * 3
