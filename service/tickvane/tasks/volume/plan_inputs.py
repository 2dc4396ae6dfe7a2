"""The plan model's inputs: a row for every bar of a day, from the days before it alone.

Each past day is split into a level and a shape. The *base* plan is the like days' shape times
their recent level. The model is offered *leads*, the log ratios by which other shapes and other
levels differ from the base, and context by which to judge how far to follow each.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tickvane.tasks.volume.profile import MIN_OFFSET, OFFSET_SHARE, usual_along, weigh_days
from tickvane.values import calendars
from tickvane.values.arrays import F32, I64, Rows
from tickvane.values.market import DAY_MINUTES

_Array = NDArray[np.floating]

LEADS = (
    *("smooth_2", "smooth_8", "smooth_32", "twin", "twin_smooth", "latest_days", "weekday"),
    *("twin_level", "weekday_level", "level_1", "level_3", "level_usual", "evening", "last_hour"),
)
_FLAGS = {
    "rest": calendars.REST,
    "holiday": calendars.HOLIDAY,
    "before_holiday": calendars.BEFORE_HOLIDAY,
    "after_holiday": calendars.AFTER_HOLIDAY,
}
CONTEXT = (
    *("unit", "twin_spread", "roughness", "detail", "twin_gain", "like_days", "twin_days"),
    *("level_spread", "persistence", "level_surprise", "size", "hours_ahead", "elapsed"),
    *("odd_yesterday", *_FLAGS),
)
_SETTLED_DAYS = 3
"""After this many days, a time of day that never had a bar is taken to be shut."""


@dataclass(frozen=True)
class PlanInputs:
    """Arrays over `[symbol, bar]`. An output `x` means the volume `exp(base + x) - offset`."""

    base: _Array
    offset: _Array
    unit: _Array
    """The likely size of the error in `x`."""
    leads: F32
    context: F32


def _weights(days: Rows, day: int, lags: int, places: I64, per_day: int) -> tuple[F32, F32]:
    """Like weights `[lag]` and twin weights `[bar, lag]`."""
    like, twin = np.zeros(lags, np.float32), np.zeros((2, lags), np.float32)
    for late in (False, True):
        weigh_days(days, day, late, like, twin[int(late)])
    return like, twin[2 * places // per_day]


def _smooth(values: _Array, reach: int) -> _Array:
    """The mean of the bars within `reach`, as far as there are as many on both sides."""
    count = values.shape[1]
    place = np.arange(count)
    reaches = np.minimum(reach, np.minimum(place, count - 1 - place) + reach // 8)
    low, high = np.maximum(place - reaches, 0), np.minimum(place + reaches + 1, count)
    sums = np.zeros((len(values), count + 1))
    np.cumsum(values, axis=1, out=sums[:, 1:])
    return ((sums[:, high] - sums[:, low]) / (high - low)).astype(np.float32)


def _mean(values: _Array, weights: _Array) -> _Array:
    """The weighted mean of the known values along the last axis; 0 if there are none."""
    weights = np.where(np.isnan(values), 0, weights)
    total = np.sum(np.nan_to_num(values) * weights, axis=-1, keepdims=True)
    return np.asarray(total / (weights.sum(axis=-1, keepdims=True) + 1e-30))


def _day_levels(volumes: F32, rest: NDArray[np.bool_], offset: _Array) -> _Array:
    """`[symbol, lag]`: the log of each day's size beside days of its sort, odd hours aside."""
    count = volumes.shape[2]
    hours = np.add.reduceat(volumes, np.arange(0, count, math.ceil(count / 48)), axis=2)
    known = ~np.isnan(volumes)
    if np.isnan(hours).any():
        cuts = np.arange(0, count, math.ceil(count / 48))
        sums = np.add.reduceat(np.where(known, volumes, 0), cuts, axis=2)
        hours = sums / np.add.reduceat(known, cuts, axis=2, dtype=np.float32)
    else:
        hours /= np.diff(np.append(np.arange(0, count, math.ceil(count / 48)), count))
    hours = hours + offset[..., None]
    by_hour = np.sqrt(hours).swapaxes(1, 2)
    normal = np.stack([usual_along(by_hour, rest == sort)[0] for sort in (False, True)], axis=1)
    normal = np.nan_to_num(normal[:, rest.astype(int)])
    size = usual_along(np.sqrt(hours / normal), normal)[0]
    seen = np.sum(normal, axis=2, where=~np.isnan(hours)) / normal.sum(axis=2)
    return np.where(seen > 0.25, np.log(size), np.nan)


