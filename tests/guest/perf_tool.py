"""The newest perf that Debian has, 7.3 or later, and its reading of a recording."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import debian

LOADER = "ld-linux-x86-64.so.2"
# perf needs a newer C library than this machine or the guest may have, so it brings its own.
LAUNCHER = f"""#!/bin/sh
here=${{0%/*}}
exec "$here/{LOADER}" --library-path "$here" "$here/perf.real" "$@"
"""
# perf's name for each level that the emulated CPUs have, and that of memlens, if it has one.
LEVELS = {
    "L1 hit": "L1",
    "LFB/MAB hit": "fill buffer",
    "L2 hit": "L2",
    "L3 hit": "L3",
    "core, same node Any cache hit": "L3",  # Zen 3 does not tell which cache of the node.
    "RAM hit": "local DRAM",
    "L1 miss": "",
    "N/A": "",
}


def _fetch(scratch):
    tree = debian.unpack_backport("trixie", "linux-perf", scratch)
    program, libraries = tree / "usr/bin/perf", tree / "usr/lib/x86_64-linux-gnu"
    listing = debian.run(libraries / LOADER, "--library-path", libraries, "--list", program)
    folder = scratch / "perf"
    folder.mkdir()
    for name in *re.findall(r"=> (/\S+)", listing), libraries / LOADER:
        shutil.copy(libraries / Path(name).name, folder)
    shutil.copy(program, folder / "perf.real")
    (folder / "perf").write_text(LAUNCHER)
    (folder / "perf").chmod(0o755)
    return folder


def folder():
    """It holds `perf`, which runs here and, wherever the folder is copied to, in the guest."""
    return debian.cached("perf", _fetch)


def run(*arguments):
    return debian.run(folder() / "perf", *arguments)


def sample_count(path):
    return int(re.search(r"SAMPLE events: +(\d+)", run("report", "--stats", "-i", path))[1])


@dataclass
class Sample:
    """A line of `perf script`. The operation, level and so on are in perf's words."""

    time: int  # In ns.
    tid: int
    event: str
    period: int
    ip: int
    function: str
    address: int
    op: str
    level: str
    snoop: str
    tlb: str
    lock: str
    weight: int
    second_weight: int

    @property
    def is_access(self):
        return self.op != "N/A" and "mem-loads-aux" not in self.event


_SCRIPT_LINE = re.compile(
    r" *(?P<tid>\d+) +(?P<time>[\d.]+): +(?P<period>\d+) +(?P<event>\S+): +(?P<address>\w+) +\w+ "
    r"\|OP (?P<op>.*)\|LVL (?P<level>.*)\|SNP (?P<snoop>.*)\|TLB (?P<tlb>.*)\|LCK (?P<lock>.*)\|BLK"
    r"\D+(?P<weight>\d+) +(?:(?P<second_weight>\d+) +)?(?P<ip>\w+) (?P<function>.+)"
)


def _parse_line(line):
    fields = _SCRIPT_LINE.fullmatch(line).groupdict("0")
    fields["time"] = fields["time"].replace(".", "")
    for name in "time", "tid", "period", "weight", "second_weight":
        fields[name] = int(fields[name])
    for name in "ip", "address":
        fields[name] = int(fields[name], 16)
    return Sample(**fields)


def samples(path, *options):
    """All of them, in order of time."""
    fields = "tid,time,period,event,addr,data_src,weight,ip,sym"
    if "WEIGHT_STRUCT" in run("evlist", "--verbose", "-i", path):
        fields += ",ins_lat"
    text = run("script", "--ns", "-G", "--fields", fields, "-i", path, *options)
    return [_parse_line(line) for line in text.splitlines()]


def _parse_registers(text):
    fields = {name: int(value) for name, value in re.findall(r" ([A-Z]\w+) +(\d+)\b", text)}
    addresses = re.findall(r"^(Ibs\w+):\t(\w+)", text, re.MULTILINE)
    return fields | {name: int(value, 16) for name, value in addresses}


def ibs_registers(path):
    """For the time of each raw IBS sample, the fields that `perf report -D` takes to be valid."""
    pattern = r"^(ibs_op_ctl:.*?)^(?:\d+ )?(\d+) 0x\w+ \[0x\w+\]: PERF_RECORD_SAMPLE"
    found = re.findall(pattern, run("report", "-D", "-i", path), re.MULTILINE | re.DOTALL)
    return {int(time): _parse_registers(text) for text, time in found}
