"""Taking samples in turns, and wording them as rows of a table."""

import statistics
from collections.abc import Callable, Mapping
from typing import TypeVar

OURS = "ours"
HEADING = "| Work | Ours | Beside | Ours is | Must reach |\n|---|---|---|---|---|"
Sample = TypeVar("Sample")
Samples = Mapping[str, list[float]]


def in_turns(rounds: int, contenders: Mapping[str, Callable[[], Sample]]) -> dict[str, list[Sample]]:
    """Each round starts with the next contender, so that drift falls on all alike. One more warms up."""
    names = list(contenders)
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    for number in range(rounds + 1):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(contenders[name]())
    return {name: taken[1:] for name, taken in samples.items()}


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"


def summary(values: list[float], unit: str = "") -> str:
    """The median, with the first and third quartiles."""
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{figure(median)}{unit} ({figure(low)}–{figure(high)})"


def verdict(goal: str, holds: bool) -> str:
    return f"{goal}: {'holds' if holds else '**missed**'}"


def row(work: str, unit: str, samples: Samples, standing: str, must: str) -> str:
    peers = "; ".join(f"{name} {summary(values)}" for name, values in samples.items() if name != OURS)
    return f"| {work} | {summary(samples[OURS], f' {unit}')} | {peers} | {standing} | {must} |"


def race(work: str, unit: str, samples: Samples, rival: str, must: float) -> str:
    """Ours must be `must` times as fast as `rival`. A unit that ends in /s is a rate, and any other a time."""
    ours = statistics.median(samples[OURS])
    ratios = {name: statistics.median(values) / ours for name, values in samples.items() if name != OURS}
    speeds = {name: 1 / ratio if unit.endswith("/s") else ratio for name, ratio in ratios.items()}
    standing = "; ".join(f"{speed:.2f}×" for speed in speeds.values()) + " as fast"
    return row(work, unit, samples, standing, verdict(f"{must:g}× {rival}", speeds[rival] >= must))
