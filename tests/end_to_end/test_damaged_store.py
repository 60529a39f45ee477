"""An analysis gives the same answer whatever has happened to the local store or the home folder."""

import os
import random
import shutil
import threading
from pathlib import Path

import pytest

import secondread
from secondread.client.models import STARTER
from secondread.store import FolderStore
from secondread.store.usage import prune


def flipped(data):
    at = random.Random(len(data)).randrange(len(data))
    return data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]


DAMAGE = {"emptied": lambda data: b"", "cut": lambda data: data[: len(data) // 2], "bit": flipped}


def spoil(folder, damage):
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink() and (data := path.read_bytes()):
            path.write_bytes(damage(data))


def analysed(store, slide, out):
    with secondread.connect(store=store) as session:
        (outcome,) = session.analyze(slide, out, mpp=0.5)
    assert not outcome.error and outcome.result.nuclei
    return outcome.result


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_store_with_every_entry_damaged_gives_the_same_result(field, tmp_path, damage):
    slide, store = field("case.jpg", malignant=True), tmp_path / "store"
    sound = analysed(store, slide, tmp_path / "first")
    spoil(store, damage)
    assert analysed(store, slide, tmp_path / "second") == sound
    with secondread.connect(store=store) as session:
        assert next(iter(session.jobs.list())).result.label == sound.label


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_case_is_named_and_never_begins_again_without_its_slides(field, tmp_path, damage):
    store, case = tmp_path / "store", {"mpp": 0.5, "accession": "S27-0001"}
    with secondread.connect(store=store) as session:
        session.analyze(field("first.jpg", malignant=True), tmp_path / "first", **case)
    spoil(store / "cases", damage)
    with secondread.connect(store=store) as session:
        with pytest.raises(secondread.SecondreadError, match="is damaged"):
            session.analyze(field("second.jpg"), tmp_path / "second", **case)
        session.jobs.delete(case["accession"])
        (outcome,) = session.analyze(field("second.jpg"), tmp_path / "second", **case)
    assert not outcome.error


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("folder", ["files", "records"])
def test_importing_a_model_replaces_a_damaged_copy(tmp_path, folder, damage):
    with secondread.connect(store=tmp_path / "store") as session:
        model = session.models.add(STARTER)
        path = tmp_path / "store/models" / folder / model.sha256
        sound = path.read_bytes()
        path.write_bytes(damage(sound))
        with pytest.raises(secondread.SecondreadError, match="import"):
            session.models.export(model.sha256, tmp_path / "copy.model")
        assert session.models.add(STARTER) == model
    assert path.read_bytes() == sound


def test_an_analysis_outlasts_any_amount_of_pruning(field, tmp_path):
    slide, store = field("case.jpg"), FolderStore(tmp_path / "store")
    sound, over = analysed(store.root, slide, tmp_path / "first"), threading.Event()

    def keep_pruning():
        while not over.wait(0.005):
            prune(store, 0)

    (pruner := threading.Thread(target=keep_pruning)).start()
    try:
        assert analysed(store.root, slide, tmp_path / "second") == sound
    finally:
        over.set()
        pruner.join()


def test_a_read_only_installation_with_no_home_analyses(command, field, tmp_path):
    """A file stands where each folder would go, which stops root too."""
    installed, scratch = tmp_path / "installed", tmp_path / "scratch"
    package = Path(secondread.__file__).parent
    shutil.copytree(package, installed / "secondread", ignore=shutil.ignore_patterns("__pycache__"))
    for marker in installed.rglob("__init__.py"):
        marker.with_name("__pycache__").touch()
    scratch.mkdir()
    folders = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"), os.devnull)
    folders |= {"SECONDREAD_STORE": "", "NUMBA_CACHE_DIR": "", "TMPDIR": str(scratch)}
    done = command(
        "analyze", field("case.jpg"), "--mpp=0.5", "--out=out", PYTHONPATH=installed, **folders
    )
    assert "may not last" in done.stderr
    assert list((tmp_path / "out").rglob("result.json"))
    (private,) = scratch.glob("secondread-user-*")
    assert private.stat().st_mode & 0o777 == 0o700
    assert list(private.glob("kernels/*/*.nbi")) and (private / "store/models").is_dir()

    private.chmod(0o777)
    refused = command("models", "list", status=2, **folders)
    assert "open to another user" in refused.stderr
