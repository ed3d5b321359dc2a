"""The settings of a PPMI graph."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from pyg_dualgcn._backend.arguments import check_choice, check_fields, check_float, check_int


@dataclass(frozen=True)
class PPMIOptions:
    """See :class:`pyg_dualgcn.PPMITransform` for the meaning of each."""

    walk_length: int = 2
    num_walks: int | None = None
    pairs: str = "all"
    self_loops: bool = True
    top_k: int | None = 32
    shift: float = 1.0
    seed: int = 0
    row_budget: int | None = 2048
    max_work: float = 1e11
    max_memory: float = 8e9
    feature_neighbors: int | None = None

    def __post_init__(self) -> None:
        check_choice("pairs", self.pairs, ("all", "start"))
        check_choice("self_loops", self.self_loops, (True, False))
        check, check_positive = partial(check_fields, self), partial(check_float, positive=True)
        check(check_int, "walk_length")
        check(partial(check_int, minimum=0), "seed")
        check(check_positive, "shift")
        check(check_int, "num_walks", "top_k", "row_budget", "feature_neighbors", unless=(None,))
        check(check_positive, "max_work", "max_memory", unless=(float("inf"),))

    @property
    def key(self) -> int:
        return self.seed % 2**63

    @property
    def budget(self) -> int:
        """The edges that a step may read for one row, before it takes a sample."""
        return 2**62 if self.top_k is None else min(self.row_budget or 2**62, 2**62)

    def changes(self) -> dict[str, Any]:
        """The settings that are not the defaults. Stored data and models hold only these, so a
        new default is a new format."""
        return {k: v for k, v in asdict(self).items() if v != getattr(PPMIOptions, k)}

    def check_cost(self, work: float, memory: float) -> None:
        """Refuse a build whose estimated steps or bytes pass the limits."""
        if work > self.max_work:
            cost = f"{work:.1e} steps, above max_work={self.max_work:.1e}"
        elif memory > self.max_memory:
            cost = f"{memory:.1e} bytes, above max_memory={self.max_memory:.1e}"
        else:
            return
        raise ValueError(
            f"PPMI with walk_length={self.walk_length}, num_walks={self.num_walks} and "
            f"top_k={self.top_k} would take an estimated {cost}. Lower these settings (top_k=None "
            f"keeps every entry), or raise the limit"
        )
