"""For how many accesses memlens names a type and a member, and how long that takes.

MEMLENS_BENCH_PERF is the path of a perf of 6.8 or later. Without it, there is no peer.
"""

import json
import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Optional

from accesses import Access, build_json, build_kconfig, list_accesses
from inputs import synthesize
from measure import MEMLENS, ROUNDS, Command, output_of, run, show, show_memory, verdict

PERF = os.environ.get("MEMLENS_BENCH_PERF")
NOT_DATA = "[spill]", "[stack]", "[jump table, constant or GOT]"
REDIS_LOAD = "set,get,incr,lpush,rpop,sadd,hset,zadd,zpopmin,lrange_100"


def perf_counts(binary: Path, sites: list[Access], data: Path, *options: object) -> tuple[int, int]:
    """To how many sites perf gives a type, and a member, from synthetic samples exactly on them."""
    synthesize(binary, [site.address for site in sites], 30 * len(sites), data, ["load"])
    columns = "-s", "symoff,typeoff", "-t", "\t", "-w", "8,8,4000"
    report = output_of(PERF, "report", "-i", data, "--stdio", "-q", *columns, *options)
    rows = [line.split("\t")[-1].strip() for line in report.splitlines() if "\t" in line]
    if len(rows) != len(sites):
        raise SystemExit(f"perf has {len(rows)} rows for {len(sites)} sites")
    typed = [row for row in rows if not row.startswith(("(unknown)", "(stack "))]
    return len(typed), sum(not row.endswith("(no field)") for row in typed)


def is_struct_member(site: Access) -> bool:
    """As perf counts: not a plain variable, nor what a member points to, as in symbol.name[]."""
    pointed_to = site.member.endswith("[]") and not site.member.startswith(site.type + ".")
    return "." in site.member and not pointed_to


def show_coverage(
    what: str,
    sites: list[Access],
    targets: tuple[float, Optional[float]],
    perf: Optional[tuple[int, int]],
) -> None:
    print(f"{what}: {len(sites):,} sites")
    counts = sum(bool(site.type) for site in sites), sum(map(is_struct_member, sites))
    for i, name in enumerate(("a type", "a member")):
        share, target = counts[i] / len(sites), targets[i]
        peer = f", perf {perf[i] / len(sites):.1%}" if perf else ""
        goal = f", target {target:.0%}: {verdict(share >= target)}" if target else ""
        print(f"  {name}: {share:.1%}{peer}{goal}")
    print(f"  a member or other name: {sum(bool(site.member) for site in sites) / len(sites):.1%}")
    reasons = Counter(site.verdict for site in sites if not site.type).most_common()
    rest = ", ".join(f"{word} {count / len(sites):.1%}" for word, count in reasons)
    print(f"  no type: {rest}", flush=True)


def types(scratch: Path, linux: Path) -> None:
    programs = [
        *((build_kconfig(linux, cc, scratch / f"kconfig-{cc}"), None) for cc in ("gcc", "clang")),
        *((build_json(cc, scratch / f"json-{cc}"), 0.8) for cc in ("g++", "clang++")),
    ]
    for program, members in programs:
        sites = list_accesses(program)
        perf = perf_counts(program, sites, program.with_suffix(".data")) if PERF else None
        show_coverage(program.name, sites, (0.88, members), perf)


def time_by_member(data: Path, vmlinux: Path) -> None:
    ours = run([MEMLENS, "report", data, "--vmlinux", vmlinux, "--by", "member"], ROUNDS)
    show_memory("report --by member", ours, 400)
    if PERF:
        view = "--stdio", "--no-children", "-g", "none", "-s", "type,typeoff"
        theirs = run([PERF, "report", "-i", data, "--vmlinux", vmlinux, *view], ROUNDS)
        peer = f"perf ({theirs.megabytes:.0f} MB)"
        show("report --by member", ours.seconds, peer, theirs.seconds, 1)


def kernel_types(scratch: Path, data: Path, vmlinux: Path) -> None:
    sites = list_accesses(data, vmlinux)
    exact = scratch / "exact.data"
    perf = perf_counts(vmlinux, sites, exact, "--vmlinux", vmlinux) if PERF else None
    show_coverage("the kernel's sampled functions", sites, (0.92, 0.74), perf)
    time_by_member(data, vmlinux)


def record_redis(server: Path, data: Path) -> None:
    socket = data.with_suffix(".socket")
    record: Command = MEMLENS, "record", "--backend", "timer", "--user", "--no-cache", "-o", data
    command = *record, "--", server, "--port", 0, "--unixsocket", socket, "--save", ""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as recorder:
        while not socket.exists():
            if recorder.poll() is not None:
                raise SystemExit(f"{server} did not start")
            time.sleep(0.1)
        try:
            amounts = "-n", 200000, "-r", 100000, "-P", 32
            output_of("redis-benchmark", "-s", socket, *amounts, "-t", REDIS_LOAD)
        finally:
            output_of("redis-cli", "-s", socket, "shutdown", "nosave")


def redis(scratch: Path, server: Path) -> None:
    data = scratch / "redis.data"
    record_redis(server.resolve(), data)
    view = "--image", server.resolve().name, "--by", "member", "--top", 0, "--format", "json"
    rows = json.loads(output_of(MEMLENS, "report", data, *view))["rows"]
    total = sum(row["cost"] or 0 for row in rows)
    rest = [row for row in rows if not re.match(r"\w+(\[\d*\])*\.", row["member"])]
    share = 1 - sum(row["cost"] or 0 for row in rest) / total
    print(f"Redis: {share:.1%} of its own cost has a member, target 70%: {verdict(share >= 0.7)}")
    data_cost = total - sum(row["cost"] or 0 for row in rest if row["member"] in NOT_DATA)
    print(f"  without the stack and the compiler's tables: {share * total / data_cost:.1%}")
    for row in rest[:5]:
        print(f"  no member: {row['member']} {row['cost'] / total:.1%}")
