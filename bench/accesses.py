"""Builds real programs, and lists what memlens says that each of their instructions accesses."""

import dataclasses
import re
from pathlib import Path

from measure import ROOT, output_of

KCONFIG_FILES = "conf", "confdata", "expr", "menu", "preprocess", "symbol", "util"
ON_THE_STACK = re.compile(r"\(%rsp|^(push|pop|leave|i?ret)[^(:]*$")


@dataclasses.dataclass(frozen=True)
class Access:
    """One line of tests/list_accesses."""

    address: int
    function: str
    verdict: str
    type: str
    member: str
    offset: int
    width: int
    instruction: str


def list_accesses(*arguments: object) -> list[Access]:
    """Leaves out what is addressed from rsp, and what memlens finds to be a spill or a canary."""
    found = []
    for line in output_of(ROOT / "build/tests/list_accesses", *arguments).splitlines():
        address, function, verdict, type_name, member, _, offset, width, text = line.split("\t")
        if verdict not in ("stack", "canary") and not ON_THE_STACK.search(text):
            place = int(offset), int(width)
            found.append(
                Access(int(address, 16), function, verdict, type_name, member, *place, text)
            )
    return found


def build_kconfig(linux: Path, compiler: str, program: Path, *extra: object) -> Path:
    """Builds `conf`, which makes a kernel's .config."""
    kconfig, folder = linux / "scripts/kconfig", program.parent
    parser, lexer = folder / "parser.tab.c", folder / "lexer.lex.c"
    output_of("bison", "-t", "-l", "-d", "-o", parser, kconfig / "parser.y")
    output_of("flex", "-L", "-o", lexer, kconfig / "lexer.l")
    includes = [f"-I{each}" for each in (kconfig, folder, linux / "scripts/include")]
    sources = [kconfig / f"{name}.c" for name in KCONFIG_FILES]
    output_of(compiler, "-O2", "-g", *includes, *sources, lexer, parser, *extra, "-o", program)
    return program


def build_json(compiler: str, program: Path) -> Path:
    output_of(compiler, "-std=c++17", "-O2", "-g", ROOT / "bench/json.cpp", "-o", program)
    return program
