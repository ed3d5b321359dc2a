"""The default on every kind of data, beside an earlier commit: ``python -m benchmarks.suite``.

Each version runs in one process of its own, on one thread, and seconds are the CPU's. Results are
kept in ``build/suite`` by the package's source, so a run resumes and a commit is measured once.
Delete that folder after changing a case or the machine. A run of every case goes into the docs.
"""

import argparse
import hashlib
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import results
from benchmarks.cases import CASES, KIND_OF, KINDS
from pyg_dualgcn.io.datasets import data_folder

ROOT = Path(__file__).parents[1]
KEPT = ROOT / "build" / "suite"
RELEASE = "a608424"

Job = tuple[str, int]  # A case and a seed.


def unpacked(revision: str) -> Path:
    commit = subprocess.check_output(["git", "rev-parse", revision], cwd=ROOT, text=True)[:7]
    if not (folder := KEPT / commit).exists():
        archive = subprocess.check_output(["git", "archive", commit, "pyg_dualgcn"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def measured(folder: Path, jobs: list[Job]) -> dict[Job, dict]:
    """The results of the package in ``folder``. Those that are missing are measured first."""
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("pyg_dualgcn/**/*.py")))
    record = KEPT / f"{hashlib.sha256(sources).hexdigest()[:12]}.jsonl"
    record.touch()

    def kept() -> dict[Job, dict]:
        rows = map(json.loads, record.read_text().splitlines())
        return {(row["case"], row["seed"]): row for row in rows}

    done = kept()
    if missing := [job for job in jobs if job not in done]:
        settings = {"PYTHONPATH": str(ROOT), "PYG_DUALGCN_DATA": str(data_folder().resolve())}
        environment = os.environ | settings | {"OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "benchmarks.cases", record]
        jobs_as_json = json.dumps(missing).encode()
        subprocess.run(command, input=jobs_as_json, cwd=folder, env=environment, check=True)
    return kept()


def comparison(revision: str, then: dict, now: dict, jobs: list[Job]) -> list[dict]:
    """A row for each case, then for each kind and for all, whose scores are means by seed."""
    names, seeds = (list(dict.fromkeys(column)) for column in zip(*jobs, strict=True))

    def row(title: str, cases: list[str]) -> dict:
        old, new = (
            [statistics.mean(side[case, seed]["score"] for case in cases) for seed in seeds]
            for side in (then, now)
        )
        own = [job for job in jobs if job[0] in cases]
        ratio = statistics.geometric_mean(now[job]["seconds"] / then[job]["seconds"] for job in own)
        return {
            "Case": title,
            revision: results.spread(old),
            "This version": results.spread(new),
            "Difference": results.difference(new, old),
            "Seconds": f"{statistics.geometric_mean(now[job]['seconds'] for job in own):.1f}",
            "Time ratio": f"{ratio:.2f}×",
        }

    rows = []
    for kind in dict.fromkeys(map(KIND_OF.get, names)):
        cases = [name for name in names if KIND_OF[name] == kind]
        rows += [row(f"**{kind}**", cases), *(row(name, [name]) for name in cases)]
    return [*rows, row(f"**All, {len(seeds)} seeds**", names)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {[*KINDS, *CASES]}; by default, all")
    parser.add_argument("--against", default=RELEASE, help="a commit")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--processes", type=int, default=2, choices=[1, 2])
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*KINDS, *CASES}:
        parser.error(f"there is no case or kind {unknown.pop()!r}")
    if arguments.seeds < 2:
        parser.error("a paired difference needs two seeds or more")
    wanted = set(arguments.cases or KINDS)
    names = [name for name in CASES if wanted & {name, KIND_OF[name]}]
    jobs = [(name, seed) for seed in range(arguments.seeds) for name in names]
    KEPT.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.processes) as pool:
        then, now = pool.map(measured, [unpacked(arguments.against), ROOT], [jobs] * 2)
    rows = comparison(arguments.against, then, now, jobs)
    for cells in (rows[0], *(row.values() for row in rows)):
        print("{:22}{:>13}{:>14}{:>13}{:>9}{:>12}".format(*cells))
    if not arguments.cases:
        results.write("suite", rows)


if __name__ == "__main__":
    main()
