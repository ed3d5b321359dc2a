"""Training settings. This module imports no torch, so the command line can read it at once."""

from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Literal

from pyg_dualgcn._backend.arguments import (
    check_choice,
    check_fields,
    check_float,
    check_hops,
    check_int,
    check_rate,
    check_share,
)

_FEATURE_NEIGHBORS = 10


def _setting(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Recipe:
    """How :func:`fit` builds and trains a model. The defaults are the recipe ``"tuned"``.

    Start from another with ``Recipe.named("dualgcn", epochs=500)``. A setting that you give
    holds for every candidate, and the search chooses the others. ``Recipe.named`` is the way to
    fix a setting at its default value, as in ``Recipe.named("tuned", dropout=0.5)``: the result
    then shows ``fixed=('dropout',)`` and is not equal to ``Recipe()``. ``dataclasses.replace``
    fixes only the values that differ from the defaults.
    """

    __slots__ = ("__dict__", "__weakref__", "_given")

    hidden_channels: int = _setting(32, "Width of each hidden layer.")
    num_layers: int = _setting(2, "Number of layers.")
    hops: tuple[int, int] | Literal["auto"] | None = _setting(
        "auto",
        "Hops of the graph and of the second graph that the first layer averages. 'auto' picks "
        "them from the data; None takes one step in every layer, as in the papers.",
    )
    undirected: bool = _setting(True, "Let the local branch follow edges in both directions.")
    feature_scaling: Literal["auto", "l1", "l2"] | None = _setting(
        "auto", "Norm of each feature row. 'auto' ranks measurements, and gives words length 1."
    )
    dropout: float = _setting(0.5, "Dropout rate before every layer.")
    input_dropout: float | Literal["auto"] | None = _setting(
        "auto", "Rate before the first layer, if it differs. 'auto' drops only sparse features."
    )
    node_dropout: float = _setting(0.5, "Rate at which whole feature rows are dropped.")

    second_graph: Literal["ppmi", "likeness", "adjacency"] | None = _setting(
        "ppmi",
        "Graph of the second branch. 'likeness' is PPMI of walks that also step to nodes with like "
        "features. None trains the local branch alone.",
    )
    walk_length: int = _setting(2, "Steps of a walk, if the data has no PPMI graph yet.")
    num_walks: int | None = _setting(None, "Walks sampled from each node. None is exact.")
    top_k: int | None = _setting(32, "PPMI entries kept for each node.")

    consistency: float = _setting(1.0, "Largest weight of the branches' disagreement.")
    ramp_length: int = _setting(100, "Epochs over which that weight grows.")
    supervise_both: bool = _setting(True, "Give both branches the cross-entropy.")
    temperature: float | None = _setting(
        0.2, "Sharpness of the branches' common target. None pulls them towards each other."
    )
    prior_strength: float | Literal["auto"] = _setting(
        "auto", "How far, from 0 to 1, the target's class shares move to the training labels'."
    )

    epochs: int = _setting(200, "Number of epochs.")
    learning_rate: float = _setting(0.02, "Adam's learning rate.")
    weight_decay: float | Literal["auto"] = _setting(
        "auto", "L2 penalty. 'auto' falls as the labels grow in number."
    )
    decay_all_layers: bool = _setting(True, "Penalise every layer, not only the first.")
    fanout: int = _setting(10, "In mini-batches: neighbours, or walks, sampled for each node.")

    residual: bool | Literal["auto"] = _setting(
        "auto", "Use residual blocks. 'auto' tries them where labels are plenty or features absent."
    )
    embedding: int | Literal["auto"] | None = _setting(
        "auto",
        "Walk length of a PPMI embedding to read. 'auto' tries it where there are no features.",
    )
    ranking: bool = _setting(
        True, "Judge two classes by ROC AUC or average precision, and choose a threshold."
    )
    blend: bool = _setting(False, "Try more models, some reading the known labels, and blend them.")
    edge_summaries: bool | Literal["auto"] = _setting(
        "auto",
        "Let a residual model read each node's edges in and out apart, with their columns. 'auto' "
        "tries it where edges have a direction or columns.",
    )

    def __new__(cls, **given: Any) -> "Recipe":
        recipe = super().__new__(cls)
        # `replace` passes every setting, which says nothing of what the user chose.
        names = given if len(given) < len(fields(cls)) else ()
        object.__setattr__(recipe, "_given", frozenset(names))
        return recipe

    def __repr__(self) -> str:
        parts = [f"{setting.name}={getattr(self, setting.name)!r}" for setting in fields(self)]
        if names := _fixed_defaults(self):
            parts.append(f"fixed={names}")
        return f"Recipe({', '.join(parts)})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Recipe):
            return NotImplemented
        return vars(self) == vars(other) and _fixed_defaults(self) == _fixed_defaults(other)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{name: getattr(self, name) for name in fixed(self)}), ()

    def __post_init__(self) -> None:
        check, check_positive = partial(check_fields, self), partial(check_float, positive=True)
        check(partial(check_int, minimum=0), "ramp_length")
        check(check_int, "hidden_channels", "num_layers", "walk_length", "epochs", "fanout")
        check(check_rate, "dropout", "node_dropout")
        check(check_float, "consistency")
        check(check_positive, "learning_rate")
        check(check_int, "num_walks", "top_k", unless=(None,))
        check(check_rate, "input_dropout", unless=(None, "auto"))
        check(check_positive, "temperature", unless=(None,))
        check(check_float, "weight_decay", unless=("auto",))
        check(lambda _, hops: check_hops(hops), "hops", unless=("auto",))
        check(check_share, "prior_strength", unless=("auto",))
        check_choice("feature_scaling", self.feature_scaling, ("auto", "l1", "l2", None))
        check_choice("second_graph", self.second_graph, ("ppmi", "likeness", "adjacency", None))
        for name in ("undirected", "supervise_both", "decay_all_layers", "ranking", "blend"):
            check_choice(name, getattr(self, name), (True, False))
        for name in ("residual", "edge_summaries"):
            check_choice(name, getattr(self, name), (True, False, "auto"))
        check(check_int, "embedding", unless=(None, "auto"))
        if self.residual == "auto" and self.hops != "auto":
            # Hops are the plain model's setting, so to fix them is to choose that model.
            embedding = None if self.embedding == "auto" else self.embedding
            residual = self.hops is None and needs_residual(self)
            vars(self).update(residual=residual, embedding=embedding)
        elif self.residual not in (False, "auto") and self.hops not in (None, "auto"):
            raise ValueError("A residual model averages no 'hops'. Use hops=None")
        if not self.residual:
            if self.edge_summaries is True:
                raise ValueError("Only a residual model reads 'edge_summaries'. Use residual=True")
            vars(self).update(edge_summaries=False)

    @staticmethod
    def named(name: str, **changes: Any) -> "Recipe":
        """One of ``"gcn"``, ``"dualgcn"``, ``"tuned"``, ``"best"``, ``"tuned-cora"``,
        ``"tuned-citeseer"`` and ``"tuned-pubmed"``, with any settings changed."""
        check_choice("recipe", name, RECIPES)
        base = RECIPES[name]
        return Recipe(**{setting: getattr(base, setting) for setting in fixed(base)} | changes)