def _weekday_effects(levels: _Array, kinds: I64, twin: F32) -> tuple[_Array, _Array]:
    """How much of each past day's level, and of today's, its weekday or its twins account for."""
    lag = np.arange(levels.shape[1])
    apart = np.abs(lag[:, None] - lag)
    same_sort = (kinds[:, None] ^ kinds) & calendars.REST == 0
    nearby = (apart > 0) * 0.5 ** (apart / 3) * np.where(same_sort, 1, 0.3)
    excess = np.clip(levels - _mean(levels[:, None], nearby)[..., 0], -0.5, 0.5)
    weights = (apart > 0) * (apart % 7 == 0) * same_sort * 1.0
    weights[0] = twin / (twin.max() + 1e-30)
    weights = weights * ~np.isnan(excess[:, None])
    effects = _mean(excess[:, None], weights)[..., 0]
    # Trust the effects as far as they have foretold the days left out of them.
    trust = _mean(excess * effects, lag > 0) / (_mean(effects**2 + 0 * excess, lag > 0) + 1e-6)
    support = weights.sum(axis=2)
    return effects * np.clip(trust, 0, 1) * support / (support + 0.3), effects[:, :1]


def _evening(volumes: F32, expected: F32, offset: _Array, share: float) -> _Array:
    """The log ratio of a day's last bars, about that `share` of them, to what was expected."""
    known = ~np.isnan(volumes + expected)
    from_end = np.cumsum(known[:, ::-1], axis=1)[:, ::-1] / (known.sum(axis=1, keepdims=True) + 1)
    weights = known * np.exp(-from_end / share)
    ratio = (_mean(volumes, weights) + offset) / (_mean(expected, weights) + offset)
    return np.clip(np.log(ratio), -0.7, 0.7)


def _squashed(ratio: _Array) -> _Array:
    return ratio / (1 + ratio)


