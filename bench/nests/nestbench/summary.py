"""The results as text. A ratio is the speed of the output over that of the input."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from statistics import geometric_mean, median

from nestbench.results import MUCH_SLOWER, SLOWER, Record, Timing

Records = Mapping[str, Record]
_QUANTILES = {"min": 0, "1%": 0.01, "10%": 0.1, "median": 0.5, "90%": 0.9, "max": 1}
_COSTS: dict[str, Callable[[Record], float]] = {
    "Translation, processor seconds": lambda record: record.translation_seconds,
    "Lines of output": lambda record: record.output_lines,
    "gcc on the output, processor seconds": lambda record: record.gcc_seconds,
}


def summarize(records: Records, worst_count: int) -> str:
    failed = {name: record for name, record in records.items() if record.error}
    sound = {name: record for name, record in records.items() if not record.error}
    unchanged = sum(record.is_unchanged for record in sound.values())
    untimed = sum(not record.is_unchanged and not record.timings for record in sound.values())
    lines = [
        f"{len(records)} nests: {len(sound) - unchanged - untimed} timed, {untimed} not timed yet, "
        f"{len(failed)} failed, {unchanged} left unchanged by polygen (these have no ratio)"
    ]
    for threads in sorted({timing.threads for record in sound.values() for timing in record.timings}):
        timings = {name: [t for t in record.timings if t.threads == threads] for name, record in sound.items()}
        changed = {name: found for name, found in timings.items() if found and not sound[name].is_unchanged}
        lines += ["", f"== {threads} thread{'s' * (threads > 1)} =="]
        lines += _describe_ratios(changed, unchanged, len(failed), worst_count) if changed else []
        lines += _describe_respellings(sound, timings, worst_count)
    for title, cost in _COSTS.items() if sound else ():
        costs = {name: cost(record) for name, record in sound.items()}
        lines += ["", f"{title}: median {median(costs.values()):g}"]
        lines += [f"  {costs[name]:7g}  {name}" for name in sorted(costs, key=lambda name: -costs[name])[:5]]
    lines += [f"\nFAILED {name}: {record.error}" for name, record in failed.items()]
    return "\n".join(lines)


def _describe_ratios(timings: Mapping[str, list[Timing]], unchanged: int, failed: int, count: int) -> Iterator[str]:
    worst = {name: min(found, key=lambda timing: timing.ratio) for name, found in timings.items()}
    good = sum(timing.ratio >= SLOWER for timing in worst.values())
    total = len(worst) + unchanged + failed
    yield f"At least {SLOWER}x at every shape: {good} of {len(worst)} timed nests ({good / len(worst):.1%})"
    yield f"  with the unchanged as 1x and the failed as misses: {(good + unchanged) / total:.1%} of {total}"
    yield f"Under {MUCH_SLOWER}x at some shape: {sum(timing.ratio < MUCH_SLOWER for timing in worst.values())}"
    rows = defaultdict(list)
    for name, found in timings.items():
        family = name.partition("/")[0]
        rows[f"{family}, worst shape"].append(worst[name].ratio)
        for timing in found:
            rows[f"{family}, all shapes"].append(timing.ratio)
            rows[f"shape {timing.shape.partition('-')[0]}"].append(timing.ratio)
    yield "\n" + " " * 24 + "".join(f"{title:>8}" for title in ["count", f"<{SLOWER}", *_QUANTILES, "geomean"])
    for title, ratios in sorted(rows.items()):
        figures = [sorted(ratios)[round(share * (len(ratios) - 1))] for share in _QUANTILES.values()]
        counts = f"{len(ratios):8}{sum(ratio < SLOWER for ratio in ratios):8}"
        yield f"{title:24}{counts}" + "".join(f"{figure:8.2f}" for figure in [*figures, geometric_mean(ratios)])
    yield "\nThe worst nests, each at its worst shape:"
    for name, timing in sorted(worst.items(), key=lambda item: item[1].ratio)[:count]:
        sizes = " ".join(f"{extent}={size}" for extent, size in timing.sizes.items())
        seconds = f"{timing.input_seconds * 1e6:.4g} -> {timing.output_seconds * 1e6:.4g} us"
        yield f"  {timing.ratio:5.2f}x  {name}  {timing.shape} ({sizes})  {seconds}"


def _describe_respellings(records: Records, timings: Mapping[str, list[Timing]], count: int) -> Iterator[str]:
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for name, found in timings.items():
        for timing in found:
            if timing.shape == "square":
                groups[records[name].group][name] = timing.output_seconds
    shares = sorted(
        (min(seconds.values()) / seconds[name], name, min(seconds, key=seconds.__getitem__))
        for seconds in groups.values()
        if len(seconds) > 1
        for name in seconds
    )
    if shares:
        others = median(share for share, name, best in shares if name != best)
        yield (
            f"\nSpeed of {len(shares)} respellings as a share of the best of their group, at the square shape:"
            f" median {median(share for share, _, _ in shares):.0%} ({others:.0%} without the best themselves)"
        )
        yield from (f"  {share:5.0%}  {name}  (best: {best.partition('-')[2]})" for share, name, best in shares[:count])
