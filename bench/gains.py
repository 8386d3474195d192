"""Checks the gains of real programs against experiments: huge pages, and inputs that fit the cache.
It needs root, and transparent huge pages in the mode `madvise`."""

import itertools
import json
import shlex
from pathlib import Path
from typing import Any

from inputs import large_library, sqlite_inserts
from measure import MEMLENS, ROOT, Command, output_of, quiet_output_of, run_in_turn, verdict

# As in the command that a finding prints.
HUGE_PAGES = [
    "env",
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1",
    "MALLOC_TOP_PAD_=67108864",
    "MALLOC_MMAP_THRESHOLD_=4194304",
]
PAIRS = 8
RECORDINGS = 3
LUA = """local keys, counts, n = tonumber(arg[1]), {}, 0
for _ = 1, 3000000 do
  n = (n * 1103515245 + 12345) % 2147483648
  local key = "key" .. 100000 + (n >> 4) % keys
  counts[key] = (counts[key] or 0) + 1
end"""


def time_of(command: Command, scratch: Path) -> Any:
    """Where its time goes, from several recordings together."""
    files = [scratch / f"{i}.data" for i in range(RECORDINGS)]
    for file in files:
        run_in_turn([[MEMLENS, "record", "--latency", "-o", file, "--", *command]], 1)
    report = json.loads(quiet_output_of(MEMLENS, "report", *files, "--format", "json"))
    found = {each["kind"]: each["gain"] for each in report["findings"]}
    return report["time"] | {"gain": report["total"]["gain"], "finding": found.get("small_pages")}


def check_page_walks(name: str, command: Command, scratch: Path) -> None:
    """Huge pages save page faults too, and leave some walks."""
    commands = [command, [*HUGE_PAGES, *command]]
    small, huge = (time_of(each, scratch) for each in commands)
    lines = [shlex.join(map(str, each)) for each in commands]
    options = "--no-latency", "--runs", PAIRS, "--format", "json"
    saved = -json.loads(quiet_output_of(MEMLENS, "compare", *options, *lines))["cpu_time"]["change"]
    before, after = (each["page_walks"] + (each["page_faults"] or 0) for each in (small, huge))
    predicted = 1 - (1 - before) / (1 - after)
    print(
        f"{name}: walks and faults {before:.0%}, in huge pages {after:.0%}, so {predicted:.0%} "
        f"should go, and {saved:.0%} did (the finding says {small['finding'] or 0:.0%}), "
        f"target within 5 points: {verdict(abs(predicted - saved) <= 0.05)}",
        flush=True,
    )


def check_total(name: str, large: Command, cached: Command, scratch: Path) -> None:
    """The two commands do the same amount of work."""
    predicted = time_of(large, scratch)["gain"]
    slow, fast = run_in_turn([large, cached], PAIRS)
    saved = 1 - fast.cpu_seconds / slow.cpu_seconds
    print(
        f"{name}: gain {predicted:.0%}, and an input that fits the cache saves {saved:.0%}, "
        f"target within 15 points: {verdict(abs(predicted - saved) <= 0.15)}",
        flush=True,
    )


def gains(scratch: Path) -> None:
    data = large_library().read_bytes()[30_000_000:]
    (scratch / "5").write_bytes(data[:5_000_000])
    (scratch / "15").write_bytes(data[:15_000_000])
    (scratch / "keys.lua").write_text(LUA)
    output_of("gcc", "-O2", "-g", ROOT / "bench/graph_search.c", "-o", scratch / "search")
    lua: Command = ["lua5.4", scratch / "keys.lua"]
    programs: dict[str, Command] = {
        "Lua": [*lua, 800_000],
        "sqlite": sqlite_inserts(1_000_000),
        "xz": ["xz", "-T1", "-c", scratch / "5"],
        "bzip2": ["bzip2", "-c", scratch / "15"],
        "graph search": [scratch / "search", 4_000_000, 3],
    }
    for name, command in programs.items():
        check_page_walks(name, command, scratch)
    check_total("Lua", programs["Lua"], [*lua, 1000], scratch)
    check_total("graph search", programs["graph search"], [scratch / "search", 8000, 1500], scratch)


def layout_gains(scratch: Path) -> None:
    """Builds a program again with the struct that `layout` prints, and measures the gain."""
    source, before, after = ROOT / "bench/scattered_members.c", scratch / "old", scratch / "new"
    gcc = "gcc", "-O2", "-g", source
    output_of(*gcc, "-o", before)
    sizes = (20_000, 10_000_000), (100_000, 3_000_000), (500_000, 2_000_000)
    for (count, visits), how in itertools.product(sizes, ("all", "chained", "one", "list")):
        data, arguments = scratch / "layout.data", (count, visits, how)
        quiet_output_of(MEMLENS, "record", "--latency", "-o", data, "--", before, *arguments)
        layout = json.loads(quiet_output_of(MEMLENS, "layout", "item", data, "--format", "json"))
        proposal = layout["types"][0]["proposal"]
        (scratch / "item.h").write_text(proposal["source"])
        output_of(*gcc, f'-DPROPOSAL="{scratch}/item.h"', "-o", after)
        slow, fast = run_in_turn([[each, *arguments] for each in (before, after)], PAIRS)
        saved = 1 - fast.cpu_seconds / slow.cpu_seconds
        likely, most = proposal["likely_gain"], proposal["gain"]
        print(
            f"{count} objects, {how}: gain {likely:.0%} to {most:.0%}, and the new order saves "
            f"{saved:.0%}, target within 5 points of that range: "
            f"{verdict(likely - 0.05 <= saved <= most + 0.05)}",
            flush=True,
        )
