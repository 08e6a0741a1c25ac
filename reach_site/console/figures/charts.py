"""The geometry of the charts, which templates draw as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

HEIGHT = 100
_STEP = 10  # The width of one column.


@dataclass
class Series:
    label: str
    tone: str
    values: Sequence[float | None]
    path: str = ""


@dataclass
class Chart:
    title: str
    kind: str
    series: list[Series]
    y_labels: list[str]
    x_labels: list[str]
    columns: list[tuple[int, str]]  # Where each starts, and what pointing at it says.

    @property
    def width(self) -> int:
        return _STEP * len(self.columns)

    @property
    def is_empty(self) -> bool:
        return not any(value for series in self.series for value in series.values)


def _round_up(value: float) -> float:
    """The next round number whose half is whole too."""
    power = 10 ** math.floor(math.log10(max(value, 1)))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value and step * power % 2 == 0)


def _chart(
    title: str, kind: str, times: list[datetime], series: list[Series], top: float, show: Callable[[Any], str]
) -> Chart:
    tips = [
        f"{time:%H:%M} UTC: " + ", ".join(f"{each.label} {show(each.values[n])}" for each in series)
        for n, time in enumerate(times)
    ]
    return Chart(
        title,
        kind,
        series,
        [show(top), show(top / 2), "0"],
        [f"{times[0]:%H:%M}", f"{times[len(times) // 2]:%H:%M}", f"{times[-1]:%H:%M} UTC"],
        [(n * _STEP, tip) for n, tip in enumerate(tips)],
    )


def bars(title: str, times: list[datetime], series: list[Series], show: Callable[[Any], str]) -> Chart:
    """Stacked, the first series at the bottom."""
    top = _round_up(max(sum(each.values[n] or 0 for each in series) for n in range(len(times))))
    floors = [float(HEIGHT)] * len(times)
    for each in series:
        for n, value in enumerate(each.values):
            if value:
                height = max(1.5, HEIGHT * value / top)  # One failure among thousands stays visible.
                each.path += f"M{n * _STEP + 1.5} {floors[n]:.1f}v{-height:.1f}h{_STEP - 3}v{height:.1f}z"
                floors[n] -= height
    return _chart(title, "bar", times, series, top, show)


def lines(title: str, times: list[datetime], series: list[Series], show: Callable[[Any], str]) -> Chart:
    """A value of None leaves a gap."""
    top = _round_up(max(value or 0 for each in series for value in each.values))
    for each in series:
        for n, value in enumerate(each.values):
            if value is not None:
                joined = n and each.values[n - 1] is not None
                each.path += f"{'L' if joined else 'M'}{(n + 0.5) * _STEP} {HEIGHT * (1 - value / top):.1f}h0"
    return _chart(title, "curve", times, series, top, show)
