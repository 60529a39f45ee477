"""Train the bundled starter model on the two public cohorts: `make starter`."""

import csv
import sys
import tempfile
from pathlib import Path

import secondread
from secondread.client.models import STARTER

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
                    "laboratory": name,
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
        cohort = write_joined_cohort(data, Path(folder, "cohort.csv"))
        print(session.train(cohort, STARTER, advisory=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
