import os
from pathlib import Path

import pytest
from hypothesis import settings

from secondread.serving.workspace import Workspace
from secondread.store import FolderStore
from secondread.store.sources import link_files
from secondread.v1.work_pb2 import SlideRef

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and scoring tools. Asking for it marks a test as `data`."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data is not in ../shared")
    return SHARED


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path / "store")


@pytest.fixture
def workspace(store):
    workspace = Workspace(store)
    yield workspace
    workspace.close_slides()


@pytest.fixture
def register(store):
    """Gives the `SlideRef` of a file, for calling a handler with `workspace`."""
    return lambda path, mpp=0.0: SlideRef(sha256=link_files(store, [Path(path)]), mpp=mpp)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.data)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("SECONDREAD_TESTS_MAY_NOT_SKIP"):
        report.outcome = "failed"
    return report