def fixed(recipe: Recipe) -> set[str]:
    """The settings that were given or that differ from the defaults, or all if none is open."""
    settings = vars(recipe) | {"feature_scaling": None}  # The search does not choose that one.
    if "auto" not in settings.values():
        return {setting.name for setting in fields(recipe)}
    given: frozenset[str] = recipe._given  # type: ignore[attr-defined]  # noqa: SLF001
    return {
        setting.name
        for setting in fields(recipe)
        if setting.name in given or getattr(recipe, setting.name) != setting.default
    }


def _fixed_defaults(recipe: Recipe) -> tuple[str, ...]:
    """The settings that were given at their default values, where the search would change them."""
    names = fixed(recipe)
    if len(names) == len(fields(recipe)):
        return ()
    at_default = (each for each in fields(recipe) if getattr(recipe, each.name) == each.default)
    return tuple(each.name for each in at_default if each.name in names and each.default != "auto")


def suggested(recipe: Recipe, **settings: Any) -> Recipe:
    """The recipe with those of the settings that it leaves open."""
    chosen = {name for name in fixed(recipe) if getattr(recipe, name) != "auto"}
    if "dropout" in chosen:  # It is the rate before every layer.
        chosen.add("input_dropout")
    return replace(recipe, **{name: settings[name] for name in settings.keys() - chosen})


