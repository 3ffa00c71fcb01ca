"""Train a small network on scikit-learn's digits, and convert it in float and in 8 bits.

pip install '.[examples]'
python examples/digits.py
"""

from collections.abc import Callable

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import nnconv


def train(loader: DataLoader) -> nn.Module:
    network = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    for _ in range(8):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images), labels).backward()
            optimizer.step()
    return network


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    seen, unseen, seen_labels, labels = train_test_split(images, digits.target, random_state=0)
    dataset = TensorDataset(torch.tensor(seen), torch.tensor(seen_labels))
    loader = DataLoader(dataset, batch_size=32, shuffle=True)
    network = train(loader)

    example = (torch.tensor(seen[:1]),)
    in_float = nnconv.convert(network, example)
    in_8_bits = nnconv.convert(network, example, quantize="uint8", calibration=loader)

    def report(name: str, predict: Callable[[np.ndarray], np.ndarray]) -> None:
        found = [predict(image[None]).argmax() for image in unseen]
        print(f"{name:28} {np.mean(found == labels):.1%}")

    network.eval()
    report("PyTorch", lambda x: network(torch.tensor(x)).numpy(force=True))
    for name, program in ("float", in_float), ("8 bits", in_8_bits):
        with nnconv.Session(program) as session:
            size = program.summary()["weight_bytes"]
            report(
                f"NNAPI, {name}, {size // 1000} kB", lambda x: session.run({"input": x})["output"]
            )


if __name__ == "__main__":
    main()
