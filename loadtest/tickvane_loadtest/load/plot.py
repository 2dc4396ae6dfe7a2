"""A load test as one picture: throughput as bars, and latency by percentile."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, ScalarFormatter

from tickvane_loadtest.load.report import Summary
from tickvane_loadtest.load.trial import PERCENTILES

_OURS, _OTHERS, _LIMITS = "#1f6feb", "#8b949e", "#d8dee4"


def plot(summaries: list[Summary], out: Path) -> None:
    backlog = [summary for summary in summaries if summary.mode == "backlog"]
    steady = [summary for summary in summaries if summary.mode == "steady"]
    layout = [["backlog"] * 2] * bool(backlog) + [["committed", "uncommitted"]] * bool(steady)
    figure = Figure(figsize=(10, 4 * len(layout)), layout="constrained")
    panels = figure.subplot_mosaic([list(row) for row in layout])
    if backlog:
        _throughput(panels["backlog"], backlog)
    if steady:
        _latency(panels["committed"], steady, "committed")
        _latency(panels["uncommitted"], steady, "uncommitted")
        panels["committed"].legend(frameon=False, fontsize="small")
    for axes in panels.values():
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(out, dpi=130)


def _throughput(axes: Axes, rows: list[Summary]) -> None:
    rates = [row.figures["per_cpu_second"] for row in rows]
    colours = [
        _OURS if row.title == "Tickvane" else _LIMITS if "limit" in row.title else _OTHERS
        for row in rows
    ]
    axes.bar_label(axes.barh(_labels(rows), rates, color=colours), fmt="{:,.0f}", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.set_title("Forecasts per CPU-second, on a backlog", loc="left")


def _latency(axes: Axes, rows: list[Summary], reader: str) -> None:
    ticks = [f"p{percentile}" for percentile in PERCENTILES]
    for label, row in zip(_labels(rows), rows, strict=True):
        axes.plot(ticks, [row.figures[f"{reader}_{tick}_ms"] for tick in ticks], "o-", label=label)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.set_title(f"Latency in ms, reading {reader}", loc="left")


def _labels(rows: list[Summary]) -> list[str]:
    varied = len({row.scenario for row in rows} - {None}) > 1
    return [
        f"{row.title}, {row.scenario}" if varied and row.scenario else row.title for row in rows
    ]
