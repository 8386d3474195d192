"""How the cost of each view grows, from a recording of a real build to one ten times as long."""

import re
import shlex
from pathlib import Path

from inputs import count_samples
from measure import MEMLENS, ROOT, ROUNDS, Command, output_of, run_in_turn

JOBS = 2, 20
SOURCE = """#include <map>
#include <string>
int f(std::map<std::string, int> &counts, const char *word) { return ++counts[word]; }
"""
# Each job compiles some C++, and then runs a program that has source lines and types.
MAKEFILE = "job%:\n\tg++ -O2 -c job.cpp -o $@.o && ./connections\n"
# {FILE} stands for the recording, and {OUT} for a path in the scratch folder.
VIEWS = [
    "report {FILE} --by line --top 0 --format json",
    "report {FILE} --by mapping,process --top 0",
    "report {FILE} --object heap*",
    "report {FILE} --under main",
    "report {FILE} --by function --call-graph",
    "report {FILE} --format html",
    "annotate main {FILE}",
    "sharing {FILE}",
    "layout connection {FILE}",
    "timeline {FILE}",
    "flame {FILE} -o {OUT}.svg",
    "diff {FILE} {FILE}",
    "diff {FILE} {FILE} --by object",
    "plot {FILE} -o {OUT}",
    "export {FILE}",
    "export {FILE} --format folded",
    "export {FILE} --format pprof",
    "archive {FILE} -o {OUT}.data",
    "top {FILE}",
]


def record_build(scratch: Path, jobs: int) -> Path:
    data = scratch / f"{jobs}.data"
    record = MEMLENS, "record", "--backend", "timer", "--user", "--no-cache", "-g", "--allocs"
    targets = (f"job{i}" for i in range(jobs))
    output_of(*record, "-o", data, "--", "make", "-s", "-j2", "-C", scratch, *targets)
    return data


def all_views() -> list[str]:
    keys = re.findall(r"--by=KEYS +(.*)", output_of(MEMLENS, "report", "--help"))[0].split()
    return [f"report {{FILE}} --by {key}" for key in keys] + VIEWS


def command_of(view: str, data: Path) -> Command:
    paths = {"FILE": data, "OUT": data.with_name("out")}
    words = [str(MEMLENS), *(word.format_map(paths) for word in view.split())]
    if view.startswith("top"):  # It needs a terminal, and ends at the q on standard input.
        return ["env", "TERM=xterm", "script", "-qec", shlex.join(words), "/dev/null"]
    return words


def growth(scratch: Path) -> None:
    (scratch / "job.cpp").write_text(SOURCE)
    (scratch / "Makefile").write_text(MAKEFILE)
    (scratch / "keys").write_text("q")
    output_of("cc", "-O2", "-g", ROOT / "examples/connections.c", "-o", scratch / "connections")
    files = [record_build(scratch, jobs) for jobs in JOBS]
    sizes = [data.stat().st_size / 2**20 for data in files]
    samples = [count_samples(MEMLENS, data) for data in files]
    limit = max(sizes[1] / sizes[0], samples[1] / samples[0])
    print(f"{samples[0]:,} and {samples[1]:,} samples, in {sizes[0]:.0f} and {sizes[1]:.0f} MB")
    print(f"{'':46}{'CPU seconds':>14}{'growth':>8}{'peak MB':>12}{'growth':>8}")
    for view in all_views():
        commands = [command_of(view, data) for data in files]
        small, large = run_in_turn(commands, ROUNDS, scratch / "keys")
        time, memory = large.cpu_seconds / small.cpu_seconds, large.megabytes / small.megabytes
        print(
            f"{view:46}{small.cpu_seconds:7.2f}{large.cpu_seconds:7.2f}{time:8.1f}"
            f"{small.megabytes:6.0f}{large.megabytes:6.0f}{memory:8.1f}"
            + ("  FASTER THAN THE INPUT" if max(time, memory) > limit else ""),
            flush=True,
        )
