import os

import pytest

from secondread.store import FolderStore
from tests.desk.laboratory import Reader, desk, laboratory


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SECONDREAD_")]:
        if name != "SECONDREAD_TESTS_MAY_NOT_SKIP":
            monkeypatch.delenv(name)


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    with laboratory(FolderStore(folder / "store"), folder) as running:
        yield running


@pytest.fixture
def app(lab):
    return desk(lab.stub)


@pytest.fixture
def reader(app):
    return Reader(app)
