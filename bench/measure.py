"""Times commands against a peer in the same run, and prints the ratio beside its target."""

import dataclasses
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Optional, Sequence

ROOT = Path(__file__).resolve().parents[1]
MEMLENS = ROOT / "build" / "memlens"
Command = Sequence[object]
ROUNDS = int(os.environ.get("MEMLENS_BENCH_ROUNDS", 5))  # Runs of a command, for its median.


@dataclasses.dataclass
class Usage:
    seconds: float
    cpu_seconds: float
    megabytes: float


def run_once(command: Command, stdin: Optional[Path] = None) -> Usage:
    """The memory is the peak of the largest process, which counts its mapped pages."""
    with open(stdin or os.devnull) as source:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed with status {process.returncode}")
    return Usage(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )


def median_of(runs: Sequence[Usage]) -> Usage:
    return Usage(
        statistics.median(each.seconds for each in runs),
        statistics.median(each.cpu_seconds for each in runs),
        statistics.median(each.megabytes for each in runs),
    )


def run(command: Command, times: int = 3) -> Usage:
    return median_of([run_once(command) for _ in range(times)])


def run_in_turn(
    commands: Sequence[Command], times: int, stdin: Optional[Path] = None
) -> list[Usage]:
    """One of each, and so again, so that a machine whose speed drifts treats them alike."""
    rounds = [[run_once(command, stdin) for command in commands] for _ in range(times)]
    return [median_of(runs) for runs in zip(*rounds)]


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def show(what: str, ours: float, peer: str, theirs: float, target: Optional[float]) -> None:
    goal = "" if target is None else f", target {target:.3g}: {verdict(ours <= target * theirs)}"
    print(
        f"{what}: {ours:.3f} s, {peer} {theirs:.3f} s, ratio {ours / theirs:.3f}{goal}", flush=True
    )


def show_memory(what: str, ours: Usage, limit: float) -> None:
    met = verdict(ours.megabytes <= limit)
    print(f"{what}: {ours.megabytes:.0f} MB, target {limit:.0f} MB: {met}", flush=True)


def output_of(*command: object, text: str = "") -> str:
    return subprocess.run(
        [str(word) for word in command], input=text, check=True, text=True, stdout=subprocess.PIPE
    ).stdout


def quiet_output_of(*command: object) -> str:
    """Its messages are shown only if it fails."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout
