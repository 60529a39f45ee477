"""Commands that read slides one by one."""

from pathlib import Path
from typing import Annotated

from typer import Option

from secondread.cli import options as o
from secondread.cli.display import session, show_outcomes


def analyze(
    slides: o.Slides,
    out: o.OutFolder,
    model: o.Model = None,
    regions: o.Regions = None,
    array: Annotated[bool, Option("--array", help="The slides are tissue arrays.")] = False,
    map_file: o.Map = None,
    origin: o.Origin = None,
    transpose: o.Transpose = False,
    embeddings: Annotated[
        Path | None, Option(help="TRIDENT's or CLAM's, if the model reads them.", metavar="FILE")
    ] = None,
    accession: Annotated[str, Option(help="File the slides in this case.", metavar="ID")] = "",
    specimen: Annotated[str, Option(help="The slide's specimen.", metavar="ID")] = "",
    slide_id: Annotated[
        str, Option(help="With --specimen, replaces the case's slide of that id.", metavar="ID")
    ] = "",
    trial: Annotated[bool, Option("--trial", help="Leave the case as it is.")] = False,
    nuclei: Annotated[bool, Option("--nuclei", help="Also write nuclei.geojson.")] = False,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """Give a verdict and a report for each slide."""
    with session(server, store, ray) as opened:
        outcomes = opened.analyze(
            slides,
            out,
            model=model,
            mpp=mpp,
            regions=regions,
            array=array,
            map=map_file,
            origin=origin,
            transpose=transpose,
            embeddings=embeddings,
            accession=accession,
            specimen=specimen,
            slide_id=slide_id,
            trial=trial,
            nuclei=nuclei,
        )
    show_outcomes(outcomes)


def segment(
    images: o.Slides,
    out: o.OutFolder,
    segmenter: o.Segmenter = None,
    regions: o.Regions = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Outline and measure nuclei."""
    with session(server, store) as opened:
        outcomes = opened.segment(images, out, segmenter=segmenter, mpp=mpp, regions=regions)
    show_outcomes(outcomes)


def dearray(
    slides: o.Slides,
    out: o.OutFolder,
    map_file: o.Map = None,
    origin: o.Origin = None,
    transpose: o.Transpose = False,
    regions: o.Regions = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Find and number the cores of tissue arrays."""
    with session(server, store) as opened:
        outcomes = opened.dearray(
            slides, out, map=map_file, origin=origin, transpose=transpose, regions=regions, mpp=mpp
        )
    show_outcomes(outcomes)


def encode(
    images: o.Slides,
    codebook: Annotated[Path, Option(help="From `textons fit`.", metavar="FILE")],
    out: o.OutFolder,
    bank: Annotated[str | None, Option(help="Refuse a codebook of another bank.")] = None,
    regions: o.Regions = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """Write a histogram of textons for each region of each image."""
    with session(server, store, ray) as opened:
        outcomes = opened.textons.encode(
            images, out, codebook=codebook, bank=bank, mpp=mpp, regions=regions
        )
    show_outcomes(outcomes)
