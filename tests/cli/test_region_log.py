"""The log of regions is small, loses nothing silently, and serves the released header too."""

import re
import resource
import struct

from support.harness import FIXTURES, ROOT, Case, compiled, output_of

TIMER = "--backend", "timer", "--user"
TODAY = f"-I{ROOT}/include"
RELEASED = f"-I{FIXTURES}/released"
MB = 1 << 20


def limit_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


class RegionLog(Case):
    def setUp(self):
        super().setUp()
        self.marking = compiled(FIXTURES / "marking.c", "-O1", "-pthread", TODAY)

    def regions(self):
        rows = self.report("--by", "region")["rows"]
        return {row["region"] for row in rows if row["share"] > 0.05}

    def marks(self):
        """Reads the file's marks by the format's description: (time, thread, region)."""
        data = (self.dir / "memlens.data").read_bytes()
        at, size = struct.unpack_from("<QQ", data, 40)
        end = at + size
        while at < end:
            kind, _, length = struct.unpack_from("<IHH", data, at)
            if kind == 65:
                extension, _, payload = struct.unpack_from("<HHI", data, at + 16)
                if extension == 7:
                    yield from struct.iter_unpack("<QII", data[at + 24 : at + 24 + payload])
            at += length

    def test_it_is_small_and_out_of_core_dumps(self):
        maps = self.record(*TIMER, "--", self.marking, "size").stdout
        [(size, flags)] = re.findall(r"(?s)memfd:memlens.*?Size: +(\d+).*?VmFlags:([^\n]*)", maps)
        self.assertLess(int(size), 3000)
        self.assertIn("dd", flags.split())
        size = self.record(*TIMER, "--", "sh", "-c", "stat -Lc %s $MEMLENS_REGION_LOG").stdout
        self.assertLess(int(size), 3 * MB)

    def test_under_limits(self):
        self.record(*TIMER, "--", "sh", "-c", f"ulimit -v 100000; {self.marking} size")
        self.assertEqual(self.regions(), {"work"})
        self.record(*TIMER, "--", self.marking, "size", preexec_fn=limit_files(50 * MB))
        self.assertEqual(self.regions(), {"work"})

    def test_limits_that_leave_no_room_are_said(self):
        small = limit_files(MB)
        done = self.record(*TIMER, "--no-cache", "--", self.marking, "size", preexec_fn=small)
        self.assertRegex(done.stderr, "regions .* are not recorded")
        self.assertIn("no marks", self.memlens("report", "--by", "region").stderr)
        used = sum(map(int, re.findall(r"(?m)^Size: +(\d+)", output_of(self.marking, "size"))))
        done = self.record(
            *TIMER, "--", "sh", "-c", f"ulimit -v {used + 1000}; {self.marking} size"
        )
        self.assertIn("Regions are missing for 1 of", done.stderr)

    def test_chunks_and_threads_are_reused_and_every_mark_arrives(self):
        for mode, pairs in ("burst", 8 * sum(range(10001, 10007))), ("crowd", 12 * 200 * 64):
            self.assertNotIn("dropped", self.record(*TIMER, "--", self.marking, mode).stderr)
            last, count = {}, 0
            for time, thread, region in self.marks():
                before, was_inside = last.get(thread, (0, False))
                self.assertTrue(time >= before and bool(region) != was_inside)
                last[thread] = time, bool(region)
                count += 1
            self.assertEqual(count, 2 * pairs)

    def test_a_flood_is_counted_and_leaves_room_for_other_threads(self):
        done = self.record(*TIMER, "--", self.marking, "flood")
        dropped = int(re.search(r"(\d+) marks of regions .* dropped", done.stderr)[1])
        self.assertEqual(dropped + sum(region != 1 for _, _, region in self.marks()), 2000004)
        report = self.report("--by", "region")
        self.assertLessEqual({"quiet", "after", "[dropped]"}, {r["region"] for r in report["rows"]})
        self.assertIn("dropped", " ".join(report["notes"]))

    def test_a_program_built_with_the_released_header(self):
        program = compiled(FIXTURES / "regions.c", "-O2", "-pthread", RELEASED)
        self.record(*TIMER, "--", program)
        self.assertEqual(self.regions(), {"outer/first", "second", "outer/child"})

    def test_both_headers_in_one_program(self):
        spin = "for (volatile int i = 0; i < 300000; i++) {}"
        (self.dir / "inner.c").write_text(
            f'#include <memlens/region.h>\nvoid inner(void) {{ MEMLENS_REGION("inner"); {spin} }}'
        )
        (self.dir / "main.c").write_text(
            "#include <memlens/region.h>\nvoid inner(void);\nint main(void) {"
            f' for (int n = 0; n < 100; n++) {{ MEMLENS_REGION("outer"); inner(); {spin} }} }}'
        )
        for inner, main in (RELEASED, TODAY), (TODAY, RELEASED):
            output_of("gcc", inner, "-c", "inner.c", cwd=self.dir)
            output_of("gcc", main, "-pthread", "main.c", "inner.o", cwd=self.dir)
            self.record(*TIMER, "--", "./a.out")
            self.assertEqual(self.regions(), {"outer", "outer/inner"})
            times = [time for time, _, _ in self.marks()]
            self.assertEqual((len(times), times), (400, sorted(times)))
