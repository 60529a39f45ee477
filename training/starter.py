"""Train the two bundled starter models on the public cohorts: `make starter`.

One has no encoder. The other names the store's default encoder, whose weights it does not hold.
"""

import csv
import sys
import tempfile
from pathlib import Path

import secondread
from secondread.client.models import STARTER, STARTER_WITH_ENCODER
from secondread_gateway.models.files import ModelFile

COHORTS = ("ucsb", "breakhis")


def write_joined_cohort(data: Path, out: Path) -> Path:
    rows = []
    for name in COHORTS:
        with (data / name / "cohort.csv").open(newline="") as file:
            rows += [
                {
                    "path": (data / name / row["path"]).resolve(),
                    "slide": f"{name}-{row['slide']}",
                    "patient": f"{name}-{row['patient']}",
                    "label": row["label"],
                    "mpp": row["mpp"],
                }
                for row in csv.DictReader(file)
            ]
    with out.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return out


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, secondread.connect() as session:
        cohort, whole = write_joined_cohort(data, Path(folder, "cohort.csv")), Path(folder, "model")
        session.train(cohort, STARTER, name="starter", advisory=True, encoder="none")
        session.train(cohort, whole, name="starter", advisory=True)
        model = ModelFile.decode(whole.read_bytes())
        STARTER_WITH_ENCODER.write_bytes(model.without_encoder_weights().encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
