import copy

import pytest
import torch
from torch_geometric.data import Data

from pyg_dualgcn import DualGCN, export_onnx, fit, predict
from pyg_dualgcn.training.network.input_steps import Embedding
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from tests.graphs import close, with_targets
from tests.serving.models import PLAIN, trained


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("averaged, wide", ["x", "edge_index"]),
        ("edge columns", ["x", "edge_index", "edge_weight", "edge_attr"]),
    ],
)
def test_the_file_gives_what_predict_does_on_any_graph(kind, names, tmp_path, capfd):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    data, model = trained(kind)
    export_onnx(model, tmp_path / "model.onnx")
    assert [file.name for file in tmp_path.iterdir()] == ["model.onnx"]
    assert capfd.readouterr().out == ""
    assert b"pyg_dualgcn/" not in (tmp_path / "model.onnx").read_bytes()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 4  # They must not lose each other's terms.
    session = runtime.InferenceSession(tmp_path / "model.onnx", options)
    assert [each.name for each in session.get_inputs()] == names

    unit = predict(model, data).abs().amax(0)
    for nodes, edges in [(1, 0), (1, 1), (3, 0), (40, 90), (200, 20_000)]:
        rows, columns = torch.randint(90, (nodes,)), torch.randint(data.num_edges, (edges,))
        graph = Data(x=data.x.to_dense()[rows], edge_index=torch.randint(nodes, (2, edges)))
        graph.update({name: data[name][columns] for name in names[2:]})
        (found,) = session.run(["output"], {name: graph[name].numpy() for name in names})
        close(torch.from_numpy(found) / unit, predict(model, graph) / unit)


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_the_file_has_the_threshold_and_the_calibration(task, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    data = with_targets(task, 600)
    if task == "classification":
        data.y = ((data.y == 0) & (data.x[:, 0] > 1)).long()
    result = fit(data, PLAIN, class_weight="balanced" if task == "multilabel" else None)
    export_onnx(result, tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    inputs = {name: data[name].numpy() for name in ("x", "edge_index")}
    own, calibrated, predictions = session.run(["output", "calibrated", "predictions"], inputs)
    close(torch.from_numpy(calibrated), predict(result, data, output="calibrated"), 1e-3)
    likeliest = own > 0.5 if task == "multilabel" else own.argmax(1)
    assert (predictions == result.predictions.numpy()).mean() > 0.995
    assert (predictions == likeliest).mean() < 0.99


def test_a_refusal_says_why(tmp_path):
    tied = copy.deepcopy(trained("residual")[1])
    tied.trunk.inputs.append(Embedding.fitted(torch.zeros(90, 2), 8))
    for model, reason in [
        (Pipeline([DualGCN(3, 4, 2)], [(1.0, 1.0)]), "is a blend"),
        (trained("one-hot")[1], "without features"),
        (trained("embedding")[1], "without features"),
        (tied, "keeps the embedding"),
        (DualGCN(-1, 4, 2), "number of features"),
    ]:
        with pytest.raises(ValueError, match=reason):
            export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
