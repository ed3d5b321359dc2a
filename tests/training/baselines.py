"""The baselines of a graph, by title."""

from pyg_dualgcn.training import baselines
from pyg_dualgcn.training.data.dataset import FitOptions, PreparedDataset, SplitDataset


def fit_baselines(data, recipe, **options):
    dataset = PreparedDataset(data, options := FitOptions(**options))
    return baselines.fit_baselines(SplitDataset(dataset, dataset.split(0)), recipe, options)
