"""How fast, and in how much memory, recordings are read."""

import shlex
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from inputs import MIXES, addresses_in, count_samples, record_timer, sites_of, synthesize
from measure import MEMLENS, ROOT, ROUNDS, Command, output_of, run, run_in_turn, show, show_memory

MILLION = 1_000_000
# Each view's arguments, with its target as a multiple of the bare loop's time, and its limit in MB.
VIEWS = {
    "report --by function": (3, 134),
    "report --by line": (3, 134),
    "report --by cacheline": (None, 426),
    "report --format html": (None, 167),
    "timeline": (None, 70),
    "sharing": (None, 304),
}
NAMING_VIEWS = "flame", "report --by member", "export", "archive", "layout --top 0"


def perf_report(data: Path, vmlinux: Path, *options: object) -> Command:
    return ["perf", "report", "-i", data, "-k", vmlinux, "--sort", "sym", "--stdio", *options]


def write_ibs(vmlinux: Path, addresses: int, samples: int, data: Path) -> None:
    synthesize(vmlinux, addresses_in(vmlinux, addresses), samples, data)


def make_ibs(vmlinux: Path, addresses: int, samples: int, data: Path) -> None:
    """Works in another process, because a command's peak memory includes that of its parent."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_ibs, vmlinux, addresses, samples, data).result()
    print(f"{samples:,} synthetic IBS samples at {addresses:,} addresses")


def report(scratch: Path, vmlinux: Path) -> None:
    data, bare, samples = scratch / "ibs.data", scratch / "bare", 10 * MILLION
    make_ibs(vmlinux, 10000, samples, data)
    output_of("cc", "-O2", "-pthread", ROOT / "bench/bare.c", "-o", bare)
    if int(output_of(bare, data).split()[0]) != samples:
        raise SystemExit("the bare loop did not read every sample")
    views: list[Command] = [[MEMLENS, *view.split(), data, "--vmlinux", vmlinux] for view in VIEWS]
    loop, *usages = run_in_turn([[bare, data], *views], ROUNDS)
    for (view, (target, megabytes)), ours in zip(VIEWS.items(), usages):
        show(view, ours.seconds, "the bare loop", loop.seconds, target)
        show_memory(view, ours, megabytes)
    perf = run(perf_report(data, vmlinux, "--mem-mode"), min(ROUNDS, 3))
    show("report --by function", usages[0].seconds, "perf report", perf.seconds, 1 / 50)


def addresses(scratch: Path, vmlinux: Path) -> None:
    data = scratch / "addresses.data"
    make_ibs(vmlinux, MILLION, 4 * MILLION, data)
    ours = run([MEMLENS, "report", data, "--vmlinux", vmlinux, "--by", "function"], ROUNDS)
    perf = run(perf_report(data, vmlinux, "--mem-mode"), 1)
    show("report --by function", ours.seconds, "perf report", perf.seconds, 1)
    show_memory("report --by function", ours, 300)


def timer(scratch: Path) -> None:
    data = scratch / "timer.data"
    record_timer(MEMLENS, 2 * MILLION, data)
    print(f"{count_samples(MEMLENS, data):,} real timer samples")
    ours = run([MEMLENS, "report", data], ROUNDS)
    perf = run(["perf", "report", "-i", data, "--sort", "sym", "--stdio"], 1)
    show("report", ours.seconds, "perf report", perf.seconds, 1)
    show_memory("report", ours, 310)


def stream(scratch: Path, vmlinux: Path) -> None:
    """The maker of the samples is slower than any view, so the view's CPU time is what counts."""
    sites = scratch / "sites"
    sites.write_text(sites_of(addresses_in(vmlinux, 10000), MIXES))
    for view, inputs in ("report", 1), ("diff", 2), ("flame", 1), ("timeline", 1):
        usages = []
        for samples in 10 * MILLION, 100 * MILLION:
            maker = shlex.join(
                map(str, [ROOT / "build/tests/synthesize", "--samples", samples, vmlinux, "-"])
            )
            pipes = f" <({maker} <{sites})" * inputs
            command = f"exec {MEMLENS} {view} --vmlinux {shlex.quote(str(vmlinux))}{pipes}"
            usages.append(run(["bash", "-c", command], 1))
        show(f"{view}, CPU for 100M", usages[1].cpu_seconds, "for 10M", usages[0].cpu_seconds, 10)
        show_memory(f"{view} of 100M", usages[1], 400)


