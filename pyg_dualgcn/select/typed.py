"""What is tried on the path summaries of a typed graph. Validation then blends them."""

from dataclasses import replace

from pyg_dualgcn.candidates.linear import Linear
from pyg_dualgcn.candidates.network import Network
from pyg_dualgcn.candidates.propagation import LabelPropagation
from pyg_dualgcn.candidates.trees import Trees
from pyg_dualgcn.select import settings
from pyg_dualgcn.select.search import Row, Search
from pyg_dualgcn.select.table import always


def residual(search: Search) -> list[Network]:
    embedding = settings.embeddings(search.recipe, search.problem)[0]
    return [Network(settings.residual_recipe(search.recipe, search.problem, embedding))]


def plain(search: Search) -> list[Network]:
    recipe = search.plain_recipes[0]
    # With a time, the consistency term would learn from later targets.
    return [Network(recipe if search.problem.has_edges else replace(recipe, second_graph=None))]


TUNED = [
    Row(always, lambda search: [Linear(hops=0)]),
    Row(lambda search: search.has_plenty, lambda search: [Trees(hops=0)]),
    Row(lambda search: search.problem.has_edges and not search.has_plenty, plain, races=False),
]
# "best" goes on with these.
BEST = [
    Row(lambda search: search.is_validated, lambda search: [LabelPropagation(), Linear(), Trees()]),
    Row(lambda search: search.is_validated, residual, races=False),
    Row(lambda search: search.problem.has_edges, plain, races=False),
]
