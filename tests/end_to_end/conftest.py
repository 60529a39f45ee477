import os
import subprocess
import sys

import pytest
from PIL import Image

import secondread
from secondread import synthetic


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SECONDREAD_")]:
        if name != "SECONDREAD_TESTS_MAY_NOT_SKIP":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def session(home):
    with secondread.connect(store=home / "store") as opened:
        yield opened


@pytest.fixture(scope="session")
def cohort(home):
    """Twenty patients of each class: just enough for a model to rule out malignant."""
    return synthetic.write_cohort(home / "cohort", patients=40, width_px=384)


@pytest.fixture(scope="session")
def model(home, cohort):
    with secondread.connect(store=home / "store") as opened:
        opened.train(cohort, home / "auto.model")
    return home / "auto.model"


@pytest.fixture
def field(tmp_path):
    """Saves a field of a patient whom no cohort has."""

    def save(name, malignant=False, seed=1, size_px=384):
        drawn = synthetic.field(
            malignant, 7000 + seed, width_px=size_px, height_px=size_px, patient=7000 + seed
        )
        Image.fromarray(drawn.rgb).save(tmp_path / name, quality=95, subsampling=0)
        return tmp_path / name

    return save


@pytest.fixture
def command(home, tmp_path):
    """Runs the command line in the test's folder, and checks its exit status."""

    def run(*arguments, status=0, **variables):
        done = subprocess.run(
            [sys.executable, "-m", "secondread", *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"SECONDREAD_STORE": str(home / "store")} | variables,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
