"""What the session's verbs give back. Each shows itself in a notebook."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from secondread.client.scratch import Scratch
from secondread.client.views import named
from secondread.errors import SecondreadError
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.result_pb2 import CaseResult, Result

if TYPE_CHECKING:
    from pandas import DataFrame

    from secondread.client.maps import MapColumns

_IDS = ("slide", "patient", "name", "label", "truth", "image", "model", "method")


@dataclass
class Outcome:
    """What became of one slide. One that fails has `error`, and does not stop the others.

    Attributes:
        path: The slide's file or folder.
        name: What its results are filed under.
        output: Its report, label image, folder of cores or table of histograms.
        result: Of `analyze`: the verdict, with the top regions only. result.json has them all.
        case: With an accession, the verdict on all the case's slides together.
        notes: Things to know.
        error: Why it failed, if it did.
        patient: Whose it is, if a table said so.
    """

    path: Path
    name: str
    output: Path | None = None
    result: Result = field(default_factory=lambda: named(Result()), repr=False)
    case: CaseResult | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
    error: SecondreadError | None = None
    patient: str = ""
    given: SlideInput = field(default_factory=SlideInput, repr=False)
    embeddings: Path | None = field(default=None, repr=False)
    map_columns: "MapColumns" = field(default_factory=dict, repr=False)
    files: dict[str, Path] = field(default_factory=dict, repr=False)
    scratch: Scratch | None = field(default=None, repr=False, compare=False)

    @property
    def labels(self) -> np.ndarray:
        """Of `segment`: (height, width), each nucleus's id, and 0 between them."""
        import tifffile

        return tifffile.imread(self._file("labels", "segment"))

    @property
    def nuclei(self) -> "DataFrame":
        """Of `analyze` or `segment`: a row for each nucleus."""
        return read_table(self._file("nuclei", "analyze or segment"))

    @property
    def regions(self) -> "DataFrame":
        """Of `analyze`: a row for each region, the most suspicious first."""
        return read_table(self._file("regions", "analyze"))

    @property
    def cores(self) -> "DataFrame":
        """Of `dearray`: a row for each core."""
        return read_table(self._file("cores", "dearray"))

    @property
    def histograms(self) -> "DataFrame":
        """Of `textons.encode`: a row for each region."""
        own = [("image", "==", self.given.slide_id)]
        return read_table(self._file("histograms", "textons.encode"), filters=own)

    def _file(self, kind: str, verbs: str) -> Path:
        if self.error:
            raise self.error.about(self.name)
        if kind not in self.files:
            raise SecondreadError(f"Only an outcome of {verbs} has {kind}.")
        return self.files[kind]

    def _repr_html_(self) -> str:
        from secondread.client.notebook import outcome_html

        return outcome_html(self)


class Outcomes(list[Outcome]):
    """An `Outcome` for each slide, in the order given.

    Attributes:
        out: The folder that the results are in.
        notes: Things to know about the batch as a whole.
        patients: Of `analyze` on a table: the verdict on each patient's slides together.
    """

    def __init__(self, out: Path, outcomes: Sequence[Outcome] = ()) -> None:
        super().__init__(outcomes)
        self.out = out
        self.notes: list[str] = []
        self.patients: dict[str, CaseResult] = {}
        self.inputs: set[str] = set()

    @property
    def table(self) -> "DataFrame":
        """Of `analyze`: summary.csv, a row for each slide or core."""
        from secondread.client.summaries import summary_table

        header, rows = summary_table(self)
        return _pandas().DataFrame(rows, columns=header)

    def _repr_html_(self) -> str:
        from secondread.client.notebook import outcomes_html

        return outcomes_html(self)


class Evaluation(tuple[dict[str, Any], list[str]]):
    """What `evaluate` found. It unpacks as `metrics, notes`.

    Attributes:
        metrics: metrics.json: for each method or model, the figures of each level.
        notes: Things to know.
        out: The folder that holds the report.
    """

    metrics: dict[str, Any]
    notes: list[str]
    out: Path
    _model: str
    _scratch: Scratch | None

    @classmethod
    def read(cls, out: Path, notes: list[str], model: str, scratch: Scratch | None) -> Self:
        """`model` is the name of the one model that was measured, if it was one."""
        found = cls((json.loads((out / "metrics.json").read_bytes()), notes))
        (found.metrics, found.notes), found.out, found._scratch = found, out, scratch
        found._model = model
        return found

    @property
    def by_name(self) -> dict[str, Any]:
        """`metrics`, where a single model goes under its name, and not under "model"."""
        return {self._model or method: levels for method, levels in self.metrics.items()}

    @property
    def table(self) -> "DataFrame":
        """The main figures, a row for each method and level."""
        rows = [
            {"method": method, "level": name}
            | {key: value for key, value in level.items() if not isinstance(value, dict | list)}
            | {"decided": level["decided"]["n"], "wrong": level["decided"]["wrong"]}
            for method, levels in self.by_name.items()
            for name, level in levels.items()
        ]
        return _pandas().DataFrame(rows)

    @property
    def predictions(self) -> "DataFrame":
        """A row for each held-out case and method."""
        return read_table(self.out / "predictions.csv")

    @property
    def mistakes(self) -> "DataFrame":
        """The wrong and the undecided cases, the worst first."""
        return read_table(self.out / "mistakes.csv")

    def _repr_html_(self) -> str:
        from secondread.client.notebook import evaluation_html

        return evaluation_html(self)


def read_table(path: Path, **options: Any) -> "DataFrame":
    """A CSV or Parquet file that secondread wrote. Ids stay text, so 007 is not 7."""
    pandas = _pandas()
    with path.open("rb") as file:
        if path.suffix == ".parquet":
            return pandas.read_parquet(file, **options)
        ids = dict.fromkeys(_IDS, str)
        return pandas.read_csv(file, dtype=ids, keep_default_na=False, na_values=[""])


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise SecondreadError(
            "Tables are DataFrames, and pandas is not installed. Run: pip install pandas"
        ) from None
    return pandas
