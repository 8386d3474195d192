"""What binutils and LLVM say of a binary, to check the product against."""

import json
import re

from support.harness import output_of
from support.perfdata import BASE, Recording


def build_id(binary):
    found = re.search(r"Build ID: (\w+)", output_of("readelf", "-n", binary))
    return found[1] if found else ""


def functions(binary, *options):
    """The address and size of each function, by its symbol. The options are nm's."""
    lines = map(str.split, output_of("nm", "-S", "--defined-only", *options, binary).splitlines())
    return {f[3]: (int(f[0], 16), int(f[1], 16)) for f in lines if len(f) == 4 and f[2] in "TtWw"}


def address_of(binary, name):
    return functions(binary)[name][0]


def recording_of(binary, addresses, path=None, identity=None):
    """One sample at each address, with the binary mapped as the loader would."""
    recording = Recording()
    identity = build_id(binary) if identity is None else identity
    for line in output_of("readelf", "-lW", binary).splitlines():
        fields = line.split()
        if fields[:1] == ["LOAD"] and "E" in fields[6:-1]:
            offset, start, size = (int(fields[i], 16) for i in (1, 2, 4))
            recording.mmap(path or binary, BASE + start, size, offset, build_id=identity)
    for address in addresses:
        recording.sample(BASE + address)
    return recording


def llvm_frames(binary, addresses, *options):
    """For each address, its (file name, line) from the innermost frame out. Empty with no line."""
    text = output_of(
        "llvm-symbolizer",
        "--output-style=JSON",
        f"--obj={binary}",
        *options,
        input="".join(f"{address:#x}\n" for address in addresses),
    )
    frames = (
        [(frame["FileName"].split("/")[-1], frame["Line"]) for frame in json.loads(line)["Symbol"]]
        for line in text.splitlines()
    )
    return {address: each if each[0][1] else [] for address, each in zip(addresses, frames)}


def row_frames(row):
    """The same, from a row of a report."""
    if row["line"] is None:
        return []
    callers = [(call["call_file"], call["call_line"]) for call in reversed(row["inlined"])]
    return [(path.split("/")[-1], line) for path, line in [(row["file"], row["line"]), *callers]]
