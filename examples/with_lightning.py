"""DualGCN as a Lightning module, on Zachary's karate club."""

import lightning
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.loader import DataLoader

from pyg_dualgcn import DualGCN, predict, ramp_up


class Classifier(lightning.LightningModule):
    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__()
        self.model = DualGCN(in_channels=in_channels, hidden_channels=32, out_channels=num_classes)

    def training_step(self, batch: Data) -> torch.Tensor:
        out, mask = self.model(batch.x, batch.edge_index), batch.train_mask
        loss = F.cross_entropy(out[mask], batch.y[mask])
        return loss + ramp_up(self.current_epoch) * self.model.consistency_loss()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01, weight_decay=5e-4)


def main(epochs: int = 100) -> float:
    torch.manual_seed(0)
    data = KarateClub()[0]
    classifier = Classifier(data.num_features, 4)
    trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", barebones=True)
    trainer.fit(classifier, DataLoader([data]))

    correct = predict(classifier.model, data).argmax(1) == data.y
    accuracy = float(correct[~data.train_mask].float().mean())
    print(f"Accuracy from one label a class: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
