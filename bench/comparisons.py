"""How often `compare` and `diff` raise a false alarm, and how often they find a real slowdown.

hyperfine and `perf diff` give no verdict, so their output is read as a user would read it.
"""

import contextlib
import json
import math
import random
import re
import shlex
import statistics
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Iterator

from inputs import sqlite_inserts
from measure import MEMLENS, ROOT, ROUNDS, output_of, verdict

LIMIT = 0.03
NO_CHANGE = "inconclusive", "unchanged"
LOADED_SECONDS = 8  # Beside a load, few trials are ever decided, so each is cut off.
LUA = """local counts, n = {}, 0
for _ = 1, 300000 do
  n = (n * 1103515245 + 12345) % 2147483648
  local key = "key" .. n % 20000
  counts[key] = (counts[key] or 0) + 1
end"""


def programs(scratch: Path) -> dict[str, str]:
    """Shell commands that take about a twentieth of a second."""
    source = random.Random(1)
    words = [f"{source.getrandbits(24):x}" for _ in range(2000)]
    text = scratch / "text"
    text.write_text(" ".join(source.choices(words, k=50000)))
    return {
        "Lua": shlex.join(["lua5.4", "-e", LUA]),
        "sqlite": shlex.join(sqlite_inserts(60_000)),
        "xz": f"xz -T1 -c {text}",
        "xz on two threads": f"xz -T2 --block-size=100K -c {text} {text}",
    }


def run_quietly(*command: object) -> str:
    """Its status may be a verdict."""
    words = [str(word) for word in command]
    return subprocess.run(words, errors="replace", capture_output=True, check=False).stdout


def memlens(*arguments: object) -> tuple[Any, float]:
    start = time.perf_counter()
    result = json.loads(run_quietly(MEMLENS, *arguments, "--format", "json"))
    return result, time.perf_counter() - start


def hyperfine_says_slower(scratch: Path, old: str, new: str) -> bool:
    """Whether the ratio that it prints, less the margin that it prints, is above the limit."""
    run_quietly("hyperfine", "--runs", 10, "--export-json", scratch / "times.json", old, new)
    before, after = json.loads((scratch / "times.json").read_text())["results"]
    margin = math.hypot(before["stddev"] / before["mean"], after["stddev"] / after["mean"])
    return bool(after["mean"] / before["mean"] * (1 - margin) > 1 + LIMIT)


def perf_says_grew(scratch: Path, old: str, new: str) -> list[str]:
    """The functions whose share of the samples grew by more points than the limit, most first."""
    files = scratch / "old.perf", scratch / "new.perf"
    for file, command in zip(files, (old, new)):
        run_quietly("perf", "record", "-e", "cpu-clock", "-o", file, "sh", "-c", command)
    rows = re.findall(r"\+([\d.]+)%.*\] (\S+)", run_quietly("perf", "diff", *files))
    grown = sorted(((float(points), name) for points, name in rows), reverse=True)
    return [name for points, name in grown if points > 100 * LIMIT]


