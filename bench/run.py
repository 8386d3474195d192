"""Usage: python3 bench/run.py report|addresses|stream|servers|symbols VMLINUX
       python3 bench/run.py timer|growth|record|allocs|lines|marks|top
       python3 bench/run.py latency|timed_programs|interpreter
       python3 bench/run.py answer_key|gains|layout_gains
       python3 bench/run.py false_alarms|slowdown|one_against_one
       python3 bench/run.py chains|chain_cost|dwarf
       python3 bench/run.py types|trace LINUX_SOURCE
       python3 bench/run.py kernel_types RECORDING VMLINUX
       python3 bench/run.py large_program BINARY DEBUG_DIR
       python3 bench/run.py redis REDIS_SERVER

Run scripts/demo first, which builds what this needs. docs/performance.md has the method.
"""

import inspect
import sys
import tempfile
from pathlib import Path
from typing import Callable

import answer_key
import chains
import comparisons
import data_types
import gains
import growth
import latency
import perf_stacks
import reading
import recording
import timed_programs
import traced_types

# Each takes a scratch folder, and then the paths on the command line.
BENCHMARKS: list[Callable[..., None]] = [
    reading.report,
    reading.addresses,
    reading.stream,
    reading.servers,
    reading.symbols,
    reading.large_program,
    perf_stacks.dwarf,
    reading.timer,
    growth.growth,
    recording.record,
    latency.latency,
    timed_programs.timed_programs,
    timed_programs.interpreter,
    answer_key.answer_key,
    gains.gains,
    gains.layout_gains,
    recording.allocs,
    reading.lines,
    recording.marks,
    recording.top,
    comparisons.false_alarms,
    comparisons.slowdown,
    comparisons.one_against_one,
    chains.chains,
    chains.chain_cost,
    data_types.types,
    traced_types.trace,
    data_types.kernel_types,
    data_types.redis,
]


def main(arguments: list[str]) -> None:
    named = {each.__name__: each for each in BENCHMARKS}
    benchmark = named.get(arguments[0]) if arguments else None
    if not benchmark or len(arguments) != len(inspect.signature(benchmark).parameters):
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory(prefix="memlens-bench-") as folder:
        benchmark(Path(folder), *map(Path, arguments[1:]))


if __name__ == "__main__":
    main(sys.argv[1:])
