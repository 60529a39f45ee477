import json
import os
import signal
import subprocess
import sys
import time

from secondread import synthetic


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

    assert finished.items() <= cached(store).items()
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
