"""The default next-bar and plan networks, and the paper's LSTM-WP.

The default networks do not forecast volumes. They decide how far to follow each of several simple
forecasts, which is a skill that carries over to series they never saw.
"""

import torch
from torch import Tensor, nn

from tickvane.tasks.volume import plan_inputs, window
from tickvane_export.networks.lstm import dense_layers
from tickvane_export.networks.scaling import Standardise
from tickvane_export.samples import Samples

_PATCH = 10
_RECENT = 8
"""The last few bars' features are gated as leads too."""
_UNIT = window.CONTEXT.index("unit")


class GatedLstm(nn.Module):
    """An LSTM over the window in patches of ten bars; its state and the context gate the leads."""

    def __init__(self) -> None:
        super().__init__()
        terms = len(window.LEADS) + _RECENT * len(window.FEATURES)
        self.lstm = nn.LSTM(_PATCH * len(window.FEATURES), 8, batch_first=True)
        inputs = self.lstm.hidden_size + terms + len(window.LEADS) + len(window.CONTEXT)
        self.head = dense_layers(inputs, [128, 64], terms + 2)
        _start_small(self.head)

    def forward(self, features: Tensor, leads: Tensor, context: Tensor) -> Tensor:
        patches = features.reshape(-1, window.WINDOW // _PATCH, self.lstm.input_size)
        _, (state, _) = self.lstm(patches)
        terms = torch.cat([leads / 4, features[:, -_RECENT:].flatten(1)], dim=1)
        ratios = 2 * leads * context[:, _UNIT : _UNIT + 1].exp()
        out = self.head(torch.cat([state[-1], terms.tanh(), ratios.tanh(), context], dim=1))
        centre = (out[:, 2:] * terms).sum(dim=1, keepdim=True) + out[:, :1]
        return torch.cat([centre, out[:, 1:2]], dim=1)


class GatedPlan(nn.Module):
    """For each bar of a day, the context gates the leads and stretches the bounds.

    Rival fine details are averaged as volumes, not as logarithms, or sparse traffic's total would
    come out too low.
    """

    def __init__(self, dense: int = 32) -> None:
        super().__init__()
        self.head = dense_layers(len(plan_inputs.CONTEXT), [dense], len(plan_inputs.LEADS) + 3)
        _start_small(self.head)

    def forward(self, leads: Tensor, context: Tensor) -> Tensor:
        out, count = self.head(context), len(plan_inputs.DETAILS)
        shares = torch.softmax(out[:, 2 : 3 + count], dim=1)
        detail = shares[:, :1] + (shares[:, 1:] * leads[:, :count].exp()).sum(dim=1, keepdim=True)
        others = (torch.sigmoid(out[:, 3 + count :] - 1) * leads[:, count:]).sum(1, keepdim=True)
        return torch.cat([detail.log() + others, out[:, :2]], dim=1)


def _start_small(layers: nn.Sequential) -> None:
    """So that an untrained network is close to its base forecast."""
    with torch.no_grad():
        for weight in layers[-1].parameters():
            weight.mul_(0.1)


class LstmWp(nn.Module):
    """Dense 128, three LSTM layers of 128 with dropout, dense 64 and 1, on z-scored features."""

    def __init__(self, samples: Samples) -> None:
        super().__init__()
        self.scale = Standardise(samples, "paper")
        self.widen = nn.Linear(self.scale.width, 128)
        self.lstm = nn.LSTM(128, 128, num_layers=3, dropout=0.2, batch_first=True)
        self.head = dense_layers(128, [64], 1)
        self.mean, self.spread = float(samples["actual"].mean()), float(samples["actual"].std())

    def forward(self, paper: Tensor) -> Tensor:
        _, (state, _) = self.lstm(torch.relu(self.widen(self.scale(paper))))
        output: Tensor = self.head(state[-1]) * self.spread + self.mean
        return output
