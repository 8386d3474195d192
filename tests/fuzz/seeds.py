"""Fills the current folder with what fuzzer.c reads, and with a folder of seeds for each target."""

import itertools
import json
import platform
import shutil
import struct
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import perfdata as p  # noqa: E402
from support.harness import FIXTURES, ROOT, compiled  # noqa: E402
from support.jitdump import Dump  # noqa: E402

VIEWS = 14
KERNEL_TEXT, MODULE, HEAP, JIT = 0xFFFFFFFF81000000, 0xFFFFFFFFC0000000, 0x7F0000000000, 0x1000
DATA = p.BASE + 0x100000
FIELDS = p.USUAL | p.ADDR | p.CALLCHAIN | p.PHYS_ADDR | p.DATA_PAGE_SIZE
SMALL_LIBRARY = "-O2", "-shared", "-fpic", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro"
TYPES = ROOT / "tests/fuzz/types.cc"

KALLSYMS = f"""{KERNEL_TEXT:x} T _text
{KERNEL_TEXT:x} T _stext
{KERNEL_TEXT + 16:x} t walk.isra.0
{KERNEL_TEXT + 0x800:x} T _etext
{KERNEL_TEXT + 0x900:x} d jiffies
{MODULE:x} t lookup\t[my_fs]
{MODULE + 64:x} t bpf_prog_1\t[bpf]
""".encode()
JIT_MAP = b"1000 20 LFoo;::bar\r\n0x1010 40 JS:*f /a.js:1\n"
PAGES = f"cpus 0 0 1\ncpus 1 2 3\nmemory 1 0 ffff\npages 1 {HEAP:x} {HEAP + 2**24:x} 1000 0 1000\n"
FRAMES = [["main", "a.c", 9, 1], ["inner", "a.h", 3, 2]]
APP = {
    "sites": {
        f"{at:x}": {"function": "main", "start": "0", "address": f"{at:x}", "frames": FRAMES}
        for at in (0, 16, 0x3F)
    },
    "code": {"0": "SIsHSIsASIkGww=="},
    "variables": {"100000": {"name": "table", "size": "100"}},
    "members": {"100008": {"path": "[].next", "element": "10"}},
}
NAMES = json.dumps({"version": 1, "images": {"u 0 0  /app": APP}})
CHAINS = p.words(2, 0, p.BASE + 0x40, 1, JIT, 1, JIT, JIT, 2, 3, p.BASE)
OPTIONS = (
    "line,thread dc_miss.p99 5 1-3,8 0.5-2 l3,dram load m*n? a/b 100ms misses 10,20.5 5% 10% 1-2 "
    "0-1000 20 it's 0-1 65536 128 1.5m 200M"
)


def allocations():
    def event(kind, time=10**9, address=0, stack=0, size=0):
        return p.words(time, address, stack, size | kind << 56)

    events = [
        event(1, size=1),
        event(2),
        event(3, address=p.BASE + 0x40, stack=7),
        event(4, address=HEAP, stack=7, size=1 << 20),
        event(5, 2 * 10**9, HEAP),
        event(1, size=2),
        event(2, 10**9 + 9000, size=1),
    ]
    return p.words(2, 0, 0, 1).ljust(4096, b"\0") + b"".join(events)


