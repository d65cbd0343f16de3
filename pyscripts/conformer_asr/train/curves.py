"""Draws a run's curves."""

from collections.abc import Sequence
from pathlib import Path

from conformer_asr.base.outputs import atomic_file
from conformer_asr.train.points import Point

PANELS = {
    "Loss per token": {"loss": "training", "dev_ctc": "dev CTC", "dev_attention": "dev attention"},
    "Dev token errors": {"dev_errors": ""},
    "Learning rate": {"learning_rate": ""},
    "Gradient norm": {"gradient_norm": ""},
    "Seconds of audio per second": {"speed": ""},
}


def draw_curves(points: Sequence[Point], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import, and only the leader draws
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(12, 7))
    # Fixed margins, as a layout engine would draw everything twice.
    margins = {"left": 0.06, "right": 0.98, "top": 0.95, "bottom": 0.08, "hspace": 0.35, "wspace": 0.6}
    grid = figure.add_gridspec(2, 6, height_ratios=(3, 2), **margins)
    cells = (grid[0, :3], grid[0, 3:], grid[1, :2], grid[1, 2:4], grid[1, 4:])
    for cell, (title, lines) in zip(cells, PANELS.items(), strict=True):
        axes = figure.add_subplot(cell, xlabel="step", xlim=(0, 1.02 * max(1, points[-1]["step"])))
        axes.set_title(title, y=1)
        for key, label in lines.items():
            known = [point for point in points if key in point]
            axes.plot([point["step"] for point in known], [point[key] for point in known], ".-", ms=4, label=label)
        axes.locator_params(nbins=5)
        axes.grid(alpha=0.3)
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        if "loss" in lines:
            axes.legend(loc="upper right")
            # The first losses can be many times the rest, and would flatten them.
            later = [point[key] for point in points[len(points) // 10 :] for key in lines if key in point]
            axes.set_ylim(top=1.2 * max(later, default=1) or 1)
        if "dev_errors" in lines:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=90)
