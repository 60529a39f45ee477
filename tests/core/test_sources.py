import os

import pytest

from secondread.errors import SecondreadError
from secondread.store import sources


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