def drained_allocations():
    """The events as a record of kind 8 has them, with a loss."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def event(kind, size=0, address=0, time=None):
        steps = [address] if time is None else [address, time]
        zigzag = b"".join(number(2 * step if step >= 0 else -2 * step - 1) for step in steps)
        return number(size << 4 | 8 | kind) + p.words(7) + zigzag

    events = [
        event(1, 1),
        event(2, time=10**9),
        event(3, address=p.BASE + 0x40),
        event(4, 1 << 20, HEAP - p.BASE - 0x40, 1),
        event(4, 16, 64, 1),
        event(5, 0, -64, 10**9),
        event(6, 1000, 5 - HEAP, -1000),
    ]
    return raw_frame(b"".join(events))


def raw_frame(body):
    """A zstd frame of one raw block, which stays readable when it is mutated."""
    return b"\x28\xb5\x2f\xfd\0\x58" + (len(body) << 3 | 1).to_bytes(3, "little") + body


def recording(event, cpuid, measured):
    r = p.Recording(event, cpuid=cpuid, host="host", release="0.0")
    r.kernel_mmap("[kernel.kallsyms]_text", KERNEL_TEXT, 1 << 20, KERNEL_TEXT)
    r.kernel_mmap("[my_fs]", MODULE, 64)
    r.comm("app", is_exec=True)
    r.mmap("/app", length=DATA - p.BASE)
    r.mmap("//anon", JIT, 0x1000)
    r.data_mmap("/app", DATA, 0x1000, DATA - p.BASE)
    r.data_mmap("//anon", HEAP, 1 << 24)
    r.data_mmap("/shm", HEAP + (1 << 24), 1 << 12, inode=5, shared=True)
    r.fork(2, 1)
    r.fork(1, 1, tid=3)
    r.records += [p.extension(6, b"\1\0\0\0a/b"), p.extension(7, p.words(r.time, 1 | 1 << 32))]
    for i in range(12):
        ip = [p.BASE, p.BASE + 16, JIT, KERNEL_TEXT + 20, MODULE, p.BASE][i % 6]
        address = [HEAP + 8 * i, DATA + 8, HEAP + (1 << 24), KERNEL_TEXT + 0x900][i % 4]
        mode = p.EXACT | (p.KERNEL if ip >> 63 else p.USER)
        chain = 2**64 - (128 if ip >> 63 else 512), ip, p.BASE + 0x40
        thread = {"pid": 1 + i // 10, "tid": [1, 3][i % 2], "cpu": i % 4}
        r.time += 10**8
        r.sample(ip, address=address, misc=mode, chain=chain, **thread, **measured(i, address))
        if i % 5 == 4:
            r.records.append(p.extension(5, p.words(r.time, *range(i, 8 * i + 1, i))))
            r.end_round()
    r.add(2, p.words(1, 3))
    r.add(4, struct.pack("<IIIIQ", 2, 1, 2, 1, 0), pid=2)
    return r


def ibs(i, address):
    return {"raw": p.ibs_load(100 * (i % 4), 30 * (i % 3), address=address, physical=4096 * i)}


def pebs(i, _):
    return {"weight": 40 * i + 30 | 50 << 32, "data_src": [0x11868100242, 0x10668800842][i % 2]}


def group_with_deferred_chains():
    events = p.group(p.Event(fields=FIELDS, flags=3 << 38), p.Event(1, 2, FIELDS))
    r = recording(events[0], p.ZEN4, lambda i, _: {"counts": (1000 * i, i // 2)})
    r.events = events
    for cookie in 5, 6:
        chain = 2**64 - 128, KERNEL_TEXT + 20, 2**64 - 640, cookie
        r.sample(KERNEL_TEXT + 20, misc=p.KERNEL, chain=chain, counts=(10**5, 2 * cookie))
        r.end_round()
        r.deferred_chain(5, (p.BASE + 16, p.BASE + 0x40))
    return r


def unwind_tables():
    """Small libraries with stubs and expressions, in each kind of table."""
    kinds = ["-s"], ["-s", "-Wl,--no-eh-frame-hdr"], ["-g1", "-fno-asynchronous-unwind-tables"]
    return [compiled(FIXTURES / "stacks.c", *SMALL_LIBRARY, *kind).read_bytes() for kind in kinds]


def with_stacks():
    """As from perf's --call-graph dwarf. The registers are bp, sp and ip."""
    event = p.Event(fields=FIELDS | p.REGS_USER | p.STACK_USER, flags=1 << 22, registers=7 << 6)
    r = p.Recording(event)
    r.mmap("//anon", JIT, 0x1000)
    r.mmap("/app")
    stack = p.words(HEAP + 16, p.BASE + 0x40, 0, JIT + 9)
    for ip in JIT, p.BASE + 16:
        r.sample(ip, chain=(), registers=(HEAP, HEAP, ip), stack=stack, time=ip)
    return r


