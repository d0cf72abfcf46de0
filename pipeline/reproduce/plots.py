"""Draws the detectors' trade between delay and false alarms."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from matplotlib.figure import Figure

from awoe.pipeline.evaluate.plots import save_figure
from awoe.pipeline.reproduce import sweep


def plot_sweep(path: Path, points: Sequence[sweep.Point]) -> None:
    """Lines join each detector's frontier. Crosses are points at which a change was missed."""
    figure = Figure(figsize=(9, 7), layout="constrained")
    for number, ((name, measure), change) in enumerate(product(sweep.MEASURES.items(), sweep.CHANGES), 1):
        axes = figure.add_subplot(len(sweep.MEASURES), len(sweep.CHANGES), number)
        for colour, detector in enumerate(sweep.DETECTORS):
            line = [
                (point.mean_delay, measure(point))
                for point in sweep.frontier(points, change, detector, measure)
            ]
            axes.plot(*zip(*line, strict=True), label=detector, color=f"C{colour}")
            for point in points:
                if (point.change, point.detector) == (change, detector):
                    axes.plot(
                        point.mean_delay, measure(point), "x" if point.missed else ".", color=f"C{colour}"
                    )
        axes.set_yscale("symlog", linthresh=1)
        axes.set(
            title=f"{change} rise in error", xlabel="mean delay (records)", ylabel=name, ylim=(-0.2, None)
        )
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    save_figure(figure, path)