def needs_residual(recipe: Recipe) -> bool:
    if recipe.residual == "auto":
        return isinstance(recipe.embedding, int) or recipe.edge_summaries is True
    return bool(recipe.residual)


def ppmi_settings(recipe: dict[str, Any], seed: int) -> dict[str, Any]:
    """Of the PPMI graph that ``fit`` gives to data without one."""
    # Only sampled walks follow the run's seed: the default then equals PPMITransform()'s graph.
    settings = {name: recipe[name] for name in ("walk_length", "num_walks", "top_k")}
    settings["feature_neighbors"] = (
        _FEATURE_NEIGHBORS if recipe["second_graph"] == "likeness" else None
    )
    return settings | {"seed": seed if recipe["num_walks"] else 0}


def describe_settings() -> dict[str, str]:
    return {setting.name: setting.metadata["help"] for setting in fields(Recipe)}


# One plain model, judged by accuracy: what every recipe was in format version 1.
PLAIN: dict[str, Any] = {
    "residual": False,
    "embedding": None,
    "ranking": False,
    "blend": False,
    "edge_summaries": False,
}

# The papers' recipes spell out every setting, so that no new default can change them.
_GCN = Recipe(
    **PLAIN,
    num_layers=2,
    dropout=0.5,
    walk_length=2,
    num_walks=None,
    top_k=32,
    consistency=1.0,
    fanout=10,
    hidden_channels=16,
    hops=None,
    undirected=False,
    feature_scaling="l1",
    input_dropout=None,
    node_dropout=0.0,
    second_graph=None,
    ramp_length=120,
    supervise_both=False,
    temperature=None,
    prior_strength=0.0,
    epochs=200,
    learning_rate=0.01,
    weight_decay=5e-4,
    decay_all_layers=False,
)

RECIPES = {
    "gcn": _GCN,
    "dualgcn": replace(
        _GCN, hidden_channels=32, second_graph="ppmi", epochs=300, decay_all_layers=True
    ),
    "tuned": Recipe(),
    "best": Recipe(blend=True),
    # The winners of benchmarks/search.py, on validation accuracy.
    "tuned-cora": Recipe(
        hops=(10, 3),
        dropout=0.8,
        input_dropout=0.6,
        node_dropout=0.6,
        feature_scaling="l2",
        top_k=8,
        consistency=1.127,
        temperature=0.3,
        prior_strength=0.05,
        learning_rate=0.0332,
        weight_decay=0.00185,
        epochs=500,
    ),
    "tuned-citeseer": Recipe(
        hidden_channels=64,
        hops=(5, 1),
        dropout=0.1,
        input_dropout=0.6,
        node_dropout=0.2,
        feature_scaling="l1",
        walk_length=3,
        top_k=16,
        consistency=3.512,
        temperature=0.1,
        prior_strength=0.2,
        learning_rate=0.1065,
        weight_decay=0.00089,
        epochs=500,
    ),
    # There the winner only fitted the validation set, and the default does better.
    "tuned-pubmed": Recipe(),
}
