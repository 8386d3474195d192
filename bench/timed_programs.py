"""Timed loads in packaged programs: how many of the top rows get a miss rate, how steady that is,
and whether the interpreter runs their code as the CPU does."""

import collections
import json
from pathlib import Path
from typing import Any, Optional

import chains
from inputs import large_library, sqlite_inserts
from measure import MEMLENS, ROOT, Command, output_of, quiet_output_of, run_once, verdict

RUNS = 8
BURSTS_EACH = 2000
LUA = """local counts, n = {}, 0
while true do
  n = (n * 1103515245 + 12345) % 2147483648
  local key = "key" .. n % 400000
  counts[key] = (counts[key] or 0) + 1
end"""
PYTHON = """import json, random
counts, source = {}, random.Random(1)
while True:
    for _ in range(10000):
        key = str(source.getrandbits(20))
        counts[key] = counts.get(key, 0) + 1
    json.loads(json.dumps(sorted(range(2000), key=lambda x: -x)))"""
POSTGRES = """create temp table t(k int, s text)
create index on t(s)
insert into t select i, md5(i::text) from generate_series(1, 20000000) i
"""
REDIS = """rm -f "$0"
{ sleep 0.1; timeout 4 redis-benchmark -s "$0" -q -n 99999999 -r 2000000 -P 32 \\
-t set; } & exec redis-server --port 0 --unixsocket "$0" --save ''"""
FILES = """cd "$0"; while :; do
mkdir -p x; for f in {1..4000}; do echo text > x/$f; done
find /usr/share -size +1k; rm -r x; done"""
JAVA = """import java.util.*;
public class Maps {
    public static void main(String[] arguments) {
        Map<Integer, String> names = new HashMap<>();
        Map<Integer, Integer> counts = new TreeMap<>();
        Random source = new Random(1);
        for (;;) {
            int key = source.nextInt(1000000);
            String name = names.computeIfAbsent(key, k -> "v" + k);
            counts.merge(key % 200000, name.length(), Integer::sum);
        }
    }
}"""


def single_threaded() -> dict[str, Command]:
    """Each runs for well over 3 s."""
    return {
        "Lua": ["lua5.4", "-e", LUA],
        "sqlite": sqlite_inserts(20_000_000),
        "xz": ["xz", "-T1", "-c", large_library().resolve()],
        "bzip2": ["bzip2", "-c", large_library().resolve()],
        "Python": ["/usr/bin/python3", "-c", PYTHON],
    }


def workloads(scratch: Path) -> dict[str, Command]:
    """Each begins with the options for `record`."""
    (scratch / "Maps.java").write_text(JAVA)
    output_of("javac", scratch / "Maps.java")
    java = ["java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-cp", scratch]
    return {name: ["--", *command] for name, command in single_threaded().items()} | {
        "Redis": ["--", "sh", "-c", REDIS, scratch / "socket"],
        "PostgreSQL": ["--", *chains.postgres(scratch, POSTGRES)],
        # The JVM writes its names only as it exits, so it must end before the recording does.
        "Java": ["--duration", 9, "--", "sh", "-c", 'timeout 3 "$@"; true', "sh", *java, "Maps"],
        "kernel": ["--kernel", "--", "bash", "-c", FILES, scratch],
    }


def rows_of(data: Path, key: str) -> list[Any]:
    view = "--by", key, "--top", 50, "--format", "json"
    return list(json.loads(quiet_output_of(MEMLENS, "report", data, *view))["rows"])


def top_loads(rows: list[Any]) -> list[Any]:
    """Those of the first ten rows that are at a load, and not at a store or at no instruction."""
    return [row for row in rows[:10] if row["address"] and 2 * row["stores"] < row["samples"]]


def widest_spread(runs: list[list[Any]]) -> tuple[float, str]:
    """Of the miss rates of the five costliest rows that are loads, from one run to another."""
    costs: dict[str, int] = collections.defaultdict(int)
    rates: dict[str, list[Optional[float]]] = collections.defaultdict(list)
    for row in (row for rows in runs for row in rows):
        if row.get("address", True) and 2 * row["stores"] < row["samples"]:
            name = f"{row['function']} {row.get('address', '')} {row.get('attribution')}"
            costs[name] += row["cost"] or 0
            rates[name].append(row["miss_rate"])
    spreads = []
    for name in sorted(costs, key=lambda name: -costs[name])[:5]:
        known = [rate for rate in rates[name] if rate is not None] or [0]
        spreads.append(max(known) - min(known))
    return max(spreads), " ".join(f"{100 * each:.0f}" for each in spreads)


def timed_programs(scratch: Path) -> None:
    data, with_rate, loads = scratch / "a.data", 0, 0
    for name, command in workloads(scratch).items():
        runs, top = [], []
        for _ in range(RUNS):
            run_once([MEMLENS, "record", "--latency", "--duration", 3, "-o", data, *command])
            top += top_loads(rows_of(data, "address"))
            # A JIT compiles a method differently in each run.
            runs.append(rows_of(data, "function" if name == "Java" else "address"))
        measured = sum(row["miss_rate"] is not None for row in top)
        with_rate, loads = with_rate + measured, loads + len(top)
        widest, spreads = widest_spread(runs)
        print(
            f"{name}: {measured} of {len(top)} top rows have a miss rate. The top five vary by "
            f"{spreads} points, target 10: {verdict(widest <= 0.1)}",
            flush=True,
        )
    print(f"all: {with_rate / loads:.1%}, target 95%: {verdict(with_rate >= 0.95 * loads)}")


def interpreter(_: Path) -> None:
    """Fails at the first program in which a burst differs from single steps."""
    output_of(ROOT / "scripts/build", "build", "test-programs")
    for name, command in single_threaded().items():
        result = output_of(MEMLENS.parent / "tests/check_bursts", BURSTS_EACH, *command)
        print(f"{name}: {result}", end="", flush=True)
