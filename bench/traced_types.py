"""Checks memlens's type for each instruction against the objects that it really accesses.

valgrind's lackey logs every access of the kernel's `conf`, and log_blocks.c every allocation. A
block's type follows from the function that allocates it. Layouts and static variables come from
gdb, so no part of the truth comes from memlens.
"""

import dataclasses
import functools
import json
import os
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Iterable, Iterator, Optional

from accesses import Access, build_kconfig, list_accesses
from measure import ROOT, output_of, verdict

# What each function of Linux 6.12's kconfig allocates, other than strings.
ALLOCATES = {
    "env_add": "struct env",
    "expr_lookup": "struct expr",
    "file_lookup": "struct file",
    "get_prompt_str": "struct jump_key",
    "menu_add_entry": "struct menu",
    "menu_add_prop": "struct property",
    "sym_lookup": "struct symbol",
    "variable_add": "struct variable",
    "zconf_nextfile": "struct buffer",
}
WRAPPED = "malloc", "calloc", "realloc", "strdup", "strndup", "free"
KCONFIG = """
BUS := pci
BUS += $(shell,echo usb)
twice = $(1) $(1)
comment "$(twice,$(BUS)) $(srctree)"
config MODULES
\tbool "modules"
\tmodules
\tdefault y
config BLOCK
\tdef_bool y
config MMU
\tdef_bool y
source "fs/Kconfig"
source "mm/Kconfig"
source "kernel/time/Kconfig"
"""
RUNS = "--randconfig", "--savedefconfig=least", "--syncconfig"


@dataclasses.dataclass(eq=False)
class Part:
    """An object, a member or an array's first element. `offset` is within what holds it."""

    name: str
    types: list[str]  # As declared, and then what each typedef stands for.
    offset: int
    size: int  # 0 for an array of open length.
    is_array: bool
    parts: list["Part"]


TEXT = Part("", ["char []"], 0, 0, True, [Part("", ["char"], 0, 1, False, [])])
Place = tuple[Part, int]  # An object, and an offset in it.
Seen = dict[int, Counter[Optional[Place]]]  # By site. None is memory of no known type.


def parts_at(part: Part, offset: int) -> Iterator[Place]:
    """The part, and all within it that hold this byte. An array's first element stands for all."""
    yield part, offset
    for inner in part.parts:
        within = offset % inner.size if part.is_array else offset - inner.offset
        if 0 <= within and (within < inner.size or not inner.size):
            yield from parts_at(inner, within)


def words_of(type_name: str) -> list[str]:
    """Equal for two spellings of one type, such as `unsigned long` and `long unsigned int`."""
    optional = "struct", "union", "enum", "const", "volatile", "int"
    return sorted(word for word in re.findall(r"\w+|\*", type_name) if word not in optional)


def has_type(part: Part, type_name: str) -> bool:
    return words_of(type_name) in map(words_of, part.types)


def innermost(part: Part, offset: int) -> Place:
    """Equal for offsets that differ only in the indices of arrays."""
    return list(parts_at(part, offset))[-1]


def is_right(site: Access, place: Place, variables: list[Part]) -> bool:
    """Some object at that place must have the type, the offset and each name in the member."""
    root = re.split(r"[.\[]", site.member)[0]
    named = (part for each in variables if each.name == root for part, _ in parts_at(each, 0))
    if place[0].name != root and any(has_type(part, site.type) for part in named):
        return False  # It names another variable.
    for part, offset in parts_at(*place):
        if not has_type(part, site.type):
            continue
        if site.instruction.startswith("rep"):
            fits = offset >= site.offset and (not site.width or offset < site.offset + site.width)
        else:
            fits = innermost(part, offset) == innermost(part, site.offset)
        touched = range(site.offset, site.offset + max(site.width, 1))
        names = {each.name for byte in touched for each, _ in parts_at(part, byte)}
        # In "symbol.name[]", the member is where the pointer came from. A trace cannot tell that.
        path = site.member.removeprefix(root) if part.parts else ""
        if fits and names.issuperset(re.findall(r"[A-Za-z_]\w*", path)):
            return True
    return False


def describe(place: Place) -> str:
    names = [part.name for part, _ in parts_at(*place) if part.name and part is not place[0]]
    whole = f"{place[0].types[0]} {place[0].name}".strip()
    return f"{whole} +{place[1]} ({'.'.join(names)})" if names else whole


class Truth:
    def __init__(self, program: Path) -> None:
        def parse(node: dict[str, Any]) -> Any:
            return Part(**node) if "parts" in node else node

        wanted = f"python wanted = {list(ALLOCATES.values())}"
        script = ROOT / "bench/layouts.gdb"
        text = output_of("gdb", "-nx", "-batch", "-ex", wanted, "-x", script, program)
        layouts = json.loads(text, object_hook=parse)
        self.program = program
        self.structs: dict[str, Part] = layouts["structs"]
        self.variables: dict[str, Part] = layouts["variables"]

    @functools.cache
    def allocated_by(self, caller: int) -> Optional[Part]:
        frames = output_of("llvm-symbolizer", "-e", self.program, hex(caller - 1)).split("\n")[::2]
        if frames[0] in ("xstrdup", "xstrndup", "xrealloc"):
            return TEXT
        if frames[0] not in ("xmalloc", "xcalloc"):
            return None  # flex's, bison's, or calls from several places that the compiler merged.
        return self.structs[ALLOCATES[frames[1]]] if frames[1] in ALLOCATES else TEXT


