"""How the cost of reading and linking grows with the number of tables.

Each table has 200 rows and two links. Their names say where they lead, or only their values do.
"""

import time
import warnings

import numpy as np
import pandas as pd

from benchmarks import results
from pyg_dualgcn import read_tables

ROWS = 200


def generated(count: int, by_name: bool) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)

    def ids(table: str, numbers: np.ndarray):
        return numbers if by_name else [f"{table}-{number}" for number in numbers]

    names = ["root", *(f"t{number}x" for number in range(count - 1))]
    tables = {}
    for at, name in enumerate(names):
        columns = {"id": ids(name, np.arange(ROWS)), "size": random.random(ROWS)}
        columns |= {"kind": random.choice(["u", "v"], ROWS), "count": random.choice(9, ROWS)}
        parents = random.choice(names[:at], min(at, 2), replace=False) if at else []
        for role, parent in zip(["first", "second"], parents, strict=False):
            columns[f"{parent if by_name else role}_id"] = ids(parent, random.choice(ROWS, ROWS))
        tables[name] = pd.DataFrame(columns)
    return tables


def seconds(tables: dict[str, pd.DataFrame]) -> float:
    start = time.process_time()
    data = read_tables(tables, label_column="root.kind")
    assert len(data.edge_types) == 2 * len(tables) - 3 and len(data.node_types) == len(tables)
    return time.process_time() - start


def main() -> None:
    rows = []
    for title, by_name in {"Names": True, "Text ids alone": False}.items():
        sizes = generated(30, by_name), generated(300, by_name)
        few, many = np.median([list(map(seconds, sizes)) for _ in range(5)], 0)
        times = {"few": f"{few:.2f}", "many": f"{many:.2f}", "ratio": f"{many / few:.1f}"}
        rows.append({"evidence": title} | times)
    results.write("links", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
