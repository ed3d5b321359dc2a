"""The CSV files in ``benchmarks/results``, from which the docs' tables are made.

Each row is stamped with the commit that measured it.
"""

import csv
import functools
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent / "results"


@functools.cache
def commit() -> str:
    command = ["git", "describe", "--always", "--abbrev=7"]
    return subprocess.check_output(command, cwd=FOLDER.parent, text=True).strip()


def write(name: str, rows: list[dict]) -> None:
    """A row that was read keeps its stamp."""
    FOLDER.mkdir(exist_ok=True)
    rows = [row | {"commit": row.get("commit") or commit()} for row in rows]
    with (FOLDER / f"{name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def read(name: str) -> list[dict]:
    path = FOLDER / f"{name}.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