@np.errstate(invalid="ignore", divide="ignore")
def plan_inputs(roots: F32, days: Rows, day: int, places: I64, bar: int) -> PlanInputs:
    """`roots[symbol, lag, bar]` is the root of a volume or NaN, at each of the day's `places`."""
    symbols, lags, count = roots.shape
    per_day, lag = DAY_MINUTES // bar, np.arange(lags)
    kinds = days["kind"][day - lag].astype(np.int64)
    volumes = roots**2
    has_bars = ~np.isnan(roots)
    mean = np.sum(volumes, axis=(1, 2), where=has_bars) / np.maximum(has_bars.sum(axis=(1, 2)), 1)
    mean = mean[:, None].astype(np.float32)
    offset = np.maximum(OFFSET_SHARE * mean, MIN_OFFSET)
    like, twin = _weights(days, day, lags, places, per_day)

    levels = _day_levels(volumes, kinds & calendars.REST > 0, offset)
    effects, twin_level = _weekday_effects(levels, kinds, twin[count // 2])
    centre = np.log(usual_along(np.exp(levels / 2), like)[0])[:, None]
    adjusted = np.clip(levels - effects - np.nan_to_num(centre), -0.9, 0.9)
    order = np.cumsum(~np.isnan(levels), axis=1)
    level = _mean(adjusted, 0.5 ** (order / 5) * np.where(like > 1e-3, 1, 0.3))
    shapes = roots * np.exp(-np.clip(np.nan_to_num(levels), -1.5, 1.5) / 2)[..., None]
    shapes = np.ascontiguousarray(shapes.swapaxes(1, 2), np.float32)
    size = np.exp(np.nan_to_num(centre) + level + effects[:, :1]).astype(np.float32)

    shut = has_bars.any(axis=2).sum(axis=1, keepdims=True) >= _SETTLED_DAYS
    usual, spread, like_days = usual_along(shapes, like)
    usual = np.where(like_days > 0, usual * size, np.where(shut, 0, mean)) + offset
    twins, twin_spread, twin_days = usual_along(shapes, twin)

    def shape(values: _Array) -> _Array:
        return np.where(np.isnan(values), usual, values * size + offset)

    def lead(values: _Array, reach: int) -> _Array:
        return np.log(_smooth(values, reach) / _smooth(usual, reach))

    reach = 16 // bar
    weekdays = (lag % 7 == 0) * (kinds & calendars.HOLIDAY == 0) * like.clip(1e-2)
    odd = bool(kinds[0] & (calendars.HOLIDAY | calendars.MAKE_UP))
    weekday = shape(usual_along(shapes, weekdays)[0]) if odd else usual
    other_sort = _mean(
        np.log(_mean(volumes, 1.0 * has_bars)[..., 0] + offset), weekdays * ~np.isnan(levels)
    )
    latest = shape(_mean(shapes**2, like * 0.5 ** np.cumsum(like > 1e-3))[..., 0])
    latest = np.where(like_days > 0, latest, usual)
    back = 1 + int(
        np.argmax(
            days["open"][day - lag[1:]].any(axis=(1, 2))
            & (days["open"][day - lag[1:], 0, 1] > days["open"][day - lag[1:], 0, 0])
        )
    )
    _, twin_back = _weights(days, day - back, lags - back, places, per_day)
    expected = usual_along(shapes[..., back:], twin_back)[0]
    yesterday = shapes[..., back] ** 2

    smooth = [np.log(_smooth(usual, reach) / usual) for reach in (2, 8, 32)]
    twin_smooth = lead(shape(twins), reach)
    level_1 = _mean(adjusted, 1.0 * (order == 1)) - level
    leads = [
        *smooth,
        np.log(shape(twins) / usual) - twin_smooth,
        twin_smooth,
        np.clip(lead(latest, 2 * reach), -0.5, 0.5),
        lead(weekday, reach),
        twin_level - effects[:, :1],
        effects[:, :1],
        level_1,
        _mean(adjusted, 0.5**order) - level,
        -level,
        _evening(yesterday, expected, offset, 0.2),
        _evening(yesterday, expected, offset, 0.04),
    ]

    noise = _smooth(spread * size, 2 * reach) / _smooth(usual, 2 * reach)
    noise = noise + 0.4 / (0.5 + like_days) ** 2 + 0.005
    twin_noise = _smooth(twin_spread * size, 2 * reach) / _smooth(usual, 2 * reach)
    level_spread = _mean(np.abs(adjusted - level), like) + 0.01
    unit = np.sqrt(noise**2 + level_spread**2)
    error_of_mean = noise / np.sqrt(like_days + 1)
    packed = np.take_along_axis(adjusted, np.argsort(np.isnan(adjusted), 1, kind="stable"), 1)
    steps = _mean(np.abs(np.diff(packed, axis=1)), np.ones(1))
    context = [
        np.log(unit),
        _squashed(twin_noise / noise),
        _squashed(np.median(np.abs(smooth[0]) / error_of_mean, axis=1, keepdims=True)),
        _squashed(np.abs(smooth[1]) / error_of_mean / 3),
        _squashed(np.mean(np.abs(twin_smooth) / noise, axis=1, keepdims=True) * 3),
        1 / (1 + like_days),
        1 / (1 + twin_days),
        _squashed(level_spread * 10),
        _squashed(steps / level_spread),
        _squashed(np.abs(level_1) / level_spread / 2),
        np.clip(np.log(usual / (mean + offset)), -3, 3),
        np.exp(-np.arange(count) * bar / 120),
        np.arange(count) / count,
        np.array(
            bool(kinds[back] & calendars.HOLIDAY or (kinds[back] ^ kinds[0]) & calendars.REST)
        ),
        *(np.array(bool(kinds[0] & flag)) for flag in _FLAGS.values()),
    ]

    def table(columns: list[_Array]) -> F32:
        out = np.empty((len(columns), symbols, count), np.float32)
        for row, column in zip(out, columns, strict=True):
            row[:] = column
        return np.ascontiguousarray(out.reshape(len(columns), -1).T)

    return PlanInputs(np.log(usual), offset, unit, table(leads), table(context))
