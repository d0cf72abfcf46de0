"""Markdown on standard output."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row is printed as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def count(value: float) -> str:
    """To three figures, which is more than two runs share."""
    return f"{float(f'{value:.3g}'):,.0f}"


def times(ratio: float) -> str:
    return f"{ratio:,.1f}"


def span(ratios: Sequence[float], decimals: int = 1) -> str:
    return f"{min(ratios):,.{decimals}f} to {max(ratios):,.{decimals}f}"


def rounds_at(usual: int, scale: float) -> int:
    """A shorter run has fewer rounds too."""
    return max(1, round(usual * min(scale, 1)))


def rows_of_rounds(
    rounds: Sequence[dict[str, float]], ratio: Callable[[dict[str, float], str], float], decimals: int = 1
) -> Iterator[list[str]]:
    """For each name that a round gives a rate: the median rate, then the median ratio and its span."""
    for name in rounds[0]:
        ratios = [ratio(rates, name) for rates in rounds]
        typical = median(rates[name] for rates in rounds)
        yield [name, count(typical), f"{median(ratios):,.{decimals}f}", span(ratios, decimals)]


def percent(share: float, decimals: int = 0) -> str:
    return f"{share:.{decimals}%}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.2f}"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    java = "no Java"
    if shutil.which("java"):
        java = subprocess.run(["java", "--version"], capture_output=True, text=True).stdout.splitlines()[0]
    packages = ", ".join(
        f"{name} {version(name)}"
        for name in ("numba", "confluent-kafka", "river", "vowpalwabbit", "lightgbm")
    )
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {platform.system()}; "
        f"Python {platform.python_version()}, {packages}; {java}."
    )
