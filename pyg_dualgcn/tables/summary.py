"""What was read, in one line."""

from torch_geometric.data import Data

from pyg_dualgcn.tables.table import listed
from pyg_dualgcn.tasks.registry import task_of


def summary(data: Data, became: list[str], left_out: list[str]) -> str:
    columns, (source, target) = data.columns, data.edge_index
    edges = f"{int((source <= target).sum()):,} undirected edges"
    if columns["directed"]:
        edges = f"{len(source):,} directed edges"
    if columns["weight"] is not None:
        edges += f" weighted by column {columns['weight']!r}"
    has_features = columns["names"] or columns["sparse"]
    features = f"{data.x.size(1):,} features" if has_features else "one-hot features"
    parts = [f"{data.num_nodes:,} nodes, {edges}, {features}, {_labels(data)}", *became]
    if "split" in columns:
        roles = (role for role in ("train", "val", "test") if f"{role}_mask" in data)
        sizes = ", ".join(f"{int(data[f'{role}_mask'].sum()):,} {role}" for role in roles)
        parts.append(f"split by {listed(columns['split'])} into {sizes}")
    if left_out:
        parts.append(f"left out {listed(left_out)}")
    return "; ".join(parts)


def _labels(data: Data) -> str:
    label, task = data.columns["label"], task_of(data.columns)
    if label is None:
        return "no labels"
    count, size = int(task.known(task.targets(data.y, data.num_nodes)).sum()), len(data.class_names)
    content = {
        "classification": f"{count:,} labels of {size} classes",
        "multilabel": f"{count:,} nodes with any of {size} labels",
        "regression": f"{count:,} nodes with amounts",
    }
    source = f"columns {listed(label)}" if isinstance(label, list) else f"column {label!r}"
    return f"{content[task.name]} from {source}"
