"""How true `record --latency` is, and what it costs. It needs root."""

import json
import os
import statistics
import subprocess
from pathlib import Path
from typing import Any

from measure import MEMLENS, ROOT, output_of, show, verdict

SECONDS = 3
# The true miss rate of each workload's threads, from how it is built.
TRUTH = {
    "chase-16k": [0.0],
    "chase-256k": [0.0],
    "chase": [1.0],
    "chase-huge": [1.0],
    "random": [1.0],
    "quarter": [0.25],
    "scan": [0.0],
    "stride": [1.0],
    "threads": [0.0, 1.0],
}


def measure(program: Path, workload: str) -> tuple[float, list[Any], str]:
    """The program's own ns for a step, the rows of its loops by thread, and the report's notes."""
    data = program.with_suffix(".data")
    own = output_of(MEMLENS, "record", "--latency", "-o", data, "--", program, workload, SECONDS)
    report = json.loads(
        output_of(MEMLENS, "report", data, "--by", "function,thread", "--format", "json")
    )
    loops = "chase", "gather", "stride"
    rows = [row for row in report["rows"] if row["function"].startswith(loops)]
    rows.sort(key=lambda row: row["miss_rate"] or 0)
    return float(own.split()[0]), rows, " ".join(report["notes"])


def check_miss_rates(program: Path) -> None:
    for workload, truths in TRUTH.items():
        own, rows, _ = measure(program, workload)
        for row, truth in zip(rows, truths):
            rate = row["miss_rate"] if row["loads"] else float("nan")
            print(
                f"{workload}: {rate:.1%} of {row['loads']} loads miss, truly {truth:.0%}, "
                f"target within 5 points: {verdict(abs(rate - truth) <= 0.05)}",
                flush=True,
            )
        if workload == "chase-huge" and rows[0]["loads"]:
            ratio = rows[0]["metrics"]["load_latency"]["p50"] / own
            print(
                f"{workload}: the median is {ratio:.2f} of its own {own:.0f} ns a step, "
                f"target 0.6 to 1.1: {verdict(0.6 <= ratio <= 1.1)}"
            )


def check_busy_machine(program: Path) -> None:
    command = [str(program), "chase-4m", str(10 * SECONDS)]
    others = [subprocess.Popen(command) for _ in range(len(os.sched_getaffinity(0)))]
    try:
        _, rows, notes = measure(program, "chase-16k")
    finally:
        for other in others:
            other.kill()
            other.wait()
    rate, says = rows[0]["miss_rate"] or 0, "could not be timed" in notes
    print(
        f"chase-16k beside other work: {rate:.1%} of {rows[0]['loads']} loads miss"
        f"{', and the report says that loads could not be timed' if says else ''}: "
        f"{verdict(rate < 0.05 or says)}"
    )


def check_cost(program: Path) -> None:
    """Compares the program's own time for a step, so that the recorder's start does not count."""
    alone, timer, timed, rates = [], [], [], []
    record = MEMLENS, "record", "--backend", "timer", "-o", program.with_suffix(".data"), "--"
    for _ in range(5):
        alone.append(float(output_of(program, "chase-16k", SECONDS)))
        timer.append(float(output_of(*record, program, "chase-16k", SECONDS)))
        own, rows, _ = measure(program, "chase-16k")
        timed.append(own)
        rates.append(rows[0]["loads"] / SECONDS)
    step = statistics.median(timed)
    show("a billion steps with --latency", step, "alone", statistics.median(alone), 1.1)
    show("a billion steps with --latency", step, "the timer only", statistics.median(timer), None)
    rate = statistics.median(rates)
    print(f"{rate:.0f} timed loads a second, target 3000: {verdict(rate >= 3000)}")


def latency(scratch: Path) -> None:
    program = scratch / "known_misses"
    source = ROOT / "tests/fixtures/known_misses.c"
    output_of("cc", "-O2", "-g", "-pthread", source, "-o", program)
    check_miss_rates(program)
    check_busy_machine(program)
    check_cost(program)
