"""Fetches Debian's kernels and sources into the cache, from the mirror that this machine uses.

It keeps package lists of its own, and changes none of apt's settings.
"""

import contextlib
import fcntl
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

_CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("MEMLENS_GUEST_CACHE") or _CACHE_HOME / "memlens-guest").resolve()
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Each series of Linux, and the suite that has it.
KERNELS = {
    "6.1": "bookworm",
    "6.12": "trixie",
    "6.17": "trixie-backports",
    "7.3": "trixie-backports",
}


class SetupError(Exception):
    """Something that the guest needs cannot be fetched or built."""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    if done.returncode:
        log = (done.stdout + done.stderr)[-4000:]
        raise SetupError(f"this failed: {' '.join(map(str, command))}\n{log}")
    return done.stdout


@contextlib.contextmanager
def locked(name):
    """Keeps other processes away from one entry of the cache, and gives its path."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield CACHE / name


def cached(name, make):
    """The path of an entry. If it is missing, `make(scratch_folder)` returns what to move there."""
    with locked(name) as path:
        if not path.exists():
            print(f"Preparing {path}", flush=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                make(Path(scratch)).rename(path)
        return path


def mirror():
    if chosen := os.environ.get("MEMLENS_DEBIAN_MIRROR"):
        return chosen
    if shutil.which("apt-get"):
        if found := run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"):
            return found.split()[0]
    raise SetupError(
        "apt knows no mirror of Debian\n"
        "  run apt-get update, or set MEMLENS_DEBIAN_MIRROR to the address of one"
    )


def _apt(folder, kind, *suites):
    """Returns a function that runs an apt program in `folder`, where it sees only `suites`."""
    (folder / "lists/partial").mkdir(parents=True)
    lines = [f"{kind} [signed-by={KEYRING}] {mirror()} {suite} main\n" for suite in suites]
    (folder / "sources.list").write_text("".join(lines))
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": folder,
        "APT::Sandbox::User": "root",  # apt's own user cannot write to the cache.
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]

    def apt(program, *arguments):
        return run(program, *options, *arguments, cwd=folder)

    apt("apt-get", "update", "--error-on=any")
    return apt


def unpack_newest(suite, pattern, folder):
    """Unpacks the package with the highest numbers among those whose names match `pattern`."""
    apt = _apt(folder, "deb", suite)
    names = [name for name in apt("apt-cache", "pkgnames").split() if re.fullmatch(pattern, name)]
    if not names:
        raise SetupError(f"Debian's {suite} has no package like {pattern}")
    newest = max(sorted(names), key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
    apt("apt-get", "download", newest)
    run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder / "unpacked")
    return folder / "unpacked"


def unpack_backport(suite, package, folder):
    """Unpacks a package of the suite's backports, and all that it depends on, into one tree."""
    apt = _apt(folder, "deb", suite, f"{suite}-backports")
    options = "--download-only", "--yes", "--no-install-recommends", "-oDebug::NoLocking=1"
    apt("apt-get", "install", *options, f"{package}/{suite}-backports")
    for archive in folder.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", archive, folder / "unpacked")
    return folder / "unpacked"


def unpack_source(suite, package, folder):
    _apt(folder, "deb-src", suite)("apt-get", "source", package)
    return next(folder.glob("*/debian")).parent


def _fetch_kernel(series, folder):
    # Newer series have the kernel in linux-binary, and their linux-image only depends on that.
    # Of two names with the same numbers, unpack_newest() takes the first in the alphabet.
    pattern = rf"linux-(binary|image)-{re.escape(series)}\.[-+.\w]+-cloud-amd64"
    return next(unpack_newest(KERNELS[series], pattern, folder).glob("**/vmlinuz*"))


def kernel(series):
    """The vmlinuz of a series in KERNELS. Delete it from the cache to get the newest again."""
    return cached(f"vmlinuz-{series}", functools.partial(_fetch_kernel, series))
