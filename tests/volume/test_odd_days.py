"""Auctions and special days must not spoil the forecasts that follow them."""

import numpy as np
import pytest

from tests.volume.traffic import DAY, HOUR, MINUTE, Desk, at, daily, noisy, records

MONDAY = at("2024-04-01")


@pytest.mark.parametrize("call", ["empty", "absent"])
def test_the_bars_after_a_closing_call_are_forecast_as_usual(call):
    days = MONDAY + DAY * np.array([0, 1, 2, 3, 4, 7, 8, 9, 10, 11])
    ts = (days[:, None] + 13 * HOUR + np.arange(30, 420) * MINUTE).ravel()
    shape = np.array([6000, *[1000] * 387, 0, 9000])
    mean = np.tile(shape, len(days)) * np.repeat([1.0] * 9 + [1.5], len(shape))
    sent = (mean > 0) | (call == "empty")
    forecasts = Desk(calendar="XNYS").feed(records(ts[sent], noisy(mean)[sent], MINUTE)).forecasts
    made = dict(forecasts.select("ts", "volume").iter_rows())
    opening, close = -2 * len(shape), -1
    assert made[ts[opening]] == pytest.approx(mean[opening], rel=0.15)
    if call == "empty":
        assert made[ts[close]] == pytest.approx(mean[close], rel=0.15)


def test_a_listed_special_day_does_not_raise_the_next_plans(tmp_path):
    listed = tmp_path / "days.csv"
    listed.write_text("kind,start,end\nspecial,2024-04-23,\n", "utf-8")
    ts = np.arange(MONDAY, at("2024-05-01"), 10 * MINUTE)
    promoted = (ts >= at("2024-04-23")) & (ts < at("2024-04-24"))
    events = records(ts, noisy(daily(ts) * (1 + promoted)), 10 * MINUTE)
    desk = Desk(special_days=listed).feed(events)
    for day in ("2024-04-24", "2024-04-29", "2024-04-30"):
        plan = desk.plan(day)
        assert plan["volume"].to_numpy() == pytest.approx(daily(plan["ts"]), rel=0.07)
