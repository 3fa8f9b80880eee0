import pytest
from tilesmith import _commands


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def commands(monkeypatch):
    """The commands that the package runs from here on."""
    names, call = [], _commands.call

    def noting(command, *others):
        names.append(command)
        return call(command, *others)

    monkeypatch.setattr(_commands, "call", noting)
    return names
