"""How long an evaluation's page takes to open with every one of 2,000 cases listed."""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.harness import print_header, print_row
from secondread.v1.result_pb2 import NEEDS_REVIEW
from tests.gateway.report_cases import CLASSES
from tests.gateway.report_evaluations import answer, evaluated

CASES = 2000
LEANINGS = {"first": [0.6, 0.4], "second": [0.4, 0.6]}
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def main() -> None:
    print_header("Models", "Cases listed", "Seconds to open", "CPU seconds of the page's thread")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for models in (1, 2):
            held_out = [
                answer(number, number % 2, NEEDS_REVIEW, shares, name)
                for name, shares in list(LEANINGS.items())[:models]
                for number in range(CASES)
            ]
            evaluated(folder := Path(scratch, str(models)), CLASSES, held_out)
            page = browser.new_page()
            tools = page.context.new_cdp_session(page)
            tools.send("Performance.enable", {"timeDomain": "threadTicks"})
            started = time.perf_counter()
            page.goto((folder / "report.html").as_uri() + "#mistakes")
            page.evaluate(PAINTED)
            elapsed = time.perf_counter() - started
            used = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
            listed = page.locator(".cases li").count()
            print_row(models, listed, f"{elapsed:.2f}", f"{used['TaskDuration']:.2f}")
        browser.close()


if __name__ == "__main__":
    main()
