"""A bar chart of each tool's time, with a panel for each workload."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import markdown
from benchmarks.catalogue import WORKLOADS
from benchmarks.targets import Results

MAX_COLUMN_COUNT = 3
GLMKIT_COLOR, PEER_COLOR = "#0072B2", "#B0B0B0"


def save_chart(results: Results, scale: float, path: Path) -> None:
    grid_width, grid_height = min(len(results), MAX_COLUMN_COUNT), math.ceil(len(results) / MAX_COLUMN_COUNT)
    figure = Figure(figsize=(4 * grid_width, 1.9 * grid_height + 0.3), layout="constrained")
    for index, (name, measurements) in enumerate(results.items(), start=1):
        ax = figure.add_subplot(grid_height, grid_width, index)
        tools = sorted(measurements, key=lambda tool: measurements[tool].seconds or math.inf)
        ranked = [measurements[tool] for tool in tools]
        colors = [GLMKIT_COLOR if tool == "glmkit" else PEER_COLOR for tool in tools]
        bars = ax.barh(tools, [result.seconds or 0 for result in ranked], color=colors)
        ax.bar_label(bars, [result.failure or markdown.format_duration(result.seconds) for result in ranked], padding=3)
        row_count = WORKLOADS[name].scale_row_count(scale)
        ax.set_title(f"{name}, {row_count:,} rows" if row_count else name, loc="left", fontsize="medium")
        ax.margins(x=0.3)
        ax.set_xticks([])
        ax.invert_yaxis()
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Time; each panel has its own scale", fontsize="small")
    figure.savefig(path, dpi=130)
