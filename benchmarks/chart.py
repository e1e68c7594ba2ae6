"""Draws the last `versus` run's times as `work/versus.png`."""

import json
from collections import defaultdict

from matplotlib.figure import Figure

from benchmarks.harness import RESULTS, WORK

TOPICS = ("word count", "sort", "index", "join", "dedupe", "secondary sort", "PageRank", "one line")
OURS, THEIRS = "#0b7285", "#adb5bd"


def main() -> None:
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for figure in map(json.loads, RESULTS.read_text().splitlines()):
        is_aside = any(word in figure["label"] for word in ("nodes", "replicas", "floor", "bare"))
        if figure["topic"] in TOPICS and figure["unit"] == "s" and not is_aside:
            times[figure["topic"]][figure["label"]] = figure["value"]
    heights = [len(bars) + 1 for bars in times.values()]
    chart = Figure(figsize=(8, sum(heights) * 0.24), layout="constrained")
    panels = chart.subplots(len(times), squeeze=False, height_ratios=heights)
    for [axes], (topic, bars) in zip(panels, times.items(), strict=True):
        names = sorted(bars, key=bars.get, reverse=True)
        colors = [OURS if name.startswith("howdah") else THEIRS for name in names]
        drawn = axes.barh(names, [bars[name] for name in names], color=colors)
        axes.bar_label(drawn, fmt="%.2f s", padding=3, fontsize=9)
        axes.set_title(topic, loc="left", fontsize=10, fontweight="bold", pad=2)
        axes.set(xticks=[], xlim=(0, 1.12 * max(bars.values())), frame_on=False)
        axes.tick_params(length=0, labelsize=9)
    chart.savefig(WORK / "versus.png", dpi=100)


if __name__ == "__main__":
    main()