@contextlib.contextmanager
def changing_load() -> Iterator[None]:
    """Two processes that copy memory come and go, each time for 0.1 to 3 s."""
    done = threading.Event()

    def come_and_go() -> None:
        copy = "dd", "if=/dev/zero", "of=/dev/null", "bs=64M"
        while not done.wait(random.uniform(0.1, 3)):
            with subprocess.Popen(copy) as process:
                done.wait(random.uniform(0.1, 3))
                process.kill()

    threads = [threading.Thread(target=come_and_go) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def against_themselves(scratch: Path, machine: str, *options: object) -> list[str]:
    gates = []
    for name, command in programs(scratch).items():
        arguments = "compare", "--fail-above", 100 * LIMIT, *options, command, command
        trials = [memlens(*arguments) for _ in range(5 * ROUNDS)]
        own = [result["gate"] for result, _ in trials]
        slower = sum(hyperfine_says_slower(scratch, command, command) for _ in range(ROUNDS))
        grew = sum(bool(perf_says_grew(scratch, command, command)) for _ in range(ROUNDS))
        print(
            f"{name}, {machine}: of {len(own)} trials {own.count('tripped')} tripped and "
            f"{own.count('passed')} passed, in a median of "
            f"{statistics.median(seconds for _, seconds in trials):.1f} s. False alarms in "
            f"{ROUNDS}: hyperfine {slower}, perf diff {grew}",
            flush=True,
        )
        gates += own
    return gates


def false_alarms(scratch: Path) -> None:
    quiet = against_themselves(scratch, "quiet")
    with changing_load():
        gates = quiet + against_themselves(scratch, "loaded", "--max-time", LOADED_SECONDS)
    tripped, passed = gates.count("tripped"), quiet.count("passed")
    print(f"tripped: {tripped} of {len(gates)}, target 1%: {verdict(100 * tripped <= len(gates))}")
    print(f"passed: {passed} of {len(quiet)}, target 90%: {verdict(passed >= 0.9 * len(quiet))}")


def build_slowdown(scratch: Path) -> tuple[Path, list[int]]:
    """Returns the program, and the rounds with which each of its functions takes 75 ms."""
    program = scratch / "slowdown"
    output_of("gcc", "-O2", "-g", ROOT / "bench/slowdown.c", "-o", program)

    def seconds(function: int) -> float:
        start = time.perf_counter()
        output_of(program, *(500 if each == function else 1 for each in range(4)))
        return time.perf_counter() - start

    return program, [round(500 * 0.075 / min(seconds(i) for _ in range(5))) for i in range(4)]


def slowed(scratch: Path, factor: float) -> tuple[str, str]:
    """Two commands. In the second, look_up() does `factor` times the work."""
    program, rounds = build_slowdown(scratch)
    more = [rounds[0], round(factor * rounds[1]), *rounds[2:]]
    return shlex.join(map(str, [program, *rounds])), shlex.join(map(str, [program, *more]))


def names_it(result: Any) -> bool:
    first = result["rows"][0]
    return (first["function"], first["verdict"]) == ("look_up", "regressed")


def slowdown(scratch: Path) -> None:
    old, new = slowed(scratch, 1.32)  # That makes the whole run 8% longer.
    count = 4 * ROUNDS
    trials = [memlens("compare", "--max-time", 29, old, new) for _ in range(count)]
    found = sum(
        result["elapsed"]["verdict"] == "regressed" and names_it(result) and seconds <= 30
        for result, seconds in trials
    )
    print(
        f"8% in 0.3 s: found and named in {found} of {count}, in a median of "
        f"{statistics.median(seconds for _, seconds in trials):.1f} s, "
        f"target 90%: {verdict(found >= 0.9 * count)}"
    )
    slower = sum(hyperfine_says_slower(scratch, old, new) for _ in range(ROUNDS))
    named = sum(perf_says_grew(scratch, old, new)[:1] == ["look_up"] for _ in range(ROUNDS))
    print(f"Of {ROUNDS}, hyperfine found it in {slower}, and perf diff named it in {named}")


def diff_of_one_pair(scratch: Path, old: str, new: str) -> Any:
    files = scratch / "old.data", scratch / "new.data"
    for file, command in zip(files, (old, new)):
        run_quietly(MEMLENS, "record", "-o", file, "sh", "-c", command)
    return memlens("diff", "--top", 0, *files)[0]


def one_against_one(scratch: Path) -> None:
    """Each run repeats its program 20 times, so that sampling noise does not hide the drift."""
    called = []
    for command in programs(scratch).values():
        longer = f"for _ in $(seq 20); do {command}; done >/dev/null"
        for _ in range(2 * ROUNDS):
            result = diff_of_one_pair(scratch, longer, longer)
            figures = result["total"], result["cpu_time"], *result["rows"]
            called.append(any(each["verdict"] not in NO_CHANGE for each in figures))
    met = verdict(20 * sum(called) <= len(called))
    print(f"a change was called in {sum(called)} of {len(called)} pairs, target 5%: {met}")
    old, new = (f"for _ in 1 2 3 4; do {each}; done" for each in slowed(scratch, 1.4))
    named = sum(names_it(diff_of_one_pair(scratch, old, new)) for _ in range(2 * ROUNDS))
    print(f"a function that is 40% up was named in {named} of {2 * ROUNDS} pairs")
