"""Which PPMI embedding a typed graph's summaries get, as a linear model finds on validation."""

import warnings
from functools import partial

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn.training.candidates.base import TrainingRun
from pyg_dualgcn.training.candidates.linear import Linear
from pyg_dualgcn.training.data.dataset import FitOptions, SplitDataset
from pyg_dualgcn.training.network.loop import Controls
from pyg_dualgcn.training.recipe import Recipe
from pyg_dualgcn.training.search.settings import has_plenty_of_labels
from pyg_dualgcn.transforms.features.rows import HOST, features_of
from pyg_dualgcn.transforms.features.scaling import WIDE

_MAX_NODES = 200_000
_FAR_BETTER = 4  # Standard errors.


def with_best_embedding(data: SplitDataset, recipe: Recipe, options: FitOptions) -> SplitDataset:
    """An embedding ties the model to its graph, so beside features it must do far better than
    they do. With few labels, that of all types as one graph competes with that of the targets."""
    dataset, summarizer = data.dataset, data.summarizer
    if summarizer is None or dataset.splitter.time is not None or recipe.embedding != "auto":
        return data
    if dataset.typed.num_nodes > _MAX_NODES or not summarizer.plan.trips:
        return data

    def probe(data: SplitDataset, hops: int) -> TrainingRun:
        plain = Recipe(second_graph=None, ranking=recipe.ranking)
        problem = data.problem(plain, options, HOST, Ranks())
        if problem.labels.val is None:
            problem = problem.with_held_out_labels() or problem
        return Linear(hops, penalties=(10.0, 1.0, 0.1)).fit(problem, Controls())

    is_literal = summarizer.plan.heirs is None
    embedded = partial(SplitDataset, dataset, data.split, embedding=True, literal=is_literal)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The fit gives them.
        if not summarizer.is_transductive:
            if features_of(data.whole).size(1) >= WIDE:
                return data
            without, other = probe(data, hops=0), embedded()
            margin = _FAR_BETTER * without.problem.noise(without.merit)
            if probe(other, hops=0).merit <= without.merit + margin:
                return data
            data = other
        if is_literal or has_plenty_of_labels((own := probe(data, hops=2)).problem):
            return data
        merged = embedded(merged=True)
        return merged if probe(merged, hops=2).merit > own.merit else data
