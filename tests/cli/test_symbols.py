"""One program in several kinds of build, against llvm-symbolizer, and where files are found."""

import http.server
import lzma
import os
import random
import shutil
import subprocess
import threading

from support.binaries import address_of, build_id, functions, llvm_frames, recording_of, row_frames
from support.harness import FIXTURES, Case, compiled, missing, need, output_of
from support.perfdata import Recording

SOURCE = FIXTURES / "inlines.c"


class Symbols(Case):
    def build(self, *flags, compiler="gcc", source=SOURCE, name="app"):
        output_of(compiler, "-O2", "-Wl,--build-id", *flags, source, "-o", name, cwd=self.dir)
        return self.dir / name

    def sample(self, binary):
        """Writes a recording with a sample on each byte of code, and returns LLVM's frames."""
        bodies = functions(binary).values()
        addresses = sorted({start + i for start, size in bodies for i in range(size)})
        recording_of(binary, addresses).write(self.dir / "memlens.data")
        return llvm_frames(binary, addresses)

    def frames(self, *options, **more):
        return {
            int(row["address"], 16): row_frames(row)
            for row in self.report("--by", "address", *options, **more)["rows"]
        }

    def check(self, expected, *options, **more):
        self.assertGreater(max(map(len, expected.values())), 2)
        found = self.frames(*options, **more)
        for address, frames in expected.items():
            self.assertEqual(found[address], frames, hex(address))

    def inlined_names(self):
        return {call["function"] for row in self.report()["rows"] for call in row["inlined"]}

    def strip(self, binary, debug):
        debug.parent.mkdir(parents=True, exist_ok=True)
        output_of("objcopy", "--only-keep-debug", binary, debug)
        output_of("strip", binary)


class Formats(Symbols):
    def test_matrix(self):
        shared = [
            "-gdwarf-4",
            "-gdwarf-5",
            "-g -O0",
            "-g -no-pie",
            "-g -static",
            "-g -ffunction-sections -Wl,--gc-sections",
            "-gdwarf-4 -ffunction-sections -fuse-ld=lld -Wl,--gc-sections",
        ]
        cases = [(compiler, flags) for compiler in ("gcc", "clang") for flags in shared]
        cases += [
            ("gcc", "-g -flto"),
            ("clang", "-g -flto -fuse-ld=lld"),
        ]
        for compiler, flags in cases:
            with self.subTest(compiler=compiler, flags=flags):
                binary = self.build(*flags.split(), compiler=compiler)
                start, size = next(
                    body
                    for name, body in functions(binary).items()
                    if name.startswith("walk") and "cold" not in name
                )
                addresses = list(range(start, start + size))
                recording_of(binary, addresses).write(self.dir / "memlens.data")
                self.check(llvm_frames(binary, addresses))
                self.assertLessEqual({"fetch", "fetch_two"}, self.inlined_names())

    def test_cplusplus(self):
        for compiler in "g++", "clang++":
            self.check(
                self.sample(self.build("-g", compiler=compiler, source=FIXTURES / "templates.cc"))
            )
            self.assertIn(
                "shop::Index::find(int) const",
                str(self.report("--function", "shop::Index::find")["rows"]),
            )

    def test_packed_sections(self):
        for packing in "zlib-gnu", "zstd":
            binary = self.build("-g")
            expected = self.sample(binary)
            if subprocess.run(
                ["objcopy", f"--compress-debug-sections={packing}", binary], capture_output=True
            ).returncode:
                self.skipTest(f"this objcopy has no {packing}")
            self.check(expected)

    def test_packed_sections_of_a_32_bit_file(self):
        (self.dir / "narrow.c").write_text(
            "".join(f"int f{i}(int *p) {{ return p[{i}]; }}\n" for i in range(50))
        )
        binary = self.build("-m32", "-g", "-gz", "-shared", "-nostdlib", source="narrow.c")
        self.assertRegex(output_of("readelf", "-SW", binary), r"debug_line .* C ")
        expected = self.sample(binary)
        self.assertEqual(self.frames(), expected)

    def test_a_function_in_a_section_whose_number_needs_32_bits(self):
        sections = "".join(f'.section .s{i},"ax"\nnop\n' for i in range(0xFF10))
        (self.dir / "many.s").write_text(
            f"{sections}.type last,@function\nlast: ret\n.size last,1\n"
        )
        binary = self.build("-shared", "-nostdlib", "-fuse-ld=lld", source="many.s")
        recording_of(binary, [address_of(binary, "last")]).write(self.dir / "memlens.data")
        self.assertEqual(self.report("--by", "function")["rows"][0]["function"], "last")

    def test_a_plain_section_that_begins_like_a_packed_one(self):
        binary = self.build("-g")
        expected = self.sample(binary)
        output_of("objcopy", "--dump-section", ".debug_str=strings", binary, cwd=self.dir)
        strings = self.dir / "strings"
        strings.write_bytes(b"ZLIB\0\0" + strings.read_bytes()[6:])
        output_of("objcopy", "--update-section", ".debug_str=strings", binary, cwd=self.dir)
        self.check(expected)
        self.assertEqual(self.inlined_names(), {"fetch", "fetch_two"})

    def test_dwz(self):
        for version in 4, 5:
            binary, other = (
                self.build(f"-gdwarf-{version}", name=name) for name in ("app", "other")
            )
            expected = self.sample(binary)
            output_of("dwz", "-m", "common.debug", "-r", binary, other, cwd=self.dir)
            self.check(expected)
            self.assertEqual(self.inlined_names(), {"fetch", "fetch_two"})

    def test_mini_debug_info(self):
        binary = self.build()
        recording_of(binary, [address_of(binary, "walk") + 5]).write(self.dir / "memlens.data")
        self.strip(binary, self.dir / "mini")
        self.assertFalse(self.report()["rows"][0]["named"])
        (self.dir / "mini.xz").write_bytes(lzma.compress((self.dir / "mini").read_bytes()))
        output_of("objcopy", "--add-section", ".gnu_debugdata=mini.xz", binary, cwd=self.dir)
        done = self.memlens("report")
        self.assertIn("walk+0x5", done.stdout)
        self.assertIn("No lines for 100.0% of the cost, in app", done.stderr)


