"""Builds a small Linux from Debian's source: twice as it is, and once with a planted slowdown."""

import hashlib
import os
import shutil

import debian

SERIES = "6.12"
BUILDS = "base", "rebuilt", "slow"
# Beside these, every option is off. The CPU's drivers, IBS among them, come with PERF_EVENTS.
# memlens needs UNIX to start a command, and TMPFS for memfd_create().
OPTIONS = """64BIT SMP EXPERT PRINTK TTY SERIAL_8250 SERIAL_8250_CONSOLE BLK_DEV_INITRD BINFMT_ELF
    BINFMT_SCRIPT PROC_FS PROC_SYSCTL SYSFS DEVTMPFS MULTIUSER FUTEX EPOLL EVENTFD SIGNALFD TIMERFD
    POSIX_TIMERS HIGH_RES_TIMERS FILE_LOCKING ADVISE_SYSCALLS SHMEM KALLSYMS PERF_EVENTS RELOCATABLE
    RANDOMIZE_BASE DEBUG_KERNEL DEBUG_INFO_DWARF5 KERNEL_GZIP CC_OPTIMIZE_FOR_SIZE
    UNWINDER_FRAME_POINTER NET UNIX TMPFS""".split()

# The slowdown: getppid() reads a few scattered words of a table that no cache can hold.
FILE, FUNCTION = "kernel/sys.c", "__x64_sys_getppid"
OPENING = "SYSCALL_DEFINE0(getppid)\n{\n"
SLOW_LINE = "\t\tREAD_ONCE(table[place]);\n"
PLANTED = f"""\
\tstatic unsigned long table[1 << 23], place;

\tfor (int i = 0; i < 8; i++) {{
\t\tplace = (place * 1664525 + 1013904223) % ARRAY_SIZE(table);
{SLOW_LINE}\t}}
"""


def _make(tree, folder):
    # The version is in the kernel's banner, so each build has a build id of its own.
    version = f"KBUILD_BUILD_VERSION={BUILDS.index(folder.name) + 1}"
    debian.run("make", f"-j{len(os.sched_getaffinity(0))}", version, "bzImage", cwd=tree)
    folder.mkdir(parents=True)
    for name in "arch/x86/boot/bzImage", "vmlinux", FILE:
        shutil.copy(tree / name, folder)


def _build(scratch):
    print("Building Linux three times, which takes some minutes", flush=True)
    name = f"linux-source-{SERIES}"
    package = debian.unpack_newest(debian.KERNELS[SERIES], name, scratch)
    debian.run("tar", "--extract", "-f", package / f"usr/src/{name}.tar.xz", cwd=scratch)
    tree = scratch / name
    (tree / "wanted").write_text("".join(f"CONFIG_{option}=y\n" for option in OPTIONS))
    debian.run("make", "KCONFIG_ALLCONFIG=wanted", "allnoconfig", cwd=tree)
    _make(tree, scratch / "builds/base")
    _make(tree, scratch / "builds/rebuilt")
    before, opening, after = (tree / FILE).read_text().partition(OPENING)
    if not opening:
        raise debian.SetupError(f"{FILE} of {name} does not define getppid as expected")
    (tree / FILE).write_text(before + opening + PLANTED + after)
    _make(tree, scratch / "builds/slow")
    return scratch / "builds"


def folder():
    """It holds each of BUILDS, with a bzImage, a vmlinux and its version of FILE."""
    recipe = hashlib.sha256(repr((BUILDS, OPTIONS, FILE, OPENING, PLANTED)).encode()).hexdigest()
    return debian.cached(f"small-kernels-{SERIES}-{recipe[:12]}", _build)


def slow_line_number():
    source = folder() / "slow" / os.path.basename(FILE)
    return source.read_text().splitlines(keepends=True).index(SLOW_LINE) + 1
