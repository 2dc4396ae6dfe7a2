import numpy as np
import pytest

from tickvane_loadtest import market


def explained_by_the_book(quotes):
    columns = quotes.columns
    mid = (columns["bid"] + columns["ask"]) / 2
    change = np.convolve(mid, np.ones(20) / 20, "valid")[1:] - mid[:-20]
    pressure = np.log(columns["bid_size"] / columns["ask_size"])[:-20]
    return np.corrcoef(pressure, change)[0, 1] ** 2


def test_the_book_predicts_the_price_only_with_signal():
    assert explained_by_the_book(market.quotes(1, 40_000)) > 0.1
    assert explained_by_the_book(market.quotes(1, 40_000, signal=False)) < 0.005


def test_a_seed_fixes_the_market():
    first, again, other = (market.quotes(3, 50, seed=seed).columns["bid"] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_each_call_goes_on_from_the_last():
    simulated = market.Market(["A"])
    times = market.schedule(400, market.TICK_MS)
    parts = [simulated.quotes(part, cum_volume=True).columns for part in np.split(times, 20)]
    bid, ask, traded = (np.concatenate([p[k] for p in parts]) for k in ("bid", "ask", "cum_volume"))
    assert (bid < ask).all()
    assert np.abs(np.diff(bid)).max() < 0.08
    assert (np.diff(traded) >= 0).all()


def test_volume_has_a_daily_and_a_weekly_season():
    volume = market.volume_bars(20, 7 * 1440).columns["volume"].reshape(7, 24, -1).mean(axis=2)
    assert volume[:, 10].mean() > 2 * volume[:, 2].mean()
    assert volume[5:].mean() / volume[:5].mean() == pytest.approx(0.6, abs=0.05)
