"""Per-symbol ridge regression of matured labels on the model's output and a few features."""

from typing import Any

import numpy as np

from tickvane.values.arrays import F32, kernel

TERMS = 5
"""The model's output, then the first columns of the context."""
CORRECTION = np.dtype(
    [
        ("gram", "f8", (TERMS, TERMS)),
        ("moments", "f8", (TERMS,)),
        ("weights", "f8", (TERMS,)),
        ("labels", "i8"),
    ]
)
_REFIT = 20


@kernel
def corrected(fit: Any, terms: F32, trust: float) -> float:
    total = trust * terms[0]
    for j in range(TERMS):
        total += fit["weights"][j] * terms[j]
    return float(total)


@kernel
def learn(fit: Any, terms: F32, label: float, trust: float) -> None:
    gram, moments, weights = fit["gram"], fit["moments"], fit["weights"]
    weight = 1.0 / (1.0 + 0.1 * float(terms[0]) ** 2)
    rest = min(max(label, -8.0), 8.0) - trust * terms[0]
    for j in range(TERMS):
        moments[j] += weight * terms[j] * rest
        for k in range(TERMS):
            gram[j, k] += weight * terms[j] * terms[k]
    fit["labels"] += 1
    if fit["labels"] % _REFIT:
        return
    for j in range(TERMS):
        residual = moments[j]
        for k in range(TERMS):
            residual -= gram[j, k] * weights[k] * (j != k)
        weights[j] = residual / (gram[j, j] + 200.0)
    for j in range(TERMS):
        moments[j] *= 0.999
        for k in range(TERMS):
            gram[j, k] *= 0.999
