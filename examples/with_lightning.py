"""DualGCN as a Lightning module, on mini-batches of Zachary's karate club."""

import lightning
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub

from pyg_dualgcn import DualGCN, DualNeighborLoader, PPMITransform, dual_loss, predict, ramp_up


class Classifier(lightning.LightningModule):
    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__()
        self.model = DualGCN(in_channels, 32, num_classes)

    def training_step(self, batch: Data) -> torch.Tensor:
        seeds = batch.batch_size
        output = self.model(batch).head(seeds)
        weight = ramp_up(self.current_epoch)
        return dual_loss(output, batch.y[:seeds], batch.train_mask[:seeds], weight)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01, weight_decay=5e-4)


def main(epochs: int = 100) -> float:
    torch.manual_seed(0)
    data = PPMITransform()(KarateClub()[0])
    classifier = Classifier(data.num_features, 4)
    trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", barebones=True)
    trainer.fit(classifier, DualNeighborLoader(data, [5, 5], batch_size=data.num_nodes))

    correct = predict(classifier.model, data).argmax(1) == data.y
    accuracy = float(correct[~data.train_mask].float().mean())
    print(f"Accuracy from one label a class: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
