"""Runs the working tree and an earlier release in turn, on the same recordings.

MEMLENS_BENCH_SCALE multiplies the numbers of samples; 0.01 is a quick trial, not a measurement.
MEMLENS_BENCH_ROUNDS is the number of runs of each command (5), of which the median counts.
"""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from inputs import addresses_in, count_samples, record_timer, synthesize
from measure import MEMLENS, ROOT, Command, Usage, output_of, run, run_in_turn, show, show_memory
from reading import MILLION, perf_report

RELEASE = "7fa113b"
SCALE = float(os.environ.get("MEMLENS_BENCH_SCALE", 1))
ROUNDS = int(os.environ.get("MEMLENS_BENCH_ROUNDS", 5))
VIEWS = (
    "report --by function",
    "report --by line",
    "report --by cacheline",
    "report --format html",
    "timeline",
    "sharing",
)


def build_release(commit: str = RELEASE) -> Path:
    """Builds it under build/, where later runs find it."""
    folder = ROOT / "build" / f"release-{commit}"
    if not (folder / "build/memlens").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile() as archive:
            output_of("git", "-C", ROOT, "archive", "-o", archive.name, commit)
            output_of("tar", "-C", folder, "-xf", archive.name)
        output_of(folder / "scripts/build", "build", "all")
    return folder / "build/memlens"


def write_ibs(vmlinux: Path, addresses: int, samples: int, data: Path) -> None:
    synthesize(vmlinux, addresses_in(vmlinux, addresses), samples, data)


def make_ibs(vmlinux: Path, addresses: int, samples: int, data: Path) -> None:
    """Works in another process, because a command's peak memory includes that of its parent."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_ibs, vmlinux, addresses, samples, data).result()


def compare(what: str, arguments: Command, target: float, megabytes: float = 0) -> Usage:
    """Unless `megabytes` is given, the limit on memory is the release's own peak."""
    old, new = run_in_turn([[build_release(), *arguments], [MEMLENS, *arguments]], ROUNDS)
    show(what, new.seconds, RELEASE, old.seconds, target)
    show_memory(what, new, megabytes or old.megabytes)
    return new


def report(scratch: Path, vmlinux: Path) -> None:
    data, bare, samples = scratch / "ibs.data", scratch / "bare", int(10 * MILLION * SCALE)
    make_ibs(vmlinux, 10000, samples, data)
    output_of("cc", "-O2", "-pthread", ROOT / "bench/bare.c", "-o", bare)
    if int(output_of(bare, data).split()[0]) != samples:
        raise SystemExit("the bare loop did not read every sample")
    print(f"{samples:,} synthetic IBS samples at 10,000 addresses")
    usages = [compare(view, [*view.split(), data, "--vmlinux", vmlinux], 1 / 2) for view in VIEWS]
    cat, loop = run_in_turn([["cat", data], [bare, data]], ROUNDS)
    perf = run(perf_report(data, vmlinux, "--mem-mode"), min(ROUNDS, 3))
    for view, ours in zip(VIEWS[:2], usages):
        show(view, ours.seconds, "perf report", perf.seconds, 1 / 20)
        show(view, ours.seconds, "cat", cat.seconds, None)
        show(view, ours.seconds, "the bare loop", loop.seconds, None)


def addresses(scratch: Path, vmlinux: Path) -> None:
    data, count = scratch / "addresses.data", int(MILLION * SCALE)
    make_ibs(vmlinux, count, 4 * count, data)
    print(f"{4 * count:,} synthetic IBS samples at {count:,} addresses")
    arguments: Command = ["report", data, "--vmlinux", vmlinux, "--by", "function"]
    compare("report --by function", arguments, 1 / 3, 300)


def timer(scratch: Path) -> None:
    data = scratch / "timer.data"
    record_timer(build_release(), int(2 * MILLION * SCALE), data)
    print(f"{count_samples(build_release(), data):,} real timer samples")
    compare("report", ["report", data], 1 / 2)
