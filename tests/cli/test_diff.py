"""`memlens diff`. tests/unit/test_statistics.c tests its error rates."""

import csv
import json

from support.binaries import build_id, functions, llvm_frames
from support.harness import Case, compiled, output_of, shared
from support.perfdata import BASE, Recording, ibs_event, ibs_load, words

SOURCE = """\
{top}
{attribute} long lookup(const volatile long *table)
{{
    long sum = table[1]; /* first */
    {inserted}
    sum += table[2]; /* second */
    return sum + table[3]; /* third */
}}
int main(int count, char **words)
{{
    const volatile long *table = (const volatile long *)words;
    return (int)(lookup(table) + table[count]); /* own */
}}
"""
OUT_OF_LINE = "__attribute__((noipa))"


def thrice(before, after):
    """Three equal runs of each side, as from a machine whose speed never drifts."""
    return *[before] * 3, "--vs", *[after] * 3


class Diff(Case):
    def program(self, name, *sources):
        paths = [self.dir / name / f"part{i}/source.c" for i in range(len(sources))]
        for path, text in zip(paths, sources):
            path.parent.mkdir(parents=True)
            path.write_text(text)
        output_of(
            "gcc",
            "-O1",
            "-g",
            "-pie",
            "-fpie",
            "-Wl,--build-id",
            *paths,
            "-o",
            self.dir / name / name,
        )
        return self.dir / name / name

    def marked(self, name, top="", attribute=OUT_OF_LINE, inserted=""):
        """A program, and an address on each of its marked lines."""
        text = SOURCE.format(top=top, attribute=attribute, inserted=inserted)
        binary = self.program(name, text)
        marks = {
            i + 1: line.split()[-2]
            for i, line in enumerate(text.splitlines())
            if line.endswith("*/")
        }
        bodies = [
            body for symbol, body in functions(binary).items() if symbol in ("main", "lookup")
        ]
        frames = llvm_frames(binary, [start + i for start, size in bodies for i in range(size)])
        return binary, {
            marks[each[0][1]]: address
            for address, each in frames.items()
            if each and each[0][1] in marks
        }

    def write(self, name, binary, loads, event=None, **options):
        """`loads` has an address, a count and a latency for each site, and may have a source."""
        r = Recording(event or ibs_event(), **options)
        r.mmap(binary, build_id=build_id(binary))
        for address, count, latency, *source in loads:
            for i in range(count):
                r.sample(
                    BASE + address,
                    raw=ibs_load(latency + i % 3 - 1, source=source[0] if source else 3),
                )
        r.write(self.dir / name)
        return r

    def diff(self, *arguments, status=0):
        return json.loads(
            self.memlens("diff", "--format", "json", "--top", 0, *arguments, status=status).stdout
        )

    def verdicts(self, *arguments):
        return [(row["function"], row["verdict"]) for row in self.diff(*arguments)["rows"]]


