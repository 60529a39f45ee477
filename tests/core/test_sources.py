import os
from functools import partial

import numpy as np
import pytest

from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.store import sources
from secondread.store.records import slide_key
from secondread.v1.records_pb2 import SlideRecord
from tests.core.slide_files import noise, write_tiff
from tests.core.vendor_files import write_philips


def test_a_file_that_grows_while_it_is_hashed_is_not_read_under_that_hash(
    store, tmp_path, monkeypatch
):
    path, content_hash = tmp_path / "slide.tiff", sources.content_hash
    path.write_bytes(b"half")

    def hash_while_the_scanner_writes(paths):
        sha256 = content_hash(paths)
        path.write_bytes(b"half and the rest")
        return sha256

    monkeypatch.setattr(sources, "content_hash", hash_while_the_scanner_writes)
    record = sources.registered(store, sources.link_files(store, [path]))
    with pytest.raises(SecondreadError, match="has changed"):
        sources.openers(record, store, {})


def test_linking_a_copy_does_not_disturb_a_job_on_the_original(store, tmp_path):
    original, copy = tmp_path / "original.tiff", tmp_path / "copy.tiff"
    for seconds, path in enumerate((original, copy)):
        path.write_bytes(b"slide")
        os.utime(path, (seconds, seconds))
    sha256 = sources.link_files(store, [original])
    in_hand = sources.registered(store, sha256)
    assert sources.link_files(store, [copy]) == sha256
    for record in (in_hand, sources.registered(store, sha256)):
        (opener,) = sources.openers(record, store, {})
        with opener() as file:
            assert file.read() == b"slide"


def replace_keeping_size_and_mtime(path, content, how):
    status = path.stat()
    assert len(content) == status.st_size
    target = path if how == "in place" else path.with_name("next")
    target.write_bytes(content)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    target.replace(path)


@pytest.mark.parametrize("how", ["in place", "renamed over"])
@pytest.mark.parametrize("write", [partial(write_tiff, tile=(64, 64)), write_philips])
def test_a_file_replaced_as_it_is_read_gives_no_pixels(workspace, register, tmp_path, how, write):
    first = noise(128, 640)
    path = write(tmp_path / "slide", first)
    original, other = path.read_bytes(), write(tmp_path / "b", first // 2)
    ref, whole = register(path), Window(0, 0, 640, 128, 0.5)
    with workspace.slide(ref) as slide:
        slide.read(Window(0, 0, 64, 64, 0.5))
        replace_keeping_size_and_mtime(path, other.read_bytes().ljust(len(original)), how)
        with pytest.raises(SecondreadError, match="has changed"):
            slide.read_seen(whole)
    with pytest.raises(SecondreadError, match="has changed"), workspace.slide(ref):
        pass

    replace_keeping_size_and_mtime(path, original, how)
    assert register(path) == ref
    with workspace.slide(ref) as slide:
        assert np.array_equal(slide.read(whole), first)


def test_a_format_1_link_is_read_only_if_its_content_still_has_the_hash(store, tmp_path):
    path = tmp_path / "slide"
    path.write_bytes(b"first")
    sha256, version = sources.content_hash([path]), f"5-{path.stat().st_mtime_ns}"
    key = slide_key(sha256, f"source/link-0-{version}")
    store.link(key, path)
    record = SlideRecord(files=[{"key": key, "size": 5, "version": version}])
    (opener,) = sources.openers(record, store, {})
    with opener() as file:
        assert file.read() == b"first"
    replace_keeping_size_and_mtime(path, b"other", "renamed over")
    with pytest.raises(SecondreadError, match="has changed"):
        sources.openers(record, store, {})
