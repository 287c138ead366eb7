"""Small torch networks that draw their weights from a private generator."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn


def torch_generator(rng: np.random.Generator, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def linear(inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(
        inputs, outputs, device="meta"
    )  # torch's own start would draw from the global generator
    bound = gain / inputs**0.5
    layer.weight = nn.Parameter(torch.tensor(rng.uniform(-bound, bound, (outputs, inputs)) * 3**0.5).float())
    layer.bias = nn.Parameter(torch.tensor(rng.uniform(-bound, bound, outputs)).float())
    return layer


def mlp(sizes: Sequence[int], rng: np.random.Generator, output_gain: float = 1.0) -> nn.Sequential:
    """Linear layers of these sizes, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [linear(inputs, outputs, rng, 2**0.5), nn.ReLU()]
    return nn.Sequential(*layers, linear(sizes[-2], sizes[-1], rng, output_gain))


class Network(nn.Module):
    """An MLP, or an ensemble of them, that learns in torch and answers in NumPy.

    On the few rows of one env step, NumPy's calls cost a fraction of torch's.

    Args:
        sizes: The widths of the layers, from input to output.
        rng: Draws the weights.
        members: If given, the output gains a first axis of this length.
    """

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, members: int | None = None) -> None:
        super().__init__()
        self.layers: list[tuple[nn.Parameter, nn.Parameter]] = []
        for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
            gain = 1.0 if depth == len(sizes) - 2 else 2**0.5
            drawn = [linear(inputs, outputs, rng, gain) for _ in range(members or 1)]
            weight = torch.stack([layer.weight.detach().T for layer in drawn])
            bias = torch.stack([layer.bias.detach()[None] for layer in drawn])
            self.layers.append(
                (nn.Parameter(weight if members else weight[0]), nn.Parameter(bias if members else bias[0]))
            )
        self.weights = nn.ParameterList(parameter for layer in self.layers for parameter in layer)
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self.register_load_state_dict_post_hook(Network._drop_arrays)

    def _drop_arrays(self, *_: object) -> None:
        self._arrays.clear()

    def tensor(self, values: np.ndarray | torch.Tensor) -> torch.Tensor:
        """`values` on this network's device."""
        return torch.as_tensor(values, device=self.layers[0][0].device)

    def forward(self, inputs: np.ndarray | torch.Tensor) -> torch.Tensor:
        self._drop_arrays()  # a gradient step follows
        x = self.tensor(inputs)
        for depth, (weight, bias) in enumerate(self.layers):
            x = x.relu_() if depth else x
            if weight.ndim == 2:
                x = torch.addmm(bias, x, weight)
            else:
                x = torch.baddbmm(bias, x.expand(len(weight), -1, -1), weight)
        return x

    def infer(self, x: np.ndarray) -> np.ndarray:
        """What `forward` gives for float32 rows, without gradients."""
        if not self._arrays:
            self._arrays += [(w.numpy(force=True), b.numpy(force=True)) for w, b in self.layers]
        for depth, (weight, bias) in enumerate(self._arrays):
            x = (np.maximum(x, 0, out=x) if depth else x) @ weight
            x += bias
        return x
