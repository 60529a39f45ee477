import threading

from secondread.serving import workspace
from secondread.store import sources
from secondread.synthetic import write_slide
from secondread.v1.work_pb2 import SlideRef


def test_a_worker_closes_a_slide_that_lies_idle_and_none_in_use(store, tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "_IDLE_S", 0.01)
    write_slide(path := tmp_path / "slide.tiff", width_px=64, height_px=64, seed=0)
    ref, closed = SlideRef(sha256=sources.link_files(store, [path])), threading.Event()
    worker = workspace.Workspace(store)
    with worker.slide(ref) as slide:
        close = slide.close
        monkeypatch.setattr(slide, "close", lambda: (close(), closed.set()))
        with worker.slide(ref):
            pass
        assert not closed.wait(0.1)
    assert closed.wait(30)
