"""Makes synthetic IBS recordings over real binaries, real timer recordings, and workloads."""

import json
import os
import random
import sys
from pathlib import Path

from measure import ROOT, output_of

MIXES = [
    "load l1=90 l2=6 l3=3 dram=1 tlb=0.02 requests=3",
    "load l1=30 l3=30 dram=40 tlb=0.5 requests=8",
    "store l1=80 l2=10 dram=10 tlb=0.05 requests=4",
    "other",
    "other",
]


def sqlite_inserts(rows: int) -> list[str]:
    """A command that fills a table, and its index in a scattered order."""
    script = f"""create table t(a integer primary key, b text); create index by_b on t(b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
insert into t select i, printf('%x', i * 2654435761 % 4294967296) from n;"""
    return ["sqlite3", ":memory:", script]


def large_library() -> Path:
    """Real data to compress."""
    return max(Path("/usr/lib/x86_64-linux-gnu").glob("libLLVM*.so*"), key=os.path.getsize)


def addresses_in(binary: Path, count: int) -> list[int]:
    """Distinct addresses, spread evenly over the bytes of its functions."""
    lines = (line.split() for line in output_of("nm", "-S", "--defined-only", binary).splitlines())
    bodies = [(int(f[0], 16), int(f[1], 16)) for f in lines if len(f) == 4 and f[2] in "Tt"]
    rng, found = random.Random(1), set[int]()
    while len(found) < count:
        chosen = rng.choices(bodies, [size for _, size in bodies], k=count - len(found))
        found |= {start + rng.randrange(size) for start, size in chosen}
    return sorted(found)


def sites_of(addresses: list[int], mixes: list[str]) -> str:
    """Every address has the same share of the samples, which is the worst case for naming."""
    return "".join(f"{address:x} {mixes[i % len(mixes)]}\n" for i, address in enumerate(addresses))


def synthesize(
    binary: Path,
    addresses: list[int],
    samples: int,
    output: Path,
    mixes: list[str] = MIXES,
    *options: object,
) -> None:
    output_of(
        ROOT / "build/tests/synthesize",
        "--samples",
        samples,
        *options,
        binary,
        output,
        text=sites_of(addresses, mixes),
    )


def count_samples(memlens: Path, data: Path) -> int:
    report = json.loads(output_of(memlens, "report", data, "--by", "image", "--format", "json"))
    return int(report["recording"]["samples"])


def record_timer(memlens: Path, samples: int, output: Path) -> None:
    """Records g++ and Python, in turn, at 50 kHz, until there are about that many samples.

    Every sample is real, and none is repeated. A short first recording tells how large a sample is.
    """
    source = "#include <regex>\nbool f(char *s) { return std::regex_match(s, std::regex(s)); }"
    script = "d = {str(i): [i] for i in range(500_000)}; sorted(d)"
    loop = 'while echo "$1" | g++ -O2 -S -xc++ -o /dev/null - && "$2" -c "$3"; do :; done'
    command = "sh", "-c", loop, "sh", source, sys.executable, script
    record = memlens, "record", "--backend", "timer", "--period", 20000, "--user", "--no-cache"
    output_of(*record, "-o", output, "--duration", 1, "--", *command)
    size = output.stat().st_size * samples // count_samples(memlens, output)
    output.unlink()
    output_of(*record, "-o", output, "--max-size", size, "--", *command)
