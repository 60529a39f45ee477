"""A slide's report."""

from html import escape

from secondread.arrays import FloatArray
from secondread.v1.result_pb2 import Result
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen


def write_slide_report(
    run: Run,
    specimen: Specimen,
    result: Result,
    features: dict[int, FloatArray],
    nucleus_outlines: bool,
) -> None:
    page = f"<!doctype html><meta charset=utf-8><pre>{escape(str(result))}</pre>"
    run.write(specimen.folder + "report.html", page.encode())
