"""Commands that calibrate a model, or study one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from secondread.cli import options as o
from secondread.cli.display import printable, session, show_lines, show_table
from secondread.cli.models import ModelName


def calibrate(
    model: ModelName,
    cohort: o.Cohort,
    out: o.OutFile,
    name: Annotated[str, Option("--name", help="The new model's name.", metavar="NAME")] = "",
    label: o.Label = "label",
    group: o.Group = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """Let a model decide on a new scanner or stain, from labelled cases of it."""
    from secondread.cards import sources_of

    with session(server, store, ray) as opened:
        manifest = opened.calibrate(
            model, cohort, out, name=name, label=label, group=group, mpp=mpp
        ).manifest
    sources = [f"Source: {source}." for source in sources_of(manifest)]
    show_lines(["Calibrated.", *sources, *manifest.notes, out])


def features(
    cohort: o.Cohort,
    out: Annotated[Path, Option(help="The table to write: .csv or .parquet.", metavar="FILE")],
    model: o.Model = None,
    features: o.Features = None,
    encoder: o.Encoder = None,
    segmenter: o.Segmenter = None,
    bank: o.Bank = None,
    size: o.Size = None,
    regions: o.RegionSource = None,
    seed: o.Seed = None,
    label: o.Label = "label",
    group: o.Group = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """Write one table of every region's descriptors, with its slide and patient."""
    with session(server, store, ray) as opened:
        path, notes = opened.features(
            cohort,
            out,
            model=model,
            label=label,
            group=group,
            mpp=mpp,
            features=features,
            encoder=encoder,
            segmenter=segmenter,
            bank=bank,
            size=size,
            regions=regions,
            seed=seed,
        )
    print("\n".join(map(printable, [*notes, str(path)])))


def suggest(
    cohort: o.Cohort,
    out: o.OutFolder,
    model: o.Model = None,
    count: Annotated[int | None, Option(help="How many regions (20).", min=1, metavar="N")] = None,
    marks: o.Marks = None,
    label: o.Label = "label",
    group: o.Group = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """List the unmarked regions whose classes would teach a model the most."""
    from secondread.client.research_files import SUGGESTIONS

    with session(server, store, ray) as opened:
        found, notes = opened.suggest(
            cohort,
            out,
            model=model,
            count=count,
            label=label,
            group=group,
            marks=marks or (),
            mpp=mpp,
        )
    rows = [[one.slide, one.region, one.x, one.y, f"{one.score:.2f}", one.why] for one in found]
    show_table([["slide", "region", "x", "y", "score", "why"], *rows])
    if not found:
        print("Every scored region is marked, or is on a training slide of the mildest class.")
    print("\n".join(map(printable, [*notes, str(out / SUGGESTIONS)])))


def similar(
    slide: Annotated[Path, Argument(help="An image file, or a DICOM folder.", readable=False)],
    out: o.OutFolder,
    region: Annotated[
        int | None, Option(help="Its id; else the most suspicious.", min=1, metavar="ID")
    ] = None,
    model: o.Model = None,
    count: Annotated[int | None, Option(help="How many patches (8).", min=1, metavar="N")] = None,
    mpp: o.Mpp = None,
    regions: o.Regions = None,
    array: Annotated[bool, Option("--array", help="The slide is a tissue array.")] = False,
    embeddings: Annotated[
        Path | None, Option(help="The slide's HDF5 file.", metavar="FILE")
    ] = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """Show the training patches most like a region. Each fetch is audited."""
    from secondread.client.research_files import SIMILAR

    with session(server, store, ray) as opened:
        patches, notes = opened.similar(
            slide,
            out,
            region=region,
            model=model,
            count=count,
            mpp=mpp,
            regions=regions,
            array=array,
            embeddings=embeddings,
        )
    rows = [[one.slide, one.label, f"{one.distance:.2f}"] for one in patches]
    show_table([["slide", "class", "distance"], *rows])
    print("\n".join(map(printable, [*notes, str(out / SIMILAR)])))