class Figures(Diff):
    def setUp(self):
        super().setUp()
        self.binary, at = self.marked("app")
        self.lookup, self.main = at["first"], at["own"]
        self.pair("a", 2000, 100)

    def pair(self, name, count, latency, *source, **options):
        return self.write(
            name,
            self.binary,
            [(self.lookup, count, latency, *source), (self.main, 6000, 100)],
            **options,
        )

    def test_slower_misses_and_more_misses(self):
        self.pair("slower", 2000, 150, 0x13)
        result = self.diff(*thrice("a", "slower"))
        self.assertEqual([row["verdict"] for row in result["rows"]], ["regressed", "unchanged"])
        row = result["rows"][0]
        self.assertAlmostEqual(row["change"], 0.5, 3)
        self.assertAlmostEqual(row["before"] / (2000 * 100 * 1000), 1, 3)
        self.assertAlmostEqual(
            row["interval"][1] - row["interval"][0], 2 * 1.96 * 1.5 * (2 / 6000) ** 0.5, 2
        )
        self.assertEqual(
            (row["cause"], row["p50"], row["level_shift"]["level"]),
            ("slower misses", {"before": 100, "after": 150}, "remote DRAM"),
        )
        self.pair("more", 3000, 100)
        self.assertEqual(self.diff("a", "more")["rows"][0]["cause"], "more misses")
        self.assertEqual(self.diff("more", "a")["rows"][0]["verdict"], "improved")

    def test_period_and_work_scale_the_cost(self):
        self.write(
            "b",
            self.binary,
            [(self.lookup, 1000, 100), (self.main, 3000, 100)],
            ibs_event(period=2000),
        )
        self.assertAlmostEqual(self.diff("a", "b")["total"]["change"], 0, 3)
        self.assertAlmostEqual(self.diff("a", "b", "--work", "10,5")["total"]["change"], 1, 3)

    def test_the_gate(self):
        self.pair("worse", 2000, 150)
        self.write("few", self.binary, [(self.main, 30, 100)])
        self.write("without", self.binary, [(self.main, 8000, 100)])
        for files, limit, status in (
            ("a a", "10%", 0),
            ("a worse", "10%", 3),
            ("a worse", "60", 0),
            ("few few", "10%", 4),
            ("without a", "10%", 3),
        ):
            self.diff(*files.split(), "--fail-above", limit, status=status)
        self.assertEqual(self.verdicts("few", "few"), [("main", "inconclusive")])
        self.assertEqual(self.verdicts("without", "a")[0], ("lookup", "added"))

    def test_runs_that_disagree_widen_the_interval(self):
        for name, latency in ("b", 60), ("c", 140), ("d", 90), ("e", 170), ("f", 130):
            self.write(
                name, self.binary, [(self.lookup, 2000, latency), (self.main, 6000, latency)]
            )
        self.assertEqual(self.diff(*thrice("a", "f"))["total"]["verdict"], "regressed")
        result = self.diff("a", "b", "c", "--vs", "d", "e", "f")
        self.assertEqual(
            {row["verdict"] for row in [result["total"], *result["rows"]]}, {"inconclusive"}
        )

    def test_one_run_of_each_side_may_have_drifted(self):
        for name, latency in ("drifted", 130), ("tripled", 300):
            self.write(
                name, self.binary, [(self.lookup, 2000, latency), (self.main, 6000, latency)]
            )
        result = self.diff("a", "drifted", "--fail-above", "10%", status=4)
        for row in result["total"], *result["rows"]:
            self.assertEqual((row["verdict"], row["reason"]), ("inconclusive", "one_run"))
        self.assertIn("memlens compare", result["gate_reason"])
        self.assertEqual(self.diff("a", "tripled")["total"]["verdict"], "regressed")

    def test_one_run_of_each_side_shows_a_row_that_moves_against_the_others(self):
        for drift in 0.9, 1, 1.2:
            loads = [(self.lookup, 2000, round(140 * drift)), (self.main, 6000, round(100 * drift))]
            self.write("b", self.binary, loads)
            expected = "regressed" if drift >= 1 else "inconclusive"
            verdicts = dict(self.verdicts("a", "b"))
            self.assertIn(verdicts["lookup"], ("regressed", expected), drift)
            self.assertEqual(verdicts["main"], "inconclusive", drift)

    def test_a_noisy_row_does_not_widen_a_steady_one(self):
        for name, latency in ("b", 1200), ("c", 100):
            self.write(name, self.binary, [(self.lookup, 2000, 70), (self.main, 6000, latency)])
        rows = self.diff("a", "a", "a", "--vs", "b", "c", "c")["rows"]
        self.assertEqual((rows[0]["function"], rows[0]["verdict"]), ("lookup", "improved"))
        for end in rows[0]["interval"]:
            self.assertAlmostEqual(end, -0.3, delta=0.05)
        self.assertEqual(rows[1]["verdict"], "inconclusive")
        self.assertIn(rows[1]["reason"], ("runs_vary", "few_runs"))

    def test_losses_leave_it_open(self):
        r = self.pair("lossy", 2000, 300)
        r.add(2, words(1, 200))
        r.write(self.dir / "lossy")
        result = self.diff("a", "lossy", "--fail-above", "10%", status=4)
        self.assertEqual({row["verdict"] for row in result["rows"]}, {"inconclusive"})

    def test_a_hardware_filter_leaves_only_means(self):
        for name, count in ("b", 500), ("c", 2000):
            self.pair(name, count, 100, event=ibs_event(9 << 16))
        verdicts = self.verdicts(*thrice("b", "c"))
        self.assertEqual({verdict for _, verdict in verdicts}, {"unchanged"})

    def test_unlike_recordings(self):
        self.pair("cycles", 5, 100, event=ibs_event(0))
        self.pair("filtered", 5, 100, event=ibs_event(config1=256))
        plain = Recording()
        plain.sample()
        plain.write(self.dir / "plain")
        for other, cause in (
            ("cycles", "count modes"),
            ("filtered", "thresholds"),
            ("plain", "back ends"),
        ):
            self.assertIn(cause, self.memlens("diff", "a", other, status=1).stderr)
        self.pair("zen5", 5, 100, cpuid="AuthenticAMD,26,2,0")
        self.assertIn("different CPUs", self.memlens("diff", "a", "zen5").stderr)
        for mistake in (
            "a",
            "a a a",
            "a --vs",
            "a --vs a --vs a",
            "a a --work 1",
            "a a --min-effect x",
        ):
            self.memlens("diff", *mistake.split(), status=2)

    def test_every_key_and_format(self):
        self.pair("b", 2000, 150)
        for key in "line function address file image process thread cpu op level".split():
            self.assertEqual(
                self.diff(*thrice("a", "b"), "--by", key)["rows"][0]["verdict"], "regressed", key
            )
        text = self.memlens("diff", "a", "b", env={"COLUMNS": "80"}).stdout
        axes = [line for line in text.splitlines() if line.startswith("       0 ")]
        self.assertEqual(axes[0], axes[1])
        self.assertLessEqual(max(map(len, text.splitlines())), 80)
        self.assertRegex(
            self.memlens("diff", "a", "b", "--format", "markdown").stdout,
            r"\| lookup \|.* \+50% .*\| regressed \|",
        )
        rows = list(
            csv.DictReader(self.memlens("diff", "a", "b", "--format", "csv").stdout.splitlines())
        )
        self.assertEqual((rows[0]["function"], rows[0]["verdict"]), ("lookup", "regressed"))


