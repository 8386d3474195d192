"""Builds QEMU 7.2 with the model in it."""

import functools
import hashlib
import os
import re
import shutil
from pathlib import Path

import debian

HERE = Path(__file__).resolve().parent
SOURCES = sorted([*HERE.glob("model/*.[ch]"), *HERE.glob("qemu/*.[ch]")])
TARGET = "target/i386"
CONFIGURE = """--target-list=x86_64-softmmu --without-default-features --enable-tcg
    --enable-fdt=system --disable-werror --disable-debug-info --disable-install-blobs
    --with-git-submodules=ignore --disable-stack-protector --disable-pie
    --extra-ldflags=-no-pie --disable-qom-cast-debug""".split()
# All CPUs share one thread and one clock. They take turns of this many nanoseconds: short enough
# to contend for a cache line, and for one to answer another's interrupt soon.
TURN = 1000

INCLUDE_GLUE = (r'#include "cpu.h"\n()', '#include "memlens/qemu/glue.h"\n')
C_FILES = ", ".join(f"'memlens/{s.relative_to(HERE)}'" for s in SOURCES if s.suffix == ".c")
# For each of QEMU's files: patterns, and the text that replaces the group in each.
EDITS = {
    f"{TARGET}/meson.build": [(r"\ni386_softmmu_ss = .*?\n()", f"i386_ss.add(files({C_FILES}))\n")],
    f"{TARGET}/helper.h": [
        (
            r"()\Z",
            "DEF_HELPER_FLAGS_4(glue_access, TCG_CALL_NO_WG, void, env, tl, tl, i32)\n"
            "DEF_HELPER_1(glue_rdpmc, void, env)\n",
        )
    ],
    f"{TARGET}/tcg/misc_helper.c": [
        INCLUDE_GLUE,
        (r"helper_cpuid\(.*?&edx\);\n()", "glue_cpuid(env, &eax, &ebx, &ecx, &edx);\n"),
    ],
    f"{TARGET}/tcg/sysemu/misc_helper.c": [
        INCLUDE_GLUE,
        (r"helper_wrmsr\(.*?()switch", "if (!glue_write_msr(env, val)) "),
        (r"helper_rdmsr\(.*?()switch", "if (!glue_read_msr(env, &val)) "),
    ],
    f"{TARGET}/tcg/translate.c": [
        (r"} DisasContext;\n()", '#include "memlens/qemu/watch_accesses.h"\n'),
        (r"void i386_tr_translate_insn\(.*?;\n()", "watched_context = dc;\n"),
        (r"(gen_helper_rdpmc.*?)break", "gen_helper_glue_rdpmc(cpu_env);\n"),
    ],
    # Linux wants AMD's extended interrupt registers for IBS. There are four, and all are masked.
    "hw/intc/apic.c": [
        (
            r"uint64_t apic_mem_read\(.*?()case ",
            "case 0x40: return 0x40007;\ncase 0x50 ... 0x53: return APIC_LVT_MASKED;\n",
        )
    ],
    "accel/tcg/tcg-accel-ops-icount.c": [
        (
            r"= icount_get_limit\(\);\n()",
            f"if (CPU_NEXT(first_cpu)) cpu->icount_budget = MIN(cpu->icount_budget, {TURN});\n",
        )
    ],
}


def _write_if_changed(path, text):
    """Leaves an unchanged file's time alone, so that it is not compiled again."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def _edit(path, edits):
    original = path.with_name(path.name + ".unedited")
    if not original.exists():
        shutil.copy(path, original)
    text = original.read_text()
    for pattern, replacement in edits:
        found = re.search(pattern, text, re.DOTALL)
        if not found:
            raise debian.SetupError(f"cannot add the model to {path}: nothing matches {pattern}")
        text = text[: found.start(1)] + replacement + text[found.end(1) :]
    _write_if_changed(path, text)


def _build(scratch):
    tree = debian.cached("qemu", functools.partial(debian.unpack_source, "bookworm", "qemu"))
    with debian.locked("qemu"):
        for source in SOURCES:
            copy = tree / TARGET / "memlens" / source.relative_to(HERE)
            _write_if_changed(copy, source.read_text())
        for name, edits in EDITS.items():
            _edit(tree / name, edits)
        if not (tree / "build/build.ninja").exists():
            print("Building QEMU, which takes some minutes the first time", flush=True)
            debian.run("./configure", *CONFIGURE, cwd=tree)
        jobs = len(os.sched_getaffinity(0))
        debian.run("ninja", f"-j{jobs}", "qemu-system-x86_64", cwd=tree / "build")
        return Path(shutil.copy(tree / "build/qemu-system-x86_64", scratch))


def program():
    """The emulator's path. Each version of the model has one, so checkouts can share a cache."""
    digest = hashlib.sha256(repr(EDITS).encode())
    for source in SOURCES:
        digest.update(source.read_bytes())
    return debian.cached(f"emulator-{digest.hexdigest()[:12]}", _build)
