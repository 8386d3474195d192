"""How true `record --latency` is on loops with known misses, and what it costs. It needs root."""

import json
import os
import re
import statistics
import subprocess
from pathlib import Path
from typing import Any

from measure import MEMLENS, ROOT, Command, output_of, show, verdict

SECONDS = 3
PAIRS = 21
# The true miss rate of each workload's threads, from how it is built. That of the 4 MB chase
# depends on what else uses the L3 cache, so its own time for a step is printed beside it.
TRUTH = {
    "chase-16k": [0.0],
    "chase-256k": [0.0],
    "chase-4m": [0.0],
    "chase": [1.0],
    "chase-huge": [1.0],
    "random": [1.0],
    "quarter": [0.25],
    "scan": [0.0],
    "stride": [1.0],
    "threads": [0.0, 1.0],
}


def record(program: Path, *options: str) -> Command:
    return [MEMLENS, "record", *options, "-o", program.with_suffix(".data"), "--", program]


def measure(program: Path, workload: str) -> tuple[float, list[Any]]:
    """The program's own ns for a step, and the rows of its loops by thread."""
    own = output_of(*record(program, "--latency"), workload, SECONDS)
    view = "--by", "function,thread", "--format", "json"
    report = json.loads(output_of(MEMLENS, "report", program.with_suffix(".data"), *view))
    rows = [row for row in report["rows"] if re.match("chase|gather|stride", row["function"])]
    return float(own.split()[0]), sorted(rows, key=lambda row: row["miss_rate"] or 0)


def check_miss_rates(program: Path, machine: str) -> None:
    for workload, truths in TRUTH.items():
        own, rows = measure(program, workload)
        allowed = 0.12 if workload == "stride" else 0.03
        for row, truth in zip(rows, truths):
            rate = float("nan") if row["miss_rate"] is None else row["miss_rate"]
            print(
                f"{workload}, {machine}, {own:.1f} ns a step: {rate:.1%} of {row['loads']} loads "
                f"miss, truly {truth:.0%}, target within {100 * allowed:.0f} points: "
                f"{verdict(abs(rate - truth) <= allowed)}",
                flush=True,
            )
        if workload in ("chase", "chase-huge") and machine == "idle":
            latency, walk = rows[0]["metrics"]["load_latency"]["mean"], rows[0]["page_walk"]
            ratio, each_second = (latency + walk) / own, rows[0]["loads"] / SECONDS
            print(
                f"{workload}: {latency:.0f} ns and a page walk of {walk:.0f} are {ratio:.2f} of a "
                f"step, target 0.8 to 1.2: {verdict(0.8 <= ratio <= 1.2)}\n"
                f"{workload}: {each_second:.0f} timed loads a second, target 15000: "
                f"{verdict(each_second >= 15000)}"
            )


def check_busy_machine(program: Path) -> None:
    command = [str(program), "chase-256k", "1000"]
    others = [subprocess.Popen(command) for _ in range(len(os.sched_getaffinity(0)))]
    try:
        check_miss_rates(program, "all CPUs busy")
    finally:
        for other in others:
            other.kill()
            other.wait()


def check_overhead(program: Path) -> None:
    """Compares the program's own time for a step, so that the recorder's start does not count."""
    for workload in "chase-16k", "chase-256k":
        both = record(program, "--latency"), [program]
        pairs = [[float(output_of(*each, workload, 1)) for each in both] for _ in range(PAIRS)]
        timed, alone = sorted(pairs, key=lambda pair: pair[0] / pair[1])[PAIRS // 2]
        show(f"a billion steps of {workload} with --latency", timed, "alone", alone, 1.06)


def check_burst_lengths(program: Path) -> None:
    lengths = []
    for workload in "chase", "random", "chase-16k":
        debug = "env", "G_MESSAGES_DEBUG=all"
        log = output_of(*debug, *record(program, "--latency"), workload, SECONDS)
        lengths += [int(ns) / 1000 for ns in re.findall(r"burst of (\d+) ns", log)]
    print(
        f"{len(lengths)} bursts: median {statistics.median(lengths):.0f} us, 99th percentile "
        f"{statistics.quantiles(lengths, n=100)[-1]:.0f}, longest {max(lengths):.0f}, and "
        f"{sum(each > 150 for each in lengths)} over the target of 150: "
        f"{verdict(max(lengths) <= 150)}"
    )


def latency(scratch: Path) -> None:
    program = scratch / "known_misses"
    source = ROOT / "tests/fixtures/known_misses.c"
    output_of("cc", "-O2", "-g", "-pthread", source, "-o", program)
    check_miss_rates(program, "idle")
    check_busy_machine(program)
    check_overhead(program)
    check_burst_lengths(program)
