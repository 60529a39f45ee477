import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
import typer
from PIL import Image

from secondread import synthetic
from secondread.cli.app import app

GROUP = typer.main.get_command(app)


def test_help_loads_none_of_the_heavy_libraries(command):
    done = command("analyze", "--help", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}

    assert "--mpp" in done.stdout
    assert "typer" in loaded and not loaded & {"numpy", "grpc", "numba"}


def test_a_batch_reports_its_bad_slide_and_finishes_the_rest(command, model, field, tmp_path):
    field("good \x1b[31m.jpg", malignant=True)
    arguments = ["analyze", "absent.svs", "good \x1b[31m.jpg", "--model", model, "--out", "o"]
    done = command(*arguments, status=2, SECONDREAD_MPP="0.5", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}

    assert "absent.svs: There is no such file" in done.stderr
    assert "malignant" in done.stdout and "SYNTHETIC" in done.stdout and "\x1b" not in done.stdout
    assert done.stdout.rstrip().endswith("report.html")
    assert "numba" in loaded and not loaded & {"sklearn", "skimage", "cvxpy", "ray", "minio"}


def test_a_run_leaves_no_telemetry_id_or_queue_in_the_home_folder(command, field, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"), str(home))
    command("segment", field("a.jpg"), "--mpp", "0.5", "--out", "o", "--store", "s", **folders)

    assert not list(home.rglob("*onnxruntime*"))


def test_bad_usage_exits_with_2_and_says_why(command, field, tmp_path):
    slide = field("a.jpg")
    analyze = ["analyze", slide, "--out", "o"]
    assert "--mpp" in command(*analyze, "--mpp", "40", status=2).stderr
    assert "not a secondread model" in command(*analyze, "--model", slide, status=2).stderr
    assert "other files" in command(*analyze, "--store", tmp_path, status=2).stderr
    assert "actionable=" in command("train", "c.csv", "--out", "m", "--group", "x", status=2).stderr
    assert "SECONDREAD_TLS_DIR" in command("serve", status=2).stderr


def test_pruning_keeps_models_jobs_and_the_users_files(command, model, field, tmp_path):
    store = {"SECONDREAD_STORE": str(tmp_path / "store")}
    analyze = ["analyze", field("a.jpg"), "--mpp", "0.5", "--model", model]
    command(*analyze, "--out", "first", **store)
    assert cached(tmp_path / "store")
    command("cache", "prune", **store)

    assert not cached(tmp_path / "store")
    assert "synthetic" in command("models", "list", **store).stdout
    assert "SUCCEEDED" in command("jobs", "list", **store).stdout
    command(*analyze, "--out", "second", SECONDREAD_CACHE_GB="0", **store)
    assert not cached(tmp_path / "store")
    first, second = ((tmp_path / run / "a/result.json").read_text() for run in ("first", "second"))
    assert first == second
    assert (tmp_path / "store").stat().st_mode & 0o077 == 0


def test_the_same_command_goes_on_after_ctrl_c_and_after_a_kill(command, model, tmp_path):
    synthetic.write_slide(tmp_path / "s.tiff", width_px=4096, height_px=3072, patient=5)
    store, arguments = (
        tmp_path / "store",
        ["analyze", "s.tiff", "--model", str(model), "--out", "o"],
    )
    for number, status in (signal.SIGINT, 130), (signal.SIGKILL, -9):
        before = len(cached(store))
        with subprocess.Popen(
            [sys.executable, "-m", "secondread", *arguments, "--store", store],
            cwd=tmp_path,
            env=os.environ | {"SECONDREAD_THREADS": "1", "TMPDIR": str(tmp_path)},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while len(cached(store)) < before + 8 and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(number)
        assert process.returncode == status
        assert not (tmp_path / "o" / "s" / "result.json").exists()
    finished = cached(store)
    command(*arguments, "--store", store)

    redone = finished.items() - cached(store).items()
    assert len(finished) >= 16 and len(redone) <= 2  # The parts of a stage that was cut short.
    assert json.loads((tmp_path / "o/s/result.json").read_text())["label"] == "benign"


def test_a_full_disk_is_named_and_leaves_nothing_that_passes_for_whole(model, field, tmp_path):
    limited = ["bash", "-c", 'ulimit -f 150; exec "$@"', "-", sys.executable, "-m", "secondread"]
    arguments = ["analyze", field("a.jpg"), "--mpp", "0.5", "--model", model, "--out", "o"]
    done = subprocess.run(
        [*limited, *arguments, "--store", "store"], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 1 and "File too large" in done.stderr, done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.glob("o/a/report.html")) and not list(tmp_path.rglob("*.partial"))


def cached(store):
    """When each cached object was written."""
    paths = store.glob("slides/*/cache/*/[!.]*")
    return {path: path.stat().st_mtime_ns for path in paths}


def test_a_leftover_resolution_overrides_no_file(command, model, field, tmp_path):
    (tmp_path / "in").mkdir()
    with Image.open(field("in/silent.jpg", malignant=True)) as image:
        image.save(tmp_path / "in/states.tif", dpi=(50_800, 50_800))
    done = command("analyze", "in", "--model", model, "--out", "o", SECONDREAD_MPP="0.4")
    results = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("o/*/result.json"))]

    assert [result["frame"]["mpp_x"] for result in results] == [0.4, 0.5]
    assert "so SECONDREAD_MPP (0.4) was used" in done.stdout
    assert "own resolution was used" in done.stdout
    jobs = command("jobs", "list", "--limit", "2").stdout
    assert results[0]["model_sha256"][:12] in jobs and not re.search(r"REVIEW (?!leaning)", jobs)


def test_no_option_drops_a_value():
    def leaves(command, *names):
        for name, inner in getattr(command, "commands", {}).items():
            yield from leaves(inner, *names, name)
        yield from ((names, one) for one in command.params if one.param_type_name == "option")

    options = leaves(GROUP)
    single = [(names, one.opts[0]) for names, one in options if not (one.multiple or one.is_flag)]
    assert (("evaluate",), "--folds") in single
    assert {(("evaluate",), "--model"), (("evaluate",), "--by")}.isdisjoint(single)
    for names, option in single:
        with pytest.raises(Exception, match=f"{option} was given 2 times"):
            GROUP.main([*names, option, "2", f"{option}=3"], standalone_mode=False)


def test_asking_the_generator_for_help_makes_no_folder(tmp_path):
    program = [sys.executable, "-m", "secondread.synthetic", "--help"]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "usage" in done.stdout and not list(tmp_path.iterdir())
