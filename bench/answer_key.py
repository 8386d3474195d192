"""Checks the findings against programs whose cause of slowness is known: whether the first finding
names that cause, and whether the predicted gain is the measured one.

MEMLENS_BENCH_ONLY=list_walk,gather runs only those programs of bench/answer_key."""

import dataclasses
import json
import os
import re
import statistics
from pathlib import Path
from typing import Optional

from measure import MEMLENS, ROOT, ROUNDS, output_of, quiet_output_of, verdict

MODES = ("slow", "fixed", "cached")
CONTROL = "none"  # The cause of a program that does not wait for memory.
GAIN_TOLERANCE = 0.10
COLUMNS = "{:<25}{:<18}{:<18}{:>10}{:>11}{:>11}  {}"


@dataclasses.dataclass
class Result:
    cause: str
    kinds: list[str]  # Of the findings, in the report's order.
    predicted_gain: Optional[float]
    true_gain: float
    saved_by_fix: float

    def cause_is_right(self) -> bool:
        if self.cause == CONTROL:
            return all(kind == "not_memory" for kind in self.kinds)
        accepted = {self.cause, "streaming"} if self.cause == "bandwidth" else {self.cause}
        return bool(self.kinds) and self.kinds[0] in accepted

    def gain_is_right(self) -> bool:
        if self.predicted_gain is None:
            return False
        return abs(self.predicted_gain - self.true_gain) <= GAIN_TOLERANCE


def chosen_sources() -> list[Path]:
    sources = {path.stem: path for path in sorted((ROOT / "bench" / "answer_key").glob("*.c"))}
    only = os.environ.get("MEMLENS_BENCH_ONLY")
    names = only.split(",") if only else list(sources)
    for name in names:
        if name not in sources:
            raise SystemExit(f"no program is called '{name}': choose from {', '.join(sources)}")
    return [sources[name] for name in names]


def cause_of(source: Path) -> str:
    match = re.search(r"^// Cause: (\w+)$", source.read_text(), re.MULTILINE)
    if not match:
        raise SystemExit(f"{source} has no line '// Cause: KIND'")
    return match[1]


def examine(source: Path, scratch: Path) -> Result:
    program, recording = scratch / source.stem, scratch / f"{source.stem}.data"
    output_of("gcc", "-O2", "-g", "-pthread", "-o", program, source)
    # Each run prints the start and the end of its measured part, and the CPU seconds between them.
    rounds = [[float(output_of(program, mode).split()[2]) for mode in MODES] for _ in range(ROUNDS)]
    slow, fixed, cached = (statistics.median(runs) for runs in zip(*rounds))
    record = [MEMLENS, "record", "--backend", "timer", "--latency", "-o", recording]
    start, end, _ = quiet_output_of(*record, "--", program, "slow").split()
    view = "--time", f"{start}-{end}", "--format", "json"
    report = json.loads(quiet_output_of(MEMLENS, "report", recording, *view))
    kinds = [finding["kind"] for finding in report["findings"]]
    predicted_gain = report["total"].get("gain")
    return Result(cause_of(source), kinds, predicted_gain, 1 - cached / slow, 1 - fixed / slow)


def show_result(name: str, result: Result) -> None:
    gains = (result.predicted_gain, result.true_gain, result.saved_by_fix)
    percents = ["-" if gain is None else f"{gain:.0%}" for gain in gains]
    found = result.kinds[0] if result.kinds else "-"
    checks = {"wrong cause": result.cause_is_right(), "wrong gain": result.gain_is_right()}
    errors = ", ".join(error for error, passed in checks.items() if not passed)
    print(COLUMNS.format(name, result.cause, found, *percents, errors).rstrip(), flush=True)


def show_share(what: str, outcomes: list[bool]) -> None:
    if outcomes:
        right, count = sum(outcomes), len(outcomes)
        met = verdict(10 * right >= 9 * count)
        print(f"{what}: {right} of {count} ({right / count:.0%}), target 9 in 10: {met}")


def answer_key(scratch: Path) -> None:
    sources = chosen_sources()
    titles = ("program", "cause", "first finding", "predicted", "true gain", "fix saves", "")
    print(COLUMNS.format(*titles).rstrip(), flush=True)
    results = []
    for source in sources:
        results.append(examine(source, scratch))
        show_result(source.stem, results[-1])
    show_share("right causes", [each.cause_is_right() for each in results if each.cause != CONTROL])
    controls = [each for each in results if each.cause == CONTROL]
    if controls:
        alarms = sum(not each.cause_is_right() for each in controls)
        met = verdict(alarms == 0)
        print(f"controls with a memory finding: {alarms} of {len(controls)}, target 0: {met}")
    show_share("gains within 10 points", [each.gain_is_right() for each in results])
