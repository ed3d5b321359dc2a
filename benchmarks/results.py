"""The CSV files in ``benchmarks/results``, from which the docs' tables are made.

Each row is stamped with the commit that measured it.
"""

import csv
import functools
import statistics
import subprocess
from pathlib import Path

from scipy import stats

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


def spread(values: list[float], digits: int = 1) -> str:
    if not values:
        return ""
    return f"{statistics.mean(values):.{digits}f} ± {statistics.stdev(values):.{digits}f}"


def paired(values: list[float], base: list[float]) -> tuple[float, float]:
    """The mean difference between paired seeds, and the margin of its 95% confidence interval."""
    gaps = [value - other for value, other in zip(values, base, strict=False)]
    margin = stats.t.ppf(0.975, len(gaps) - 1) * statistics.stdev(gaps) / len(gaps) ** 0.5
    return statistics.mean(gaps), margin


def difference(values: list[float], base: list[float]) -> str:
    return "{:+.1f} ± {:.1f}".format(*paired(values, base)) if values and base else ""
