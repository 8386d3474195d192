"""Boots an unchanged Linux on an emulated CPU that has IBS or PEBS, and runs a shell job there."""

import operator
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import debian
import emulator
from support.harness import MEMLENS, Case, compiled

HERE = Path(__file__).resolve().parent
# The vendor, family and model of each CPU. model/processors.c describes their PMUs.
CPUS = {
    "zen3": ("AuthenticAMD", 0x19, 0x01),
    "zen4": ("AuthenticAMD", 0x19, 0x11),
    "zen5": ("AuthenticAMD", 0x1A, 0x02),
    "zen6": ("AuthenticAMD", 0x1A, 0x50),
    "skylake": ("GenuineIntel", 6, 0x55),
    "icelake": ("GenuineIntel", 6, 0x6A),
    "sapphire": ("GenuineIntel", 6, 0x8F),
}
KERNELS = tuple(debian.KERNELS)
# The CPU does not admit to a hypervisor, since Linux and memlens would then expect no PMU.
FEATURES = "-hypervisor,-la57,-svm,-erms,min-xlevel=0x8000001b"
KERNEL_OPTIONS = """console=ttyS0 quiet panic=-1 nowatchdog tsc=reliable mitigations=off
    cryptomgr.notests""".split()
TIMEOUT = 1800
COMPLAINTS = r"WARNING:|BUG:|Oops|Call Trace|NMI received|unchecked MSR access|PEBS record"


def program(name):
    """Builds programs/NAME.c, once for each process."""
    return compiled(HERE / "programs" / f"{name}.c", "-O2", "-g", "-pthread")


def _copy_in(source, root, name):
    """Copies a folder or a file to the path `name` under `root`, a program with its libraries."""
    target = root / str(name).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    if Path(source).is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        return
    shutil.copy(source, target)
    listing = subprocess.run(["ldd", source], capture_output=True, text=True).stdout
    for library in re.findall(r"(/\S+) \(0x", listing):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def _make_initrd(folder, job, files):
    root = folder / "root"
    for name in "etc", "proc", "sys", "dev", "tmp", "out", "root":
        (root / name).mkdir(parents=True)
    (root / "job").write_text(job)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    always = {
        "/init": HERE / "init",
        "/bin/busybox": shutil.which("busybox"),
        "/bin/memlens": MEMLENS,
        "/bin/send": program("send"),
    }
    for name, source in {**always, **files}.items():
        _copy_in(source, root, name)
    debian.run("chmod", "-R", "a+rX", root)
    debian.run("chmod", "1777", root / "tmp", root / "out")
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    archive = ["cpio", "--create", "--format=newc", "--owner=0:0", "-O", folder / "initrd"]
    debian.run(*archive, input=names, cwd=root)
    return folder / "initrd"


def _command(cpu, kernel, cpu_count, initrd, console):
    vendor, family, model = CPUS[cpu]
    identity = f"vendor={vendor},family={family},model={model},model-id=Emulated {cpu}"
    return [
        emulator.program(),
        *("-nodefaults", "-no-reboot", "-display", "none", "-serial", f"file:{console}"),
        *("-L", "/usr/share/seabios", "-L", "/usr/share/qemu"),
        # An instruction takes 1 ns of the guest's time, however busy the host is.
        *("-accel", "tcg", "-icount", "shift=0,sleep=off"),
        *("-cpu", f"max,{identity},{FEATURES}", "-smp", str(cpu_count), "-m", "2G"),
        *("-kernel", debian.kernel(kernel) if kernel in KERNELS else kernel),
        *("-initrd", initrd, "-append", " ".join(KERNEL_OPTIONS)),
    ]


def boot(cpu, kernel, job, out, files=None, cpu_count=1):
    """Runs `job`, a script for busybox's sh, as root in /out, and copies /out to the folder `out`.

    `cpu` is one of CPUS, and `kernel` one of KERNELS or the path of a vmlinuz. `files` maps paths
    in the guest to files or folders here. memlens is always there, and `su user -c COMMAND` runs
    without privilege. There is no network.

    `out` also gets the job's output as `log`, its exit status as `status`, and `dmesg`.
    """
    with tempfile.TemporaryDirectory(prefix="memlens-guest-") as scratch:
        folder = Path(scratch)
        initrd, console = _make_initrd(folder, job, files or {}), folder / "console"
        console.touch()
        with open(folder / "out.tar", "wb") as archive:
            done = subprocess.run(
                _command(cpu, kernel, cpu_count, initrd, console),
                env={**os.environ, "GUEST_PROCESSOR": cpu},
                stdin=subprocess.DEVNULL,
                stdout=archive,
                stderr=subprocess.PIPE,
                text=True,
                timeout=TIMEOUT,
            )
        ending = done.stderr + console.read_text(errors="replace")[-4000:]
        assert tarfile.is_tarfile(folder / "out.tar"), f"the guest sent nothing back:\n{ending}"
        Path(out).mkdir(parents=True, exist_ok=True)
        debian.run("tar", "--extract", "--no-same-owner", "-f", folder / "out.tar", "-C", out)
    return Path(out)


class GuestCase(Case):
    """Tests of what one job leaves in `self.out`. They run once for each CPU with each kernel.

    A subclass without a `job` calls `boot` itself. To keep `self.out` of each run, set
    MEMLENS_GUEST_KEEP to a folder.
    """

    cpus = kernels = ()
    cpu_count = 1
    programs = ("truth",)  # Of programs/. They are in the guest's /bin, and in `self.root`/bin.
    job = None
    cpu = kernel = None  # The combination that is running, which main.py sets.

    @classmethod
    def files(cls):
        """What to copy in, as for `boot`."""
        return {f"/bin/{name}": program(name) for name in cls.programs}

    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="memlens-guest-")
        cls.addClassCleanup(scratch.cleanup)
        cls.is_amd = CPUS[cls.cpu][0] == "AuthenticAMD"
        cls.out = Path(scratch.name)
        if keep := os.environ.get("MEMLENS_GUEST_KEEP"):
            cls.out = Path(keep).resolve() / f"{cls.__name__}-{cls.cpu}-{cls.kernel}"
            shutil.rmtree(cls.out, ignore_errors=True)
        cls.root = cls.out / "symfs"
        for name in cls.programs:
            _copy_in(program(name), cls.root, f"/bin/{name}")
        if cls.job:
            boot(cls.cpu, cls.kernel, cls.job, cls.out, cls.files(), cls.cpu_count)

    def id(self):
        return f"{super().id()}[{self.cpu},{self.kernel}]"

    def text(self, name):
        return (self.out / name).read_text(errors="replace")

    def recording(self, name):
        """The arguments with which a view here reads a recording that the job made."""
        self.assertTrue((self.out / name).exists(), f"no {name}:\n{self.text('log')}")
        return self.out / name, "--symfs", self.root

    def rows(self, name, keys, *options):
        """The rows of a recording's report, by the value of the one key, or a tuple of several."""
        rows = self.report(*self.recording(name), "--by", keys, *options)["rows"]
        key_of = operator.itemgetter(*keys.split(","))
        # Where rows agree in these values, as threads of one name do, the costliest is kept.
        return {key_of(row): row for row in reversed(rows)}

    def assertBetween(self, value, low, high):
        self.assertTrue(value is not None and low <= value <= high, f"{value}, not {low} to {high}")

    def assertKernelIsQuiet(self):
        dmesg = self.text("dmesg")
        self.assertIn("Linux version", dmesg)
        if found := re.search(COMPLAINTS, dmesg):
            self.fail("the kernel complained:\n" + dmesg[found.start() :][:3000])
