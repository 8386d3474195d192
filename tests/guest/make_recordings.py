"""Makes tests/recordings/emulated-* anew, with the figures that perf reads from each.

After scripts/test-guest has run once: PYTHONPATH=tests python3 tests/guest/make_recordings.py
"""

import collections
import json
import shutil
import tempfile
from pathlib import Path

import guest
import perf_tool
from perf_tool import LEVELS
from support.harness import ROOT, output_of

RECORDINGS = ROOT / "tests/recordings"
FUNCTIONS = "chase", "scan_lines", "scan_pairs"
WORKLOAD = "scan " + " ".join(FUNCTIONS)
# An archive that is made in the guest holds only the guest's paths.
OURS = f"memlens record --user --freq {{}} -- {WORKLOAD} && memlens archive -z -o recording"
PERFS = f"/opt/perf/perf mem record -z -o recording -- {WORKLOAD}"
JOBS = {
    "emulated-ibs-zen5.archive": ("zen5", OURS.format(8000)),
    "emulated-pebs-sapphire.archive": ("sapphire", OURS.format(2000)),
    "emulated-perf-mem-zen4.data": ("zen4", PERFS),
}


def summary(values):
    return {"count": len(values), "sum": sum(values), "min": min(values), "max": max(values)}


def raw_metrics(registers):
    accesses = [raw for raw in registers if raw["LdOp"] or raw["StOp"]]
    requests = [raw["OpDcMissOpenMemReqs"] for raw in accesses if raw["DcMiss"]]
    return {
        "load_latency": summary([raw["TagToRetCtr"] for raw in accesses if raw["LdOp"]]),
        "tlb_refill": summary([raw["TlbRefillLat"] for raw in accesses if raw["DcL1TlbMiss"]]),
        "open_requests": summary([count for count in requests if count]),
    }


def figures_of(path, root):
    samples = perf_tool.samples(path, "--symfs", root)
    accesses = [each for each in samples if each.is_access]
    loads = [each for each in accesses if each.op == "LOAD"]
    misses = [each for each in loads if each.level != "L1 hit"]
    metrics = {"dc_miss": summary([each.weight for each in misses])}
    if registers := perf_tool.ibs_registers(path):
        metrics |= raw_metrics(registers.values())
    if "mem-loads" in loads[0].event:
        metrics["load_latency"] = summary([each.weight for each in loads])
        metrics["instr_latency"] = summary([each.second_weight for each in loads])
    return {
        "samples": len(samples),
        "loads": len(loads),
        "stores": len(accesses) - len(loads),
        "levels": collections.Counter(LEVELS[each.level] or "unknown" for each in accesses),
        "metrics": metrics,
        "dc_miss_of": {
            name: summary([each.weight for each in misses if each.function == name])
            for name in FUNCTIONS
        },
    }


def main():
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "bin").mkdir()
        sources, program = guest.HERE / "programs", root / "bin/scan"
        options = "-O2", "-g", f"-ffile-prefix-map={sources}=/src"
        output_of("gcc", *options, "scan.c", "-o", program, cwd=sources)
        files = {"/bin/scan": program, "/opt/perf": perf_tool.folder()}
        for name, (cpu, job) in JOBS.items():
            out = guest.boot(cpu, "7.3", job, root / name, files)
            assert (out / "status").read_text() == "0\n", (out / "log").read_text()
            shutil.copyfile(out / "recording", RECORDINGS / name)
            figures[name] = figures_of(RECORDINGS / name, root)
    document = {"read_by": perf_tool.run("version").strip(), "recordings": figures}
    (RECORDINGS / "emulated.json").write_text(json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    main()