def thread_directories(r):
    """The files of `perf record --threads`, with and without -z, as fuzz_directory() takes them."""
    parts = [b"".join(r.records[i::3]) for i in range(3)]
    r.records, r.features[24] = [], p.words(1)
    packed = [p.record(81, raw_frame(part)) for part in parts]
    return [b"NEXTFILE".join([r.file_bytes(), *files]) for files in (parts, packed)]


def programs():
    """A library, a compressed object, a kernel and a module, and lines of /proc."""
    kernel = FIXTURES / "patched.s", "-Wa,--defsym,ENTRY=14"
    builds = [
        (TYPES, *SMALL_LIBRARY, "-fcf-protection", "-Wl,-z,ibtplt,--build-id"),
        (TYPES, "-O2", "-c", "-g1", "-gz"),
        (*kernel, *SMALL_LIBRARY),
        (*kernel, "-c"),
    ]
    lines = [b"400000-401000 r-xp 00001000 08:01 42   /a b (deleted)", b"7 (a) b) R 1 7 7 0 -1"]
    return [compiled(*build).read_bytes() for build in builds] + lines


def debug_sections():
    """Writes the programs that debug_info.c reads. Each section that matters is a seed."""
    builds = [
        ("gcc", *SMALL_LIBRARY, "-g"),
        ("gcc", *SMALL_LIBRARY, "-gdwarf-4", "-fdebug-types-section"),
        ("gcc", *SMALL_LIBRARY, "-g", "-gsplit-dwarf"),
        ("gcc", *SMALL_LIBRARY, "-gdwarf-4", "-gsplit-dwarf"),
        ("gcc", "-O2", "-c", "-g", "-gdwarf64"),
        ("clang", *SMALL_LIBRARY, "-g", "-ffunction-sections"),
    ]
    for number, (compiler, *flags) in enumerate(builds):
        path = compiled(TYPES, *flags, compiler=compiler)
        shutil.copytree(path.parent, f"program-{number}", dirs_exist_ok=True)  # With any .dwo.
        file = path.read_bytes()
        start, count, names = struct.unpack_from("<Q12xHH", file, 40)
        headers = [struct.unpack_from("<I20xQQ", file, start + 64 * i) for i in range(count)]
        for index, (name, offset, size) in enumerate(headers):
            prefixes = b".debug", b".text", b".rodata", b".symtab", b".rela.dyn"
            if file.startswith(prefixes, headers[names][1] + name):
                yield bytes([number, index]) + file[offset : offset + size]


def write(target, seeds):
    Path(target).mkdir(exist_ok=True)
    for i, seed in enumerate(seeds):
        (Path(target) / f"seed-{i}").write_bytes(seed)


def go_program():
    """An ELF file with the tables of Go 1.20 for one function, into which another is inlined."""
    names, files = b"main.outer\0main.inner\0\0\0", b"a.go\0\0\0\0"
    # The file, the line, and the inlined call of each address.
    values = b"\0" + b"\2\x20\0" + b"\x16\4\2\x1c\0" + b"\0\4\2\x1c\0" + b"\0\0"
    function = struct.pack("<10I4B", 0, 0, 0, 0, 0, 1, 4, 3, 0, 9, 0, 0, 0, 4)
    functions = struct.pack("<4I", 0, 16, 32, 0) + function + struct.pack("<7i", 0, 0, 9, *[0] * 4)
    parts = names, bytes(4), files, values, functions
    offsets = itertools.accumulate([72, *map(len, parts[:-1])])
    table = struct.pack("<I4B8Q", 0xFFFFFFF1, 0, 0, 1, 8, 1, 1, 0, *offsets) + b"".join(parts)
    module = struct.pack("<41Q", 0x2000, 0x2048, *[0] * 20, 0x1000, *[0] * 17, 0x3148)
    inlined = struct.pack("<4I", 0, 11, 0, 3)
    sections = [(0x2000, 2, table), (0x3000, 3, module + inlined), (0, 0, b"\0.gopclntab\0")]
    body, headers = b"", bytes(64)
    for address, flags, content in sections:
        kind, name = 1 if address else 3, address == 0x2000
        place = address, 64 + len(body), len(content)
        headers += struct.pack("<IIQQQQIIQQ", name, kind, flags, *place, 0, 0, 8, 0)
        body += content + bytes(-len(content) % 8)
    header = struct.pack("<HHIQQQIHHHHHH", 2, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, 4, 3)
    return b"\x7fELF\2\1\1" + bytes(9) + header + body + headers


