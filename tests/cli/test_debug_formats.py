"""One program in every form of debug information. Each must give what the plain form gives.

The plain form's lines are checked against llvm-symbolizer, and its members against the comments in
the source.
"""

import random
import re
import resource
from collections import namedtuple

from support.binaries import functions, llvm_frames, recording_of, row_frames
from support.harness import FIXTURES, Case, need, output_of

LEDGER = FIXTURES / "ledger"
UNITS = LEDGER / "main.c", LEDGER / "settle.c"
Place = namedtuple("Place", "function frames inlined type member")


class Ledger(Case):
    def run_here(self, command):
        return output_of(*command.split(), cwd=self.dir)

    def build(self, compiler, flags, sources=UNITS):
        """Builds `app`, and writes a recording with a sample on each byte of two functions."""
        for old in self.dir.iterdir():
            old.unlink()
        for linker in re.findall(r"-fuse-ld=(\w+)", flags):
            need(f"ld.{linker}")
        language = ["-xc++"] if "++" in compiler else []
        options = "-O2", *flags.split()
        output_of(compiler, "-c", *language, *options, *sources, cwd=self.dir)
        objects = [f"{source.stem}.o" for source in sources]
        driver = compiler.replace("clang++", "clang").replace("g++", "gcc")
        output_of(driver, *options, "-Wl,--build-id", *objects, "-o", "app", cwd=self.dir)
        self.sample()

    def sample(self):
        self.addresses = {
            start + offset: (name, offset)
            for name, (start, size) in functions(self.dir / "app").items()
            if re.search("settle|audit", name)
            for offset in range(size)
        }
        recording_of(self.dir / "app", self.addresses).write(self.dir / "memlens.data")

    def places(self, **options):
        """What the report says, by symbol and offset."""
        report = self.report("--by", "address,type,member", **options)
        self.warnings = str(report["warnings"])
        return {
            self.addresses[int(row["address"], 16)]: Place(
                row["function"],
                row_frames(row),
                [call["function"] for call in row["inlined"]],
                row["type"],
                row["member"] if row["type"] else None,
            )
            for row in report["rows"]
        }

    def check_lines(self, places):
        expected = llvm_frames(self.dir / "app", list(self.addresses))
        self.assertTrue(any(expected.values()))
        for address, frames in expected.items():
            self.assertEqual(places[self.addresses[address]].frames, frames, hex(address))

    def check_members(self, places, *sources):
        expected = {
            member
            for source in sources
            for member in re.findall(r"(?://|!) access: (\S+)", source.read_text())
        }
        found = {
            re.sub(r"^\w+(::|\.(?=account))", "", place.member or "") for place in places.values()
        }
        self.assertLessEqual(expected, found)

    def checked_places(self, *sources):
        places = self.places()
        self.check_lines(places)
        self.check_members(places, *(sources or [*UNITS, LEDGER / "ledger.h"]))
        return places

    def check_same(self, plain):
        places = self.places()
        for key, place in plain.items():
            self.assertEqual(places[key], place, f"{key} {self.warnings}")
        self.assertNotRegex(self.warnings, "libdwarf|missing")

    def check_forms(self, compiler, forms, sources=UNITS):
        """A form is the compiler's flags, and then any commands, with ";" between them."""
        self.build(compiler, "-g", sources)
        plain = self.checked_places(*(() if sources is UNITS else sources))
        for form in forms:
            with self.subTest(compiler=compiler, form=form):
                flags, *commands = form.split(";")
                self.build(compiler, flags, sources)
                for command in commands:
                    self.run_here(command)
                self.check_same(plain)


STRIP = (
    "objcopy --only-keep-debug app app.debug; strip app; objcopy --add-gnu-debuglink=app.debug app"
)
DWOS = "main.dwo settle.dwo"
DWP = f"llvm-dwp {DWOS} -o app.dwp; rm {DWOS}"
DWZ = "cp app other; dwz -m common.debug -r app other"
TYPE_UNITS = "-fdebug-types-section"
# A unit of DWARF 4 that has only a root, with a DW_AT_const_value of 5 MB.
LARGE_UNIT = """
    .section .debug_abbrev
1:  .byte 1, 0x11, 0, 0x1c, 0x04, 0, 0, 0
    .section .debug_info
    .long 3f - 2f
2:  .short 4
    .long 1b
    .byte 8, 1
    .long 5000000
    .incbin "noise"
3:  .section .note.GNU-stack
"""
COMMON = [
    "-gdwarf-2",
    "-gdwarf-4 -gdwarf64",
    "-g -gdwarf64 -fuse-ld=gold",
    "-g -fuse-ld=mold",
    "-g -ffunction-sections -fuse-ld=lld -Wl,--gc-sections",
    "-gdwarf-4 -gsplit-dwarf",
    "-g -gsplit-dwarf -gdwarf64",
    f"-gdwarf-4 -gsplit-dwarf -ffunction-sections; {DWP}",
    f"-g -gsplit-dwarf -ffunction-sections; {STRIP}",
]
WITH_TYPE_UNITS = [
    f"-gdwarf-4 {TYPE_UNITS}",
    f"-g {TYPE_UNITS}",
    f"-gdwarf-4 {TYPE_UNITS} -gsplit-dwarf",
    f"-g {TYPE_UNITS} -gsplit-dwarf",
    f"-gdwarf-4 {TYPE_UNITS} -gsplit-dwarf; {DWP}",
]


