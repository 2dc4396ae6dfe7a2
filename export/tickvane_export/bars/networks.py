"""Fits the shared window networks to a bars spec."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tickvane.values.manifest import MAIN, ModelSpec
from tickvane_export.networks.attention import WindowNetwork
from tickvane_export.networks.scaling import Standardise
from tickvane_export.recipe import Network, Schedule
from tickvane_export.samples import Samples

SCHEDULE = Schedule(epochs=2, min_steps=400, max_steps=4_000, batch_size=128, learning_rate=2e-3)
UNITS = 32
DROPOUT = 0.2


class UnitRange(nn.Module):
    """Maps the range that each column has in `samples` to [0, 1], as the index paper does."""

    least: Tensor
    gain: Tensor

    def __init__(self, samples: Samples, name: str) -> None:
        super().__init__()
        newest = samples.predict(lambda batch: batch[name][:, -1])
        span = np.ptp(newest, axis=0)
        gain = np.divide(1, span, out=np.zeros_like(span), where=span > 0)
        self.register_buffer("least", torch.tensor(newest.min(axis=0)))
        self.register_buffer("gain", torch.tensor(gain))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.least) * self.gain


class BarsNetwork(WindowNetwork):
    """Outputs in the spec's unit. Prices are learned in [0, 1] and scaled back in the graph."""

    def __init__(
        self,
        kinds: Sequence[str],
        samples: Samples,
        spec: ModelSpec,
        heads: Sequence[int],
        units: int,
        dropout: float,
    ) -> None:
        (window,) = spec.inputs[MAIN]
        scaling = UnitRange if window == "indicators" else Standardise
        super().__init__(
            kinds, samples, window, heads=heads, units=units, dropout=dropout, scaling=scaling
        )
        span = samples["close"] if spec.unit == "price" else np.array([0, 1])
        self.least, self.span = float(span.min()), float(np.ptp(span))

    def forward(self, window: Tensor, context: Tensor | None = None) -> Tensor:
        return self.least + self.span * super().forward(window)


def network(
    kinds: Sequence[str],
    spec: ModelSpec,
    heads: Sequence[int],
    units: int = UNITS,
    dropout: float = DROPOUT,
    schedule: Schedule = SCHEDULE,
) -> Network:
    def build(head: str, samples: Samples) -> nn.Module:
        return BarsNetwork(kinds, samples, spec, heads, units, dropout)

    return Network(spec, build, schedule)
