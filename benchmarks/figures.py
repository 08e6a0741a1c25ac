"""Results, as a table and as a chart."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape

HEADING = "| Work | Unit | Agent-Reach | Compared with | Ratio |\n|---|---|--:|--:|--:|"


@dataclass
class Figure:
    work: str
    unit: str
    ours: float
    other_name: str = ""
    other: float | None = None

    @property
    def ratio(self) -> float:
        """Above 1, we are better: more of a rate, or less of anything else."""
        assert self.other is not None
        return self.ours / self.other if self.unit.endswith("/s") else self.other / self.ours

    def row(self) -> str:
        compared = "|" if self.other is None else f"{self.other_name} {_number(self.other)} | {self.ratio:.2f}"
        return f"| {self.work} | {self.unit} | {_number(self.ours)} | {compared} |"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def in_turn(rounds: int, sides: Mapping[str, Callable[[], dict[str, float]]]) -> dict[str, dict[str, float]]:
    """Run the sides one after the other, `rounds` times, and take the median of each thing they measure."""
    turns = [{name: run() for name, run in sides.items()} for _ in range(rounds)]
    return {
        name: {key: statistics.median(turn[name][key] for turn in turns) for key in first}
        for name, first in turns[0].items()
    }


def chart(figures: list[Figure]) -> str:
    shown = [f for f in figures if f.unit.endswith("/s") and f.other_name in ("FastMCP", "DBOS", "Procrastinate")]
    left, scale, height = 400, 330 / max(f.ratio for f in shown), 26 * len(shown) + 50
    parts = [f'<rect width="900" height="{height}" fill="#fff"/>']
    for index, figure in enumerate(shown):
        top, width = 12 + 26 * index, figure.ratio * scale
        parts += [
            f'<text x="{left - 8}" y="{top + 14}" text-anchor="end">{escape(figure.work)}</text>',
            f'<rect x="{left}" y="{top}" width="{width:.0f}" height="19" rx="2" fill="#6366f1"/>',
            f'<text x="{left + width + 6:.0f}" y="{top + 14}">{figure.ratio:.1f}× {figure.other_name}</text>',
        ]
    for times, label in ((1, "the peer"), (2, "2×")):
        x = round(left + times * scale)
        parts.append(f'<path d="M{x} 6V{height - 32}" stroke="#111" stroke-dasharray="3 3"/>')
        parts.append(f'<text x="{x}" y="{height - 16}" text-anchor="middle">{label}</text>')
    style = 'font-family="sans-serif" font-size="13" fill="#111"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}" {style}>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