class Matching(Diff):
    COUNTS = {"first": 4000, "second": 9000, "third": 5000, "own": 4000}

    def side(self, name, **edits):
        binary, at = self.marked(name, **edits)
        self.write(
            f"{name}.data", binary, [(at[mark], count, 100) for mark, count in self.COUNTS.items()]
        )
        return f"{name}.data"

    def test_edits_that_change_no_cost(self):
        before = self.side("old")
        edits = {
            "above": dict(top="\n\n\n"),
            "within": dict(inserted="\n"),
            "inlined": dict(attribute="static inline __attribute__((always_inline))"),
        }
        for name, edit in edits.items():
            after = self.side(name, **edit)
            for key, rows in ("function", 2), ("line", 4):
                self.assertEqual(
                    [verdict for _, verdict in self.verdicts(*thrice(before, after), "--by", key)],
                    ["unchanged"] * rows,
                    (name, key),
                )
        self.memlens("archive", after, "-o", "archive")
        (self.dir / "inlined/inlined").unlink()
        self.assertEqual(
            self.verdicts(*thrice(before, "archive")),
            [("lookup", "unchanged"), ("main", "unchanged")],
        )

    def test_what_only_one_side_can_name_is_not_added(self):
        data = self.side("app")
        self.memlens("archive", data, "-o", "whole")
        for strip, name in ("--strip-debug", "lineless"), ("--strip-all", "nameless"):
            output_of("strip", strip, self.dir / "app/app")
            self.memlens("archive", data, "-o", name)
        for other, key, functions_shown in (
            ("lineless", "line", ["lookup", "main"]),
            ("nameless", "line", ["app (no names)"]),
            ("nameless", "function", ["app (no names)"]),
        ):
            self.assertEqual(
                self.verdicts(*thrice("whole", other), "--by", key),
                [(name, "unchanged") for name in functions_shown],
            )

    def test_suffixes_fold_and_statics_stay_apart(self):
        static = 'static long f(long *p) __asm__("{}");'
        static += "__attribute__((used, noipa)) static long f(long *p) {{ return *p; }}"
        for name, first, second, latency in ("old", "f.isra.0", "f", 100), (
            "new",
            "f.constprop.0.cold",
            "f.llvm.123",
            200,
        ):
            binary = self.program(
                name, static.format(first) + "\nint main(void) { return 0; }", static.format(second)
            )
            at = functions(binary)
            self.write(
                f"{name}.data", binary, [(at[first][0], 4000, 100), (at[second][0], 4000, latency)]
            )
        rows = self.diff(*thrice("old.data", "new.data"))["rows"]
        self.assertEqual(
            [(row["function"], row["file"].split("/")[-2], row["verdict"]) for row in rows],
            [("f", "part1", "regressed"), ("f", "part0", "unchanged")],
        )

    def test_namesakes_show_as_much_of_their_paths_as_they_need(self):
        static = "__attribute__((used, noipa)) static long f(long *p) { return *p; }"
        paths = "x/same/a.c", "y/same/a.c", "y/b.c"
        sources = [f'#line 1 "/src/{path}"\n{static}' for path in paths]
        binary = self.program("app", *sources, "int main(void) { return 0; }")
        symbols = [line.split() for line in output_of("nm", binary).splitlines()]
        self.write("a", binary, [(int(s[0], 16), 10, 100) for s in symbols if s[-1] == "f"])
        text = self.memlens("diff", "a", "a").stdout
        for end in "x/same/a.c", "y/same/a.c", "src/y/b.c":
            self.assertIn(f"f ({end})", text)

    def test_live_a_fixed_loop_is_found(self):
        source = shared("workloads/planted.c").read_text()
        (self.dir / "fixed.c").write_text(source.replace("b[r * C + col]", "b[col * R + r]"))
        work = []
        for side, path in ("a", shared("workloads/planted.c")), ("b", self.dir / "fixed.c"):
            said = [
                self.record(
                    "--backend",
                    "timer",
                    "--user",
                    "-o",
                    f"{side}{run}",
                    "--",
                    compiled(path, "-O2", "-g", "-pthread"),
                    "colmajor",
                ).stdout
                for run in range(3)
            ]
            work.append(sum(1 / float(line.split()[5]) for line in said))
        rows = self.verdicts(
            "a0", "a1", "a2", "--vs", "b0", "b1", "b2", "--work", f"{work[0]},{work[1]}"
        )
        self.assertIn(("k_colmajor", "improved"), rows)
