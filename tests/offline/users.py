"""Models as their authors would write them."""

import torch
from torch import nn


class PlainLstm(nn.Module):
    def __init__(self, n_features, hidden=16, layers=2):
        super().__init__()
        self.lstm = nn.LSTM(
            n_features, hidden, layers, batch_first=True, dropout=0.1 * (layers > 1)
        )
        self.fc = nn.Linear(hidden, 1)

    def forward(self, x):
        h0 = torch.zeros(self.lstm.num_layers, len(x), self.lstm.hidden_size)
        out, _ = self.lstm(x, (h0, h0.clone()))
        return self.fc(out[:, -1, :]).squeeze()


class AttentionBiLstm(nn.Module):
    def __init__(self, n_features):
        super().__init__()
        self.lstm = nn.LSTM(n_features, 8, batch_first=True, bidirectional=True)
        self.attention = nn.MultiheadAttention(16, 4, batch_first=True)
        self.norm = nn.LayerNorm(16)
        self.fc = nn.Linear(16, 1)

    def forward(self, x):
        out, _ = self.lstm(x)
        attended, weights = self.attention(out, out, out)
        return self.fc(self.norm(out + attended).mean(dim=1)), weights


class TimeFirstGru(nn.Module):
    def __init__(self, n_features):
        super().__init__()
        self.gru = nn.GRU(n_features, 8)
        self.fc = nn.Linear(8, 1)

    def forward(self, x):
        _, hidden = self.gru(x)
        return self.fc(hidden), hidden


class OwnScaling(PlainLstm):
    """Takes raw prices, and scales them itself before it drops to float32."""

    def forward(self, raw):
        mid = raw[:, -1:, :2].mean(dim=2, keepdim=True)
        return super().forward(((raw[:, :, :2] / mid - 1) * 1e4).float())


class Differenced(PlainLstm):
    """The tracing exporter does not know `diff`."""

    def forward(self, x):
        return super().forward(x.diff(dim=1))


class ForgotBatchFirst(nn.Module):
    def __init__(self, n_features):
        super().__init__()
        self.lstm = nn.LSTM(n_features, 8)
        self.fc = nn.Linear(8, 1)

    def forward(self, x):
        return self.fc(self.lstm(x)[0][:, -1])


class LogOfVolume(PlainLstm):
    def forward(self, raw):
        logs = raw.float().log()
        return super().forward(logs - logs.mean(dim=1, keepdim=True))


class EveryStep(PlainLstm):
    def forward(self, x):
        return self.fc(self.lstm(x)[0])


class ForecastSecond(PlainLstm):
    def forward(self, x):
        return self.lstm(x)[0], super().forward(x)


class RowByRow(PlainLstm):
    """A Python loop over the batch, which export can only freeze."""

    def forward(self, x):
        return torch.stack([self.fc.weight[0, 0] * row.sum() for row in x])