def jit_dump(v8):
    dump = Dump(v8)
    lines = [(0, 3, "/a/long/path/to/a.js"), (4, 5, b"\xff"), (9, 0, "b.js")]
    index = dump.load(5, JIT, "JS:~f /a/long/path/to/a.js:1:1", b"\x48\x8b\x07\xc3" * 8, lines)
    dump.load(7, JIT + 16, "JS:*f /a/long/path/to/a.js:1:1", b"\x90" * 32)
    dump.move(9, index, JIT, JIT + 256, 32)
    return dump.bytes


def main():
    amd = recording(p.Event(11, 1 << 19, FIELDS | p.RAW), p.ZEN4, ibs)
    loads = p.Event(4, 0x1CD, FIELDS | p.WEIGHT_STRUCT | p.DATA_SRC, config1=30, precise=2)
    intel = recording(loads, p.SAPPHIRE, pebs)
    Path("base.data").write_bytes(amd.pipe_bytes())
    Path("stacks.data").write_bytes(with_stacks().pipe_bytes())
    Path("base.kallsyms").write_bytes(KALLSYMS)
    Path("sysfs/ibs_op/format").mkdir(parents=True, exist_ok=True)
    for name, text in ("type", "11"), ("format/cnt_ctl", "config:19"):
        Path("sysfs/ibs_op", name).write_text(text)

    files = [amd.pipe_bytes(), intel.file_bytes(), group_with_deferred_chains().file_bytes()]
    files.append(with_stacks().file_bytes())
    intel.records[:0] = [
        p.extension(1, b'{"backend":"pebs","alloc_min":0}'),
        p.extension(8, drained_allocations()),
        p.extension(9, b'{"notes":["Some were dropped."]}'),
    ]
    files.append(intel.file_bytes())
    amd.records = [p.record(81, raw_frame(b"".join(amd.records)))]
    files.append(amd.file_bytes())
    # A recording of the running kernel would have all of /proc/kallsyms read at each try.
    release = platform.release().encode()
    for path in (ROOT / "tests/recordings").glob("*.data"):
        files.append(path.read_bytes().replace(release, release[::-1]))
    write("recording", [bytes([view]) + file for view in range(VIEWS) for file in files])
    texts = NAMES.encode(), allocations(), PAGES.encode(), KALLSYMS, JIT_MAP, CHAINS
    texts += (jit_dump(False),)
    write(
        "attachment", [bytes([v, i]) + text for v in range(VIEWS) for i, text in enumerate(texts)]
    )
    Path("threads/input").mkdir(parents=True, exist_ok=True)
    shutil.copy("base.data", "threads")
    directories = thread_directories(recording(loads, p.SAPPHIRE, pebs))
    write("directory", [bytes([view]) + files for view in range(VIEWS) for files in directories])
    write("program", programs())
    write("dwarf", debug_sections())
    write("kallsyms", [KALLSYMS])
    write("go", [go_program()])
    write("unwind", unwind_tables())
    write("jit", [JIT_MAP])
    write("jitdump", [jit_dump(False), jit_dump(True)])
    write("option", [bytes([i]) + word.encode() for i, word in enumerate(OPTIONS.split())])


main()