def servers(scratch: Path, vmlinux: Path) -> None:
    data = scratch / "server.data"
    cases: list[tuple[str, Command]] = [
        ("256 CPUs", ["--cpus", 256]),
        ("10,000 processes", ["--cpus", 1, "--processes", 10000]),
        ("chains of 100 calls", ["--depth", 100]),
        ("zstd", ["--compress"]),
    ]
    for name, options in cases:
        chains = "--depth" in options
        samples = MILLION // 4 if chains else 4 * MILLION
        synthesize(vmlinux, addresses_in(vmlinux, 10000), samples, data, MIXES, *options)
        extra = ["--call-graph", "callers"] if chains else []
        ours = run([MEMLENS, "report", data, "--vmlinux", vmlinux, "--by", "function", *extra])
        perf = run(
            perf_report(
                data, vmlinux, *(["--no-children", "--no-inline"] if chains else ["--mem-mode"])
            ),
            1,
        )
        show(f"{name} ({ours.megabytes:.0f} MB)", ours.seconds, "perf report", perf.seconds, 1)


def symbols(scratch: Path, vmlinux: Path) -> None:
    data, listing = scratch / "kernel.data", scratch / "addresses"
    addresses = addresses_in(vmlinux, 20000)
    synthesize(vmlinux, addresses, 400_000, data, MIXES[1:2])
    listing.write_text("".join(f"{address:#x}\n" for address in addresses))
    targets = {20: 0.5, 0: 1}
    reports = [[MEMLENS, "report", data, "--vmlinux", vmlinux, "--top", top] for top in targets]
    for top, command in zip(targets, reports):
        if output_of(*command).count("+0x") > top / 10 + 200 * (top == 0):
            raise SystemExit("the report has too few lines to be worth timing")
    llvm, *usages = run_in_turn([["llvm-symbolizer", f"--obj={vmlinux}"], *reports], 9, listing)
    for (top, target), ours in zip(targets.items(), usages):
        show(f"report --top {top}", ours.seconds, "llvm-symbolizer", llvm.seconds, target)
        show_memory(f"report --top {top}", ours, 400)


def large_program(scratch: Path, binary: Path, debug_dir: Path) -> None:
    """For a stripped program, such as Debian's ceph-osd, and its package's usr/lib/debug."""
    build_id = output_of("readelf", "-n", binary).split("Build ID:")[1].split()[0]
    debug = debug_dir / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    data, listing = scratch / "program.data", scratch / "addresses"
    options = data, "--debug-dir", debug_dir, "-o", scratch / "output"
    views: list[Command] = [[MEMLENS, *view.split(), *options] for view in NAMING_VIEWS]
    usages = []
    for count in 1000, 10000:
        addresses = addresses_in(debug, count)
        synthesize(binary, addresses, 100 * count, data)
        listing.write_text("".join(f"{address:#x}\n" for address in addresses))
        llvm, *ours = run_in_turn([["llvm-symbolizer", f"--obj={debug}"], *views], ROUNDS, listing)
        for view, usage in zip(NAMING_VIEWS, ours):
            what = f"{view}, {count:,} addresses ({usage.megabytes:.0f} MB)"
            show(what, usage.seconds, "llvm-symbolizer", llvm.seconds, None)
        usages.append(ours)
    for view, few, many in zip(NAMING_VIEWS, *usages):
        show(f"{view}, 10,000 addresses", many.seconds, "for 1,000", few.seconds, 10)


def lines(scratch: Path) -> None:
    data = scratch / "lines.data"
    synthesize(MEMLENS, addresses_in(MEMLENS, 100), 10_000_000, data, MIXES[1:2], "--distinct")
    show_memory(
        "report --by cacheline", run([MEMLENS, "report", data, "--by", "cacheline"], 1), 1024
    )