class Places(Symbols):
    def test_debug_link(self):
        for flags, place in (
            ((), "app.dbg"),
            ((), ".debug/app.dbg"),
            (("-Wl,--build-id=none",), "app.dbg"),
        ):
            binary = self.build("-g", *flags)
            expected = self.sample(binary)
            self.strip(binary, self.dir / place)
            output_of("objcopy", f"--add-gnu-debuglink={self.dir / place}", binary)
            os.utime(self.dir / "memlens.data")
            self.check(expected)
            shutil.copy(self.build("-g", "-O1", *flags, name="other"), self.dir / place)
            self.assertFalse(any(self.frames().values()))

    def test_by_build_id(self):
        binary = self.build("-g")
        expected, identity = self.sample(binary), build_id(binary)
        in_perf_cache = self.dir / ".debug/.build-id" / identity[:2] / identity[2:] / "elf"
        in_perf_cache.parent.mkdir(parents=True)
        binary.rename(in_perf_cache)
        self.check(expected)
        rooted = self.dir / f"root{binary}"
        rooted.parent.mkdir(parents=True)
        in_perf_cache.rename(rooted)
        self.check(expected, "--symfs", "root")
        self.strip(rooted, self.dir / "d/.build-id" / identity[:2] / f"{identity[2:]}.debug")
        self.check(expected, "--symfs", "root", "--debug-dir", "d")

    def test_debuginfod_only_when_asked(self):
        if "libdebuginfod.so.1" not in output_of(need("/sbin/ldconfig"), "-p"):
            missing("libdebuginfod")
        binary = self.build("-g")
        expected, asked = self.sample(binary), []
        served = self.dir / "served/buildid" / build_id(binary)
        self.strip(binary, served / "debuginfo")
        binary.rename(served / "executable")

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                asked.append(self.path)

        with http.server.HTTPServer(
            ("127.0.0.1", 0), lambda *a: Handler(*a, directory=self.dir / "served")
        ) as server:
            threading.Thread(target=server.serve_forever).start()
            env = {
                "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                "no_proxy": "127.0.0.1",
            }
            try:
                self.report(env=env)
                self.assertEqual(asked, [])
                self.check(expected, "--debuginfod", env=env)
            finally:
                server.shutdown()

    def test_the_wrong_file_gives_no_names_and_one_warning(self):
        binary = compiled(SOURCE, "-O2", "-g")
        address = address_of(binary, "walk")
        for options, cause in (dict(path="/gone/inlines"), "is missing"), (
            dict(identity="ab" * 20),
            "another build id",
        ):
            done = self.memlens(
                "report",
                recording_of(binary, [address, address + 1], **options).write(self.dir / "r"),
            )
            self.assertIn(f"inlines+{address:#x}", done.stdout)
            self.assertNotIn("walk", done.stdout)
            self.assertRegex(done.stderr, f"\\A[^\n]*{cause}[^\n]*\n\\Z")

    def test_without_a_build_id_a_newer_file_is_not_believed(self):
        binary = self.build("-g")
        path = recording_of(binary, [address_of(binary, "walk")], identity="").write(self.dir / "r")
        self.assertIn("no build id", self.memlens("report", path).stderr)
        os.utime(path, (1, 1))
        self.assertFalse(self.report(path)["rows"][0]["named"])
        self.assertTrue(self.report(path, "--symfs", "/")["rows"][0]["named"])

    def test_a_jit_map(self):
        r = Recording()
        r.mmap("//anon", 0x1000, 0x1000, pid=77)
        for address in 0x1005, 0x1105, 0x1900:
            r.sample(address, pid=77)
        (self.dir / "tmp").mkdir()
        (self.dir / "tmp/perf-77.map").write_bytes(
            b"\xef\xbb\xbf1000 A0 a@b c\r\n\r\nnonsense\r\n10F0 80 freed\r\n0x1100\t0x10\tnewer\r\n"
        )
        rows = self.report(r.write(self.dir / "r"), "--symfs", self.dir)["rows"]
        self.assertEqual([row["function"] for row in rows], ["a@b c", "newer", "[anon]+0x1900"])

    def test_a_damaged_file_costs_only_its_own_names(self):
        binary = self.build("-g")
        count, sound, rng = len(self.sample(binary)), binary.read_bytes(), random.Random(5)
        first_debug_byte = sound.index(b"GCC: (")
        for trial in range(120):
            data = bytearray(sound[: rng.randrange(len(sound))] if trial % 10 == 0 else sound)
            for _ in range(rng.randrange(1, 30)):
                data[
                    rng.randrange(first_debug_byte * (trial % 3 > 0) % len(data), len(data))
                ] = rng.choice([0, 255, rng.randrange(256)])
            binary.write_bytes(data)
            self.assertEqual(self.report()["total"]["samples"], count)
