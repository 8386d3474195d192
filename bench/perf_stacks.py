"""Reads a recording of `perf record --call-graph dwarf`, and compares its chains with perf's."""

import sys
from pathlib import Path

from measure import MEMLENS, output_of, run_in_turn, show, verdict

PAGE = 4096
WORKLOAD = """
import json, re, sqlite3, zlib
rows = [{"a": i, "b": str(i) * 3} for i in range(50000)]
database = sqlite3.connect(":memory:")
database.execute("create table t(a, b)")
for _ in range(8):
    text = json.dumps(rows)
    json.loads(text), re.findall("[0-9]+", text), zlib.compress(text.encode())
    database.executemany("insert into t values(:a, :b)", rows)
    database.execute("select b, count(*) from t group by b").fetchall()
"""

# By thread and time. perf prints offsets in files, so only those within a page are compared.
Chains = dict[tuple[int, int], list[int]]


def perfs_chains(data: Path) -> Chains:
    text = output_of("perf", "script", "-i", data, "--no-inline", "--ns", "-F", "tid,time,ip")
    chains: Chains = {}
    for sample in text.strip().split("\n\n"):
        tid, time, *addresses = sample.split()
        user = [int(each, 16) % PAGE for each in addresses if int(each, 16) < 1 << 63]
        chains[int(tid), int(time.strip(":").replace(".", ""))] = user
    return chains


def our_chains(archive: Path) -> Chains:
    """An archive's samples hold return addresses. Those that perf unwinds are one less."""
    return {
        key: chain[:1] + [(address - 1) % PAGE for address in chain[1:]]
        for key, chain in perfs_chains(archive).items()
    }


def dwarf(scratch: Path) -> None:
    data, archive = scratch / "dwarf.data", scratch / "dwarf.archive"
    options = ["-N", "-e", "cpu-clock", "-F", 4000, "--call-graph", "dwarf", "-o", data]
    output_of("perf", "record", *options, sys.executable, "-c", WORKLOAD)
    output_of(MEMLENS, "archive", data, "-o", archive)
    ours, theirs = our_chains(archive), perfs_chains(data)
    equal = sum(ours.get(key, []) == chain for key, chain in theirs.items()) / len(theirs)
    print(f"{equal:.2%} of {len(theirs)} chains equal perf's, target 99%: {verdict(equal >= 0.99)}")
    script = ["perf", "script", "-i", data]
    folded, *peers = run_in_turn(
        [[MEMLENS, "export", "--format", "folded", data], script, [*script, "--no-inline"]], 3
    )
    for name, peer in zip(["perf script", "perf script --no-inline"], peers):
        show("export --format folded", folded.seconds, name, peer.seconds, 0.1)
        show("the same, in CPU time", folded.cpu_seconds, name, peer.cpu_seconds, None)
