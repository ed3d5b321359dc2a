"""The CSV files in ``benchmarks/results``, from which the docs' tables are made."""

import csv
from pathlib import Path

FOLDER = Path(__file__).parent / "results"


def write(name: str, rows: list[dict]) -> None:
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / f"{name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def read(name: str) -> list[dict]:
    path = FOLDER / f"{name}.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
