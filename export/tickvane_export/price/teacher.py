"""An ensemble that is too slow to serve, whose forecasts a small network learns in its place.

They hold far less noise than the labels do, so the small network can train long without fitting it.
"""

import numpy as np
import torch
from torch import Tensor, nn

from tickvane.values.arrays import F32
from tickvane.values.manifest import ModelSpec
from tickvane_export.networks.scaling import Standardise
from tickvane_export.price.networks import Variations
from tickvane_export.price.objective import PriceObjective
from tickvane_export.recipe import Network, Schedule
from tickvane_export.samples import Samples
from tickvane_export.trainer import as_predictor, fit

_MEMBERS = 4
_SCHEDULE = Schedule(
    epochs=5, max_steps=6000, batch_size=1024, learning_rate=3e-3, weight_decay=0.1
)
_WIDTH = 128
_LAST_TICKS = 4


class _Member(nn.Module):
    """Dense layers over the context and the end of the window.

    Once trained, it averages its forecast with the opposite of that for the mirrored market.
    """

    def __init__(self, samples: Samples) -> None:
        super().__init__()
        self.vary = Variations(samples)
        self.scale_window = Standardise(samples, "features")
        self.scale_context = Standardise(samples, "context")
        ticks = min(_LAST_TICKS, samples.stored["features"].shape[1])
        columns = ticks * self.scale_window.width + self.scale_context.width
        self.body = nn.Sequential(
            nn.Linear(columns, _WIDTH),
            nn.SiLU(),
            nn.Linear(_WIDTH, _WIDTH // 2),
            nn.SiLU(),
            nn.Linear(_WIDTH // 2, 1),
        )

    def forward(self, window: Tensor, context: Tensor) -> Tensor:
        window = window[:, -_LAST_TICKS:]
        output: Tensor = self.vary(self._dense, window, context)
        if self.training:
            return output
        mirrored = self._dense(self.vary.mirror_window(window), self.vary.mirror_context(context))
        return (output - mirrored) / 2

    def _dense(self, window: Tensor, context: Tensor) -> Tensor:
        scaled = self.scale_window(window).flatten(1), self.scale_context(context)
        output: Tensor = self.body(torch.cat(scaled, dim=1))
        return output


def ensemble_targets(spec: ModelSpec, head: str, train: Samples, valid: Samples) -> F32:
    """The objective's targets, with the ensemble's forecast in place of each label."""
    objective = PriceObjective(spec)
    network = Network(spec, lambda head, samples: _Member(samples), _SCHEDULE)
    forecasts = []
    for seed in range(_MEMBERS):
        member = fit(network, head, objective, train, valid, seed, title=f"teacher {seed + 1}")
        forecasts.append(train.predict(as_predictor(member.module, spec.inputs[head]))[:, 0])
    targets = objective.targets(train)
    targets[:, 0] = np.mean(forecasts, axis=0)
    return targets
