"""What a price model may take and return."""

from collections.abc import Callable
from typing import Any

from tickvane.values.arrays import F64
from tickvane.values.errors import TickvaneError
from tickvane.values.manifest import MAIN, ModelSpec

_MAX_FILL = 1024
"""The most empty intervals that one quote may have to fill."""

UNITS: dict[str, Callable[[F64, F64, F64], F64]] = {
    "scaled": lambda output, mid, scale: output,
    "relative": lambda output, mid, scale: output / scale,
    "bps": lambda output, mid, scale: output / (1e4 * scale),
    "change": lambda output, mid, scale: output / (mid * scale),
    "price": lambda output, mid, scale: (output / mid - 1) / scale,
}
"""From each unit that a model may state to the scaled one: a relative change over `scale`."""


def price_spec(inputs: tuple[str, ...] = ("features", "context"), **changes: Any) -> ModelSpec:
    """Ten ticks, 3 s apart, forecast the mean mid of the next twenty, unless `changes` differ."""
    usual = {"unit": "scaled", "window": 10, "horizon": 20, "interval_ms": 3000, "gap_ms": 30_000}
    return ModelSpec.model_validate({"task": "price", "inputs": {MAIN: inputs}} | usual | changes)


def check_spec(spec: ModelSpec) -> None:
    if set(spec.inputs) != {MAIN}:
        raise TickvaneError(f"a price model has one head, {MAIN}, not {', '.join(spec.inputs)}")
    if spec.unit not in UNITS:
        raise TickvaneError(f"a price model's unit is one of {', '.join(UNITS)}, not {spec.unit}")
    if spec.gap_ms < max(spec.interval_ms, 1):
        raise TickvaneError(
            f"a price model's gap must be positive and at least its interval of "
            f"{spec.interval_ms} ms, not {spec.gap_ms} ms"
        )
    if 0 < spec.interval_ms * _MAX_FILL < spec.gap_ms:
        raise TickvaneError(
            f"a price model's gap may span at most {_MAX_FILL} intervals, and {spec.gap_ms} ms "
            f"is {spec.gap_ms // spec.interval_ms} intervals of {spec.interval_ms} ms"
        )
