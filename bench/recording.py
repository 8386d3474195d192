"""What recording costs."""

import os
import pty
import sys
import time
from pathlib import Path

from measure import MEMLENS, ROOT, Command, output_of, run, run_in_turn, show


def own_cpu_seconds(recorder: list[object], scratch: Path) -> float:
    """The shell's `times` gives the workload's part, which is taken off."""
    shop, times = ROOT / "build/examples/shop", scratch / "times"
    total = run(
        [*recorder, "--", "bash", "-c", f"for i in 1 2 3 4; do {shop}; done; times > {times}"], 1
    )
    parts = (word.rstrip("s").split("m") for word in times.read_text().split())
    return total.cpu_seconds - sum(int(minutes) * 60 + float(seconds) for minutes, seconds in parts)


def record(scratch: Path) -> None:
    os.environ["HOME"] = str(scratch)  # Both keep binaries there.
    ours: list[object] = [
        MEMLENS,
        "record",
        "--backend",
        "timer",
        "--period",
        50000,
        "-o",
        scratch / "a",
    ]
    perf: list[object] = [
        "perf",
        "record",
        "-e",
        "cpu-clock",
        "-c",
        50000,
        "-k",
        "mono",
        "--sample-cpu",
        "--user-regs",
        "-o",
        scratch / "b",
    ]
    show(
        "record -- true",
        run([*ours, "--", "true"], 9).seconds,
        "perf record",
        run([*perf, "--", "true"], 9).seconds,
        0.25,
    )
    medians = [sorted(own_cpu_seconds(each, scratch) for _ in range(3))[1] for each in (ours, perf)]
    show("recorder CPU", medians[0], "perf record", medians[1], 1)


def allocs(scratch: Path) -> None:
    source = scratch / "unit.cc"
    source.write_text(
        '#include <regex>\nbool f(char *s) { return std::regex_match(s, std::regex("a*")); }\n'
    )
    os.environ["PYTHONMALLOC"] = "malloc"
    script = "for _ in range(3): d = {str(i): [i] for i in range(500_000)}"
    workloads: list[tuple[Command, float]] = [
        (["g++", "-O2", "-c", source, "-o", scratch / "unit.o"], 1.10),
        ([sys.executable, "-c", script], 1.25),
    ]
    options: list[list[str]] = [["--allocs"], ["--alloc-min", "4K"], []]
    for command, target in workloads:
        recorders: list[Command] = [
            [MEMLENS, "record", "--no-cache", "-o", scratch / str(i), *each, "--", *command]
            for i, each in enumerate(options)
        ]
        *followed, plain = run_in_turn(recorders, 21)  # Single runs vary by a tenth.
        if "were dropped" in output_of(MEMLENS, "report", scratch / "0"):
            raise SystemExit("allocations were dropped, so their time means nothing")
        for each, ours in zip(options, followed):
            what = f"record {' '.join(each)} -- {Path(str(command[0])).name}"
            show(what, ours.seconds, "record", plain.seconds, target)
            show("  CPU, with the recorder's", ours.cpu_seconds, "record", plain.cpu_seconds, None)


def marks(scratch: Path) -> None:
    program = scratch / "marks"
    output_of("cc", "-O2", "-I", ROOT / "include", ROOT / "bench/marks.c", "-o", program)
    lines = output_of(MEMLENS, "record", "--no-cache", "-o", scratch / "a", "--", program).split()
    if "dropped" in output_of(MEMLENS, "report", scratch / "a"):
        raise SystemExit("marks were dropped, so their time means nothing")
    show("a million pairs of marks", float(lines[0]), "enable and disable", float(lines[1]), 0.1)


def top(scratch: Path) -> None:
    """The viewer and its recorder together, over a busy command."""
    os.environ["TERM"] = "xterm"
    pid, terminal = pty.fork()
    if not pid:
        busy = f"while :; do {ROOT}/build/examples/shop; done"
        os.execv(MEMLENS, [str(MEMLENS), "top", "--", "sh", "-c", busy])
    marks = []
    for seconds in 12, 20:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            os.read(terminal, 65536)
        family = [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        stats = [Path(f"/proc/{each}/stat").read_text().split() for each in family]
        ticks = sum(int(fields[13]) + int(fields[14]) for fields in stats)
        marks.append((ticks / os.sysconf("SC_CLK_TCK"), time.monotonic()))
    os.write(terminal, b"q")
    os.waitpid(pid, 0)
    show("top's CPU", marks[1][0] - marks[0][0], "elapsed", marks[1][1] - marks[0][1], 0.05)
