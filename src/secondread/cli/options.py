"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from secondread.methods import FALSE_ALARM_RATE, METHODS, MISS_RATE


def _option(text: str, metavar: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, metavar=metavar, show_default=False, **settings)


Slides = Annotated[
    list[Path],
    Argument(help="Image files, folders of them, or a table: path, mpp, ...", readable=False),
]
Cohort = Annotated[
    Path, Argument(help="A table (path, label, patient, ...), or a folder of class folders.")
]
OutFolder = Annotated[Path, _option("The folder to write to.", "DIR")]
OutFile = Annotated[Path, _option("The file to write.", "FILE")]

Mpp = Annotated[
    float | None,
    _option("Micrometres per pixel, in place of the file's own.", "UM"),
]
Store = Annotated[
    str | None, _option("The folder for the local store.", "DIR", envvar="SECONDREAD_STORE")
]
Server = Annotated[
    str | None,
    _option("A gateway, in place of running here.", "HOST:PORT", envvar="SECONDREAD_SERVER"),
]
Ray = Annotated[
    str | None,
    _option("Run textons on Ray: local, or a cluster.", "ADDRESS", envvar="SECONDREAD_RAY"),
]

Model = Annotated[str | None, _option("A model file, a model's name or hash, or starter.", "FILE")]
Regions = Annotated[Path | None, _option("Drawn regions: GeoJSON or XML.", "FILE")]
Marks = Annotated[
    list[Path] | None,
    _option("Marks saved from a report, or a folder of them. Repeatable.", "PATH"),
]
Encoder = Annotated[str | None, _option("From `encoders list`, or none.", "NAME")]
Map = Annotated[Path | None, _option("The array's map: CSV or Excel.", "FILE", "--map")]
Origin = Annotated[
    str | None, _option("Where the map's first core lies, such as top-left.", "CORNER")
]
Transpose = Annotated[bool, Option("--transpose", help="The map's rows run down the image.")]

METHOD_HELP = f"One of {', '.join(METHODS)}. The default is auto."
Label = Annotated[str, Option(help="The column that holds the class.", metavar="COLUMN")]
Group = Annotated[
    list[str] | None, _option("Join labels, as actionable=ADH,DCIS. Repeatable.", "NAME=A,B")
]
Positive = Annotated[
    list[str] | None, _option("The worse class; or all classes, from mildest to worst.", "CLASS")
]
Preset = Annotated[str | None, _option("A paper's choices: dundar2011 or yang2009.", "NAME")]
Segmenter = Annotated[str | None, _option("network (the default), stain or gmm.", "NAME")]
Features = Annotated[
    str | None, _option("standard, paper, nuclear, textons, embedding or all.", "SET")
]
Bank = Annotated[str | None, _option("Filters: lm (the default), gabor, schmid or mr8.", "NAME")]
Size = Annotated[int | None, _option("Textons in the codebook.", "K", min=1)]
SamplePx = Annotated[
    int | None, _option("Pixels of a region whose textons are counted; 0 is all.", "N", min=0)
]
RegionSource = Annotated[
    str | None, _option("auto finds regions even where some are drawn.", "drawn|auto", "--regions")
]
MissRate = Annotated[
    float | None,
    _option(f"Share of worse cases that may be decided as milder ({MISS_RATE}).", "SHARE"),
]
FalseAlarmRate = Annotated[
    float | None,
    _option(f"Share of the mildest that may be decided as worse ({FALSE_ALARM_RATE}).", "SHARE"),
]
Seed = Annotated[int | None, _option("For all sampling.", "N", min=0)]