def follow(log: Iterable[str], truth: Truth, seen: Seen) -> None:
    """Counts the places that each site of `seen` accesses."""
    places: dict[int, Place] = {}
    sizes: dict[int, int] = {}
    sites: dict[str, Counter[Optional[Place]]] = {}
    counts = None

    def add(start: int, size: int, part: Part) -> None:
        sizes[start] = size
        places.update((start + i, (part, 0 if part is TEXT else i)) for i in range(size))

    for line in log:
        if line[0] == "I":
            counts = sites.get(line[3:11])
        elif line[0] == " ":
            if counts is not None:
                counts[places.get(int(line[3 : line.index(",")], 16))] += 1
        elif line[0] == "*":
            event, *words = line.split()[1:]
            start, *numbers = (int(word, 16) for word in words)
            if event == "start":
                sites = {f"{start + address:08x}": each for address, each in seen.items()}
                for address, variable in truth.variables.items():
                    add(start + int(address), variable.size, variable)
            elif event == "free":
                for i in range(sizes.pop(start, 0)):
                    del places[start + i]
            elif part := truth.allocated_by(numbers[1]):
                add(start, numbers[0], part)


def run_traced(linux: Path, truth: Truth, seen: Seen) -> None:
    folder = truth.program.parent
    (folder / "Kconfig").write_text(KCONFIG)
    stripped = folder / "stripped"  # valgrind 3.19 cannot read clang's DWARF 5.
    output_of("strip", "-g", truth.program, "-o", stripped)
    for option in RUNS:
        reader, writer = os.pipe()
        lackey = "valgrind", "--tool=lackey", "--trace-mem=yes", f"--log-fd={writer}"
        with subprocess.Popen(
            [*lackey, str(stripped), option, "Kconfig"],
            cwd=folder,
            env={**os.environ, "srctree": str(linux.resolve()), "KCONFIG_SEED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[writer],
        ) as process, open(reader) as log:
            os.close(writer)
            follow(log, truth, seen)
        if process.returncode:
            raise SystemExit(f"conf {option} failed with status {process.returncode}")


def show_verdicts(what: str, sites: list[Access], seen: Seen, truth: Truth) -> None:
    variables = list(truth.variables.values())
    by_site, by_count = Counter[str](), Counter[str]()
    for site in sites:
        found = defaultdict[str, Counter[str]](Counter)
        for place, count in seen[site.address].items():
            if place:
                right = site.type and is_right(site, place, variables)
                word = "right" if right else "wrong" if site.type else "unknown"
                found[word][describe(place)] += count
                by_count[word] += count
        if seen[site.address]:
            by_site["wrong" if "wrong" in found else next(iter(found), "unchecked")] += 1
        if "wrong" in found:
            total = sum(each.total() for each in found.values())
            print(
                f"wrong: {site.address:x} in {site.function}: {site.instruction}\n"
                f"  says {site.type} +{site.offset} ({site.member}), "
                f"wrongly for {found['wrong'].total():,} of {total:,} accesses"
            )
            for description, count in found["wrong"].most_common(3):
                print(f"  {count:,} were to {description}")
    unchecked = by_site.pop("unchecked", 0)
    for unit, counts in ("sites", by_site), ("accesses", by_count):
        shares = (
            f"{counts[word]:,} {word} ({counts[word] / counts.total():.2%})"
            for word in ("right", "unknown", "wrong")
        )
        print(f"{what}: {counts.total():,} {unit}: {', '.join(shares)}")
    print(f"{what}: {unchecked} more sites ran, but only on memory of no known type")
    met = by_site["wrong"] <= by_site.total() / 1000
    print(f"{what}: target 0.1% of sites wrong: {verdict(met)}", flush=True)


def trace(scratch: Path, linux: Path) -> None:
    logger = scratch / "log_blocks.o"
    output_of("cc", "-O2", "-c", ROOT / "bench/log_blocks.c", "-o", logger)
    wraps = [f"-Wl,--wrap={name}" for name in WRAPPED]
    for compiler in "gcc", "clang":
        (scratch / compiler).mkdir()
        program = build_kconfig(linux, compiler, scratch / compiler / "conf", logger, *wraps)
        sites = list_accesses(program)
        seen = {site.address: Counter[Optional[Place]]() for site in sites}
        truth = Truth(program)
        run_traced(linux, truth, seen)
        show_verdicts(f"kconfig-{compiler}", sites, seen, truth)
