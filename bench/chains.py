"""How complete the call chains of `record -g` are in packaged programs, and what they cost."""

import os
import re
import shutil
import sys
from pathlib import Path

from measure import MEMLENS, Command, output_of, run_in_turn, run_once, show, verdict

RECORD: Command = [MEMLENS, "record", "--backend", "timer", "--no-cache"]

PAIRS = 21  # Single runs vary by a tenth.
PYTHON = """import json, re
for _ in range(3):
    table = {str(i): [i] for i in range(150_000)}
    re.findall(r"\\d+7", json.dumps(sorted(json.loads(json.dumps(table)).items())))
"""
SQLITE = """create table t as with recursive n(i) as (select 1 union all select i + 1 from n
where i < 500000) select i, abs(random()) % 100000 k, hex(randomblob(16)) s from n;
create index by_k on t(k);
select count(*) from (select a.k, max(b.s) from t a join t b on a.k = b.i group by a.k);"""
POSTGRES = """create temp table t as select i, i * 7919 % 50000 k, md5(i::text) s \
from generate_series(1, 250000) i
create index on t(k)
select count(*) from (select a.k, max(b.s) from t a join t b on a.k = b.i group by a.k) q
"""
REDIS = """redis-server --port 0 --unixsocket "$0" --save '' & server=$!
until [ -S "$0" ]; do sleep 0.01; done
redis-benchmark -s "$0" -q -n 200000 -r 1000000 -P 32 -t set,get,zadd
kill $server; wait"""
RUST = """use std::collections::{BTreeMap, HashMap};
fn work() -> usize {
    let names: HashMap<String, u64> = (0..500_000u64).map(|i| (i.to_string(), i)).collect();
    names.iter().collect::<BTreeMap<_, _>>().len()
}
fn main() {
    let other = std::thread::spawn(work);
    println!("{}", work() + other.join().unwrap());
}"""


def postgres(scratch: Path, queries: str = POSTGRES) -> Command:
    """One backend, with no server and no socket. PostgreSQL refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    cluster, user = scratch / "cluster", []
    cluster.mkdir()
    if os.geteuid() == 0:
        scratch.chmod(0o755)
        shutil.chown(cluster, "nobody")
        user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    output_of(*user, "env", "-C", "/", programs / "initdb", "--no-sync", "-A", "reject", cluster)
    (scratch / "queries").write_text(queries)
    line = f"exec {programs}/postgres --single -F -D {cluster} postgres < {scratch}/queries"
    return [*user, "env", "-C", "/", "sh", "-c", line]


def workloads(scratch: Path) -> dict[str, Command]:
    (scratch / "maps.rs").write_text(RUST)
    output_of("rustc", "-O", scratch / "maps.rs", "-o", scratch / "maps")
    return {
        "Python": ["/usr/bin/python3", "-c", PYTHON],
        "sqlite": ["sqlite3", ":memory:", SQLITE],
        "Redis": ["sh", "-c", REDIS, scratch / "socket"],
        "PostgreSQL": postgres(scratch),
        "Rust": [scratch / "maps"],
    }


def complete_share(recording: Path) -> float:
    """Of the user cost. A chain is complete if it begins with libc's start of a thread, or with the
    dynamic linker's of a process. libc's debug package must be there to name them."""
    starts = re.compile(r"([^;]*;)?(__libc_start_main|start_thread|_dl_start|_dl_init)[^;]*;")
    lines = output_of(MEMLENS, "export", "--format", "folded", recording).splitlines()
    costs = [(bool(starts.match(line)), int(line.rsplit(" ", 1)[1])) for line in lines]
    return sum(cost for whole, cost in costs if whole) / sum(cost for _, cost in costs)


def chains(scratch: Path) -> None:
    ours, theirs = scratch / "ours", scratch / "theirs"
    perf: Command = ["perf", "record", "-N", "-e", "cpu-clock:u", "-c", 250000, "-o", theirs]
    for name, command in workloads(scratch).items():
        run_in_turn(
            [
                [*RECORD, "--user", "-g", "-o", ours, "--", *command],
                [*perf, "--call-graph", "dwarf", "--", *command],
            ],
            1,
        )
        share, ratio = complete_share(ours), ours.stat().st_size / theirs.stat().st_size
        print(f"{name}: {share:.2%} has a whole chain, target 98%: {verdict(share >= 0.98)}")
        print(f"{name}: file {ratio:.3f} of perf's, target 0.1: {verdict(ratio <= 0.1)}")
        sys.stdout.flush()


def chain_cost(scratch: Path) -> None:
    """The workload's own CPU time, which includes the interrupts that copy its stack, and then that
    of the workload and the recorder together. The second is the run time with no CPU to spare."""
    times = scratch / "times"
    timed: Command = ["bash", "-c", f'TIMEFORMAT="%U %S"; {{ time "$@" 2>&1; }} 2> {times}', "bash"]

    def seconds(command: Command, *options: str) -> tuple[float, float]:
        total = run_once([*RECORD, *options, "-o", scratch / "a", "--", *timed, *command])
        return sum(map(float, times.read_text().split())), total.cpu_seconds

    for name, command in workloads(scratch).items():
        rounds = [(seconds(command, "-g"), seconds(command)) for _ in range(PAIRS)]
        for part, (what, target) in enumerate([(name, 1.05), (f"{name} and the recorder", None)]):
            pairs = [(ours[part], plain[part]) for ours, plain in rounds]
            ours, plain = sorted(pairs, key=lambda pair: pair[0] / pair[1])[PAIRS // 2]
            show(f"{what} under record -g", ours, "record", plain, target)
