"""Any model's outputs for a whole graph."""

from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.training.candidates.registry import predictor_of
from pyg_dualgcn.training.network.outputs import local_outputs
from pyg_dualgcn.training.prediction.blend import Blend, first_model
from pyg_dualgcn.training.prediction.nodes import in_training_order
from pyg_dualgcn.training.prediction.typed import TypedBlend, as_data


def model_outputs(model: DualGCN | Blend, data: Data, ranks: Ranks | None = None) -> Tensor:
    """Logits, or standardised values. With ``ranks``, by the pass of ``network.shared``."""
    ordered, places = in_training_order(model.metadata, data)
    return predictor_of(model).outputs(ordered, ranks)[places]


def embeddings_of(model: DualGCN | Blend, data: Data) -> Tensor:
    """The last hidden layer or, of a single layer, the PPMI embedding that it reads. For a
    typed graph, the path summaries."""
    first, data = first_model(model), as_data(model, data)
    if isinstance(model, TypedBlend) and data.x is not None:
        summaries: Tensor = data.x.cpu()
        return summaries
    data, places = in_training_order(model.metadata, data)
    has_hidden = first.residual or first.num_layers > 1
    if has_hidden or first.scaling.table is None:
        return local_outputs(first, data, has_hidden).cpu()[places]
    table: Tensor = first.scaling.table.cpu()
    return (table if data.x is None else data.x.cpu() @ table)[places]