class Matrix(Ledger):
    def test_gcc(self):
        only = [
            "-g; objcopy --remove-section=.debug_aranges app",
            "-g -Wl,--compress-debug-sections=zstd",
            f"-gdwarf-4 -gsplit-dwarf; dwp -e app; rm {DWOS}",
            "-g -gsplit-dwarf -gz",
            "-gdwarf-3 -gz",
            f"-g; {DWZ} --dwarf-5",
        ]
        self.check_forms("gcc", COMMON + only)

    def test_large_compressed_sections(self):
        """The two helpers unpack these into one file in memory, unless `ulimit -f` forbids it."""

        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        self.build("gcc", "-g")
        plain = self.checked_places()
        (self.dir / "large.s").write_text(LARGE_UNIT)
        (self.dir / "noise").write_bytes(random.Random(1).randbytes(10000) * 500)
        for packing in "zlib", "zstd":
            flags = f"-Wl,--build-id,--compress-debug-sections={packing}"
            self.run_here(f"gcc {flags} main.o settle.o large.s -o app")
            self.sample()
            self.check_same(plain)
            self.assertEqual(self.places(preexec_fn=limit_files), plain)

    def test_clang(self):
        only = ["-g -gsplit-dwarf=single", f"-g -gsplit-dwarf; {DWP}; {STRIP}"]
        self.check_forms("clang", COMMON + only)

    def test_gxx(self):
        self.check_forms("g++", WITH_TYPE_UNITS + [f"-g; {DWZ}"])

    def test_clangxx(self):
        self.check_forms("clang++", WITH_TYPE_UNITS + [f"-g {TYPE_UNITS} -gsplit-dwarf; {DWP}"])

    def test_fortran(self):
        forms = f"-gdwarf-4 {TYPE_UNITS}", "-g -gsplit-dwarf -fuse-ld=mold"
        self.check_forms("gfortran", forms, [LEDGER / "ledger.f90"])

    def test_link_time_optimisation(self):
        for compiler, flags in ("g++", "-flto"), ("clang", "-flto=thin -fuse-ld=lld"):
            with self.subTest(compiler=compiler):
                self.build(compiler, f"-g {flags} -rdynamic")
                self.checked_places()

    def test_rust(self):
        source, plain = LEDGER / "ledger.rs", None
        version = tuple(map(int, output_of("rustc", "--version").split()[1].split(".")[:2]))
        for split in "", "-Csplit-debuginfo=unpacked", "-Csplit-debuginfo=packed":
            if split and version < (1, 65):
                self.skipTest("this rustc cannot split debug information; the plain form agrees")
            options = f"-g -O --crate-type=cdylib -Cpanic=abort {split} -o app"
            output_of("rustc", *options.split(), source, cwd=self.dir)
            self.sample()
            plain = plain or self.checked_places(source)
            self.check_same(plain)
            for part in self.dir.glob("*.dwo"):
                part.unlink()

    def test_go(self):
        source = LEDGER / "ledger.go"
        output_of("go", "build", "-ldflags=-B 0x0123456789abcdef", "-o", self.dir / "app", source)
        self.sample()
        self.checked_places(source)


