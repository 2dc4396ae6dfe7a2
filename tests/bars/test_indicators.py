import numpy as np
import pytest
import talib

from tests.bars.market import walk, windows
from tickvane.tasks.bars.features import UNIT_FREE
from tickvane.tasks.bars.indicators import INDICATORS, WARM_UP

BARS = walk(1, 500, seed=1)
OPEN, HIGH, LOW, CLOSE, VOLUME = BARS.columns.values()
SETTLED = 250
"""TA-Lib starts MACD and directional movement otherwise, which has died away by this bar."""


def reference():
    upper, _, lower = talib.BBANDS(CLOSE, 20)
    macd, signal, histogram = talib.MACD(CLOSE)
    stochastic_k, stochastic_d = talib.STOCHF(HIGH, LOW, CLOSE, 9, 3)
    return BARS.columns | {
        "percent_change": talib.ROC(CLOSE, 1),
        **{f"sma{period}": talib.SMA(CLOSE, period) for period in (5, 10, 20, 60)},
        **{f"ema{period}": talib.EMA(CLOSE, period) for period in (12, 26)},
        "macd": macd,
        "macd_signal": signal,
        "macd_histogram": histogram,
        "rsi14": talib.RSI(CLOSE, 14),
        "stochastic_k9": stochastic_k,
        "stochastic_d9": stochastic_d,
        "williams_r14": talib.WILLR(HIGH, LOW, CLOSE, 14),
        "cci20": talib.CCI(HIGH, LOW, CLOSE, 20),
        "bollinger_upper": upper,
        "bollinger_lower": lower,
        "atr14": talib.ATR(HIGH, LOW, CLOSE, 14),
        "momentum10": talib.MOM(CLOSE, 10),
        "obv_change20": talib.MOM(talib.OBV(CLOSE, VOLUME), 20),
        "mfi14": talib.MFI(HIGH, LOW, CLOSE, VOLUME, 14),
        "plus_di14": talib.PLUS_DI(HIGH, LOW, CLOSE, 14),
        "minus_di14": talib.MINUS_DI(HIGH, LOW, CLOSE, 14),
        "adx14": talib.ADX(HIGH, LOW, CLOSE, 14),
    }


def unit_free_reference():
    plain = reference()
    atr, previous = plain["atr14"], np.roll(CLOSE, 1)
    index = np.arange(len(CLOSE))
    return {
        **{name: (plain[name] - CLOSE) / atr for name in ("open", "high", "low", "close")},
        "volume": np.log(VOLUME / talib.SMA(VOLUME, 20)),
        "gap": (OPEN - previous) / atr,
        "move": (CLOSE - previous) / atr,
        **{f"above_sma{n}": (CLOSE - plain[f"sma{n}"]) / atr for n in (5, 20, 60)},
        "macd": plain["macd"] / atr,
        "macd_histogram": plain["macd_histogram"] / atr,
        "rsi14": plain["rsi14"] / 100,
        "range": (HIGH - LOW) / atr,
        "below_high11": (talib.MAX(HIGH, 11) - CLOSE) / atr,
        "above_low11": (CLOSE - talib.MIN(LOW, 11)) / atr,
        "since_high11": (index - talib.MAXINDEX(HIGH, 11)) / 10,
        "since_low11": (index - talib.MININDEX(LOW, 11)) / 10,
    }


def test_there_are_29_indicators():
    assert len(set(INDICATORS)) == 29


@pytest.mark.parametrize("name", INDICATORS)
def test_indicator_matches_ta_lib(name):
    start = SETTLED if "macd" in name or "di14" in name or name == "adx14" else WARM_UP - 1
    ours = windows(BARS, "indicators")[start - WARM_UP + 1 :, -1, INDICATORS.index(name)]
    np.testing.assert_allclose(ours, reference()[name][start:], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", UNIT_FREE)
def test_unit_free_feature_matches_ta_lib(name):
    ours = windows(BARS, "unit_free")[SETTLED - WARM_UP + 1 :, -1, UNIT_FREE.index(name)]
    np.testing.assert_allclose(ours, unit_free_reference()[name][SETTLED:], rtol=1e-5, atol=1e-6)


def test_a_window_holds_earlier_bars_oldest_first():
    np.testing.assert_allclose(windows(BARS, "indicators")[-1, :, 3], CLOSE[-30:], rtol=1e-6)
    distances = (HIGH[-30:] - CLOSE[-1]) / reference()["atr14"][-1]
    np.testing.assert_allclose(windows(BARS, "unit_free")[-1, :, 1], distances, rtol=1e-5)


def test_unit_free_features_ignore_the_price_level_and_the_unit_of_volume():
    other = walk(1, 500, seed=1)
    for name, column in other.columns.items():
        column *= 1e-3 if name == "volume" else 2500
    np.testing.assert_allclose(windows(other, "unit_free"), windows(BARS, "unit_free"), atol=1e-5)


def test_streams_that_start_on_different_days_come_to_agree():
    late, early = windows(BARS[200:], "indicators")[-1], windows(BARS, "indicators")[-1]
    np.testing.assert_allclose(late, early, rtol=1e-5, atol=1e-6)
