"""The node type of a ``HeteroData`` that is to be labelled."""

from typing import Any

from torch_geometric.data import Data, HeteroData


def resolve_target(data: HeteroData, target: str | None = None) -> str:
    """``target``, or by default the one node type that has ``y``."""
    if target is not None:
        if target not in data.node_types:
            raise ValueError(f"'target' must be one of {data.node_types} (got {target!r})")
        return target
    labelled: list[str] = [name for name, store in data.node_items() if "y" in store]
    if len(labelled) != 1:
        found = f"The node types {labelled} all have" if labelled else "No node type has"
        raise ValueError(f"{found} 'y'. Pass target=, one of {labelled or data.node_types}")
    return labelled[0]


def target_store(data: Data | HeteroData, target: str | None = None) -> Any:
    """What holds ``y`` and the masks: a ``Data`` itself, or the target type's store."""
    if isinstance(data, HeteroData):
        return data[resolve_target(data, target)]
    if target is not None:
        raise ValueError("'target' names a node type of a HeteroData. For a Data, leave it out")
    return data