class MissingParts(Ledger):
    def test_line_tables_only(self):
        for compiler, flags in ("gcc", "-g1"), ("clang", "-gline-tables-only"):
            self.build(compiler, flags)
            places = self.places()
            self.check_lines(places)
            self.assertEqual({place.type for place in places.values()}, {None})

    def test_a_package_beside_the_program_and_one_that_is_stale(self):
        self.build("clang", "-g -gsplit-dwarf")
        whole = self.places()
        self.run_here("llvm-dwp main.dwo -o app.dwp")
        self.check_same(whole)
        for command in f"{DWP}; {STRIP}".split(";"):
            self.run_here(command)
        (self.dir / ".debug").mkdir()
        (self.dir / "app.debug").rename(self.dir / ".debug/app.debug")
        self.check_same(whole)

    def test_the_shared_file_of_dwz(self):
        self.build("gcc", "-g")
        for command in f"{DWZ}; rm common.debug".split(";"):
            self.run_here(command)
        found = self.places()
        self.build("gcc", "-g")
        self.check_lines(found)
        self.assertIn("the file that dwz made", self.warnings)

    def test_dwz_shares_only_strings(self):
        source = self.dir / "one.c"
        for name, kind in ("other", "long"), ("app", "int"):
            source.write_text(
                f"struct counters {{ {kind} unsettled; }} totals;\n"
                f"{kind} settle(void) {{ return totals.unsettled; }}\n"
                f"{kind} main() {{ return 0; }}\n"
            )
            self.run_here(f"gcc -O2 -gdwarf-4 -Wl,--build-id one.c -o {name}")
        self.sample()
        plain = self.places()
        self.assertEqual(plain["settle", 0].member, "counters.unsettled")
        self.run_here("dwz -m common.debug -r app other")
        self.assertNotIn(".debug_info", self.run_here("readelf -SW common.debug"))
        self.check_same(plain)
        (self.dir / "common.debug").unlink()
        rows = self.report("--by", "line,type,member")["rows"]
        self.assertEqual({row["file"] for row in rows}, {"one.c"})
        self.assertNotIn("DW_FORM", str(rows))

    def test_one_dwo_of_two(self):
        for compiler, flags in ("gcc", "-g"), ("clang", "-g -fsplit-dwarf-inlining"):
            self.build(compiler, f"{flags} -gsplit-dwarf")
            whole = self.places()
            (self.dir / "settle.dwo").unlink()
            for key, place in self.places().items():
                if key[0] == "audit":
                    self.assertEqual(place, whole[key])
                else:
                    depth = None if compiler == "clang" else 1
                    self.assertEqual(place.frames, whole[key].frames[:depth])
            self.assertIn("settle.dwo is missing", self.warnings)
            self.assertNotIn("No lines", self.warnings)


class Linkers(Ledger):
    def test_folded_functions(self):
        units = {"one.c": ["pears", "gooseberries", "figs"], "two.c": ["blackcurrants", "nuts"]}
        for unit, names in units.items():
            body = "(long *p, long n) { while (n--) *(volatile long *)p += n; }\n"
            (self.dir / unit).write_text("".join(f"void {name}{body}" for name in names))
        for compiler, linker in ("gcc", "gold"), ("clang", "lld"), ("gcc", "mold"):
            need(f"ld.{linker}")
            self.run_here(f"{compiler} -O1 -g -ffunction-sections -c one.c two.c")
            for order in "one.o two.o", "two.o one.o":
                self.run_here(
                    f"gcc -fuse-ld={linker} -shared "
                    f"-Wl,--icf=all,--build-id,-Bsymbolic {order} -o app"
                )
                # Newer mold leaves folded functions out of .symtab.
                bodies = functions(self.dir / "app", "--dynamic")
                self.assertEqual(bodies["pears"], bodies["nuts"])
                start, size = bodies["pears"]
                recording = recording_of(self.dir / "app", range(start, start + size))
                (row,) = self.report(recording.write(self.dir / "r"), "--by", "line")["rows"]
                names = units[row["file"].split("/")[-1]]
                self.assertEqual(row["function"], names[row["line"] - 1], f"{linker} {order}")

    def test_stubs(self):
        """A function that only jumps to another shows where the other's stub is."""
        callees = "abort", "getpid", "rand", "chosen"
        (self.dir / "stubs.c").write_text(
            "static void one(void) {}\n"
            "static void *pick(void) { return one; }\n"
            'void chosen(void) __attribute__((ifunc("pick")));\n'
            "void abort(void), getpid(void), rand(void), *volatile taken;\n"
            "int main(void) { taken = rand; }\n"
            + "".join(f"void to_{name}(void) {{ {name}(); }}\n" for name in callees)
        )
        self.run_here("gcc -O2 -w -fno-builtin -fPIC -fvisibility=hidden -c stubs.c")
        forms = "bfd", "bfd -Wl,-z,ibtplt", "bfd -Wl,-z,now", "bfd -static", "gold", "mold"
        for form in *forms, "lld", "lld -Wl,-z,force-ibt", "lld -Wl,-z,retpolineplt":
            with self.subTest(form=form):
                need(f"ld.{form.split()[0]}")
                self.run_here(f"gcc -Wl,--build-id -fuse-ld={form} stubs.o -o app")
                stubs = {}
                for name in callees[-1:] if "static" in form else callees:
                    listing = self.run_here(f"objdump --disassemble=to_{name} app")
                    stub = int(re.search(r"\t(?:jmp|call) +(\w+)", listing)[1], 16)
                    stubs.update({stub: f"{name}@plt", stub + 7: f"{name}@plt"})
                recording = recording_of(self.dir / "app", stubs).write(self.dir / "r")
                rows = self.report(recording, "--by", "address")["rows"]
                self.assertEqual({int(row["address"], 16): row["function"] for row in rows}, stubs)
