"""That the figures of `memlens plot` can be printed: their bins, their text and their layout."""

import itertools
import math
import random
import re
import xml.etree.ElementTree as ElementTree

from support.harness import Case, need, output_of
from support.perfdata import Recording, ibs_event, ibs_load

NO_GNUPLOT = {"PATH": ""}
AWKWARD = r"é a_b 5% c\d \U+221E ]]> &#x1; <e>"


class Plotting(Case):
    def write(self, name, latencies, release="6.1.176", hits=0):
        """Misses of these latencies in process 7, and some hits and a miss in process 8."""
        r = Recording(ibs_event(), release=release)
        for i, latency in enumerate(latencies):
            r.sample(pid=7, time=10**9 + i * 10**6, raw=ibs_load(latency, source=2 + i % 2))
        for i in range(hits):
            r.sample(pid=7 + (i == 0), time=10**9 + i, raw=ibs_load(500 * (i == 0)))
        r.write(self.dir / name)
        return name

    def spread(self, name, count, **options):
        generator = random.Random(count)
        return self.write(name, [generator.randrange(40, 960) for _ in range(count)], **options)

    def plot(self, *arguments, **options):
        return self.memlens("plot", *arguments, "--metric", "dc_miss", "-o", "out", **options)

    def read(self, name):
        return (self.dir / "out" / name).read_text()

    def rows(self, name):
        lines = self.read(name).splitlines()
        return [list(map(float, line.split())) for line in lines if line[0] != "#"]


class Numbers(Plotting):
    def test_bins_follow_the_number_of_samples(self):
        for count, least, most in (100, 8, 19), (777, 18, 37), (20000, 54, 109):
            self.plot(self.spread("a", count), env=NO_GNUPLOT)
            rows = self.rows("dc_miss.dat")
            self.assertTrue(least <= len(rows) <= most, len(rows))
            self.assertEqual(sum(row[1] for row in rows), count)

    def test_logarithmic_bins_hold_exactly_their_values(self):
        generator = random.Random(1)
        latencies = [int(2 ** generator.uniform(0, 15)) for _ in range(3000)]
        self.plot(self.write("a", latencies), "--log-latency", env=NO_GNUPLOT)
        starts, counts = zip(*self.rows("dc_miss.dat"))
        bins = list(zip(starts, starts[1:] + (math.inf,)))
        self.assertEqual(list(counts), [sum(a <= x < b for x in latencies) for a, b in bins])
        ratios = [b / a for a, b in bins[:-1] if a > 100]
        self.assertLess(max(ratios) / min(ratios), 1.04)

    def test_the_range_holds_for_the_heat_map(self):
        self.plot(self.write("a", [10, 60, 240, 900] * 200), "--range", "50-250", env=NO_GNUPLOT)
        rows = self.rows("heat.dat")
        self.assertTrue(all(50 <= low < high <= 250 for _, low, high, _ in rows), rows)
        self.assertEqual(sum(row[3] for row in rows), 400)
        self.assertIn("400 beyond the axis", self.read("heat.dat"))

    def test_a_bar_with_no_interval_is_marked(self):
        for name in "few", "many":
            r = Recording(ibs_event(config=1 << 19 | 1 << 16))  # L3 misses only: rows are means.
            for i in range(3 if name == "few" else 300):
                r.sample(raw=ibs_load(100 + i))
            r.write(self.dir / name)
            self.plot(name, "--vs", name, env=NO_GNUPLOT)
            self.assertEqual(math.isnan(self.rows("diff.dat")[0][2]), name == "few")
            self.assertEqual("A dashed line" in self.read("diff.dat"), name == "few")

    def test_each_file_says_what_it_rests_on(self):
        a, b = self.spread("a", 777, hits=50), self.spread("b", 300, release="6.12.9", hits=9)
        self.plot(a, "--vs", b, "--pid", 7, "--no-caption", env=NO_GNUPLOT)
        files = {path.stem: path.read_text() for path in (self.dir / "out").glob("*.dat")}
        self.assertEqual(len(files), 8)
        for name, text in files.items():
            self.assertIn("Filters: --pid 7.", text)
            units = {"sites": "cost in", "diff": "Values are in cycles"}
            self.assertIn(units.get(name, "dc_miss in cycles"), text)
            self.assertEqual("777 samples, Linux 6.1.176." in text, name[-1] != "2")
            self.assertEqual("300 samples, Linux 6.12.9." in text, name[-1] != "1")
        self.assertIn("% of selected samples", self.read("dc_miss.gp"))
        self.assertIn("Share of the selected cost", self.read("sites.gp"))

    def test_sides_are_pooled_and_compared(self):
        before = self.write("a1", [100] * 300), self.write("a2", [300] * 100)
        after = self.write("b1", [300] * 400), self.write("b2", [300] * 400)
        self.plot(*before, "--vs", *after, "--label", "old,new", env=NO_GNUPLOT)
        self.assertEqual([r[1:] for r in self.rows("dc_miss.dat") if r[1]], [[75, 0], [25, 100]])
        self.assertIn("old: 400 samples in 2 runs", self.read("dc_miss.dat"))
        self.assertIn("old: p50 100 cycles, p90 300 cycles, p99 300 ", self.read("dc_miss.gp"))

        # The runs of a side cost the same, so the intervals are of sampling noise alone.
        (row,) = self.rows("diff.dat")
        total = self.json("diff", *before, "--vs", *after)["total"]
        self.assertEqual([row[1], row[4]], [total["before"], total["after"]])
        self.assertAlmostEqual(row[4] / row[1], 4)
        self.assertAlmostEqual(row[6] / row[4] - 1, 1.96 / math.sqrt(800), places=4)
        self.assertAlmostEqual(row[4] - row[5], row[6] - row[4], delta=1)

    def test_nanoseconds(self):
        self.plot(self.write("a", [200] * 20), "--ghz", 2.5, env=NO_GNUPLOT)
        self.assertRegex(self.read("dc_miss.gp"), r"(?s)Latency \(ns\).*p50 80 ns,")
        self.assertRegex(self.read("dc_miss.dat"), r"(?s)dc_miss in ns.*2\.50* GHz")

    def test_bad_options(self):
        a = self.write("a", [200])
        for size in "", "3", "3x2", "1in", "3x0in", "nanin", "column":
            self.assertIn("--size takes", self.plot(a, "--size", size, status=2).stderr)
        said = self.plot(a, a, "--vs", a, "--label", "x,y,z", status=2).stderr
        self.assertIn("each of the 2 sides", said)


class Layout(Plotting):
    def setUp(self):
        super().setUp()
        need("gnuplot")
        self.files = self.spread("a", 777), self.spread("b", 100)

    def words(self, path):
        """The page's size, and each word with its box, as poppler finds them."""
        page = output_of(need("pdftotext"), "-bbox", path, "-")
        size = map(float, re.search(r'width="(.*?)" height="(.*?)"', page).groups())
        found = re.findall(r'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)<', page)
        return *size, [(*map(float, each[:4]), each[4]) for each in found]

    def test_text_is_whole_and_collides_with_nothing(self):
        a, b = self.files
        long = "Linux 6.1.176 with the scheduler's patches, and a label that is too long for a line"
        for files in [a, "--vs", b, "--log-latency"], [a, b, a]:
            labels = [f"--label={long}"] + ["--label=Linux 6.1.176"] * (2 - ("--vs" in files))
            self.plot(*files, *labels, "--size", "one-column", "--format", "pdf")
            for path in (self.dir / "out").glob("*.pdf"):
                width, height, words = self.words(path)
                self.assertAlmostEqual(width, 3.3 * 72, delta=1)
                for left, top, right, bottom, word in words:
                    self.assertTrue(0 <= left < right <= width, (path.name, word))
                    self.assertTrue(0 <= top < bottom <= height, (path.name, word))
                    self.assertTrue(not word.startswith("6.1") or word.startswith("6.1.176"), word)
                for p, q in itertools.combinations(words, 2):
                    overlap = min(min(p[i + 2], q[i + 2]) - max(p[i], q[i]) for i in (0, 1))
                    self.assertLess(overlap, 0.5, (path.name, p, q))

    def test_a_given_size_with_no_title_or_caption(self):
        self.plot("a", "--size", "4x2in", "--no-title", "--no-caption", "--format", "pdf")
        width, height, words = self.words(self.dir / "out/dc_miss.pdf")
        self.assertEqual((round(width), round(height)), (288, 144))
        self.assertEqual({"p50", "Miss", "Linux"} & {word[4] for word in words}, {"p50"})

    def test_two_series_are_solid_and_differ_in_grey(self):
        self.plot(*self.files)
        for name in "dc_miss", "cumulative", "sites":
            figure = self.read(name + ".svg")
            self.assertNotIn("dasharray", figure)
            swatches = re.findall(r"<polygon fill = 'rgb\( *(\d+), *(\d+), *(\d+)\)'", figure)
            greys = {0.3 * int(r) + 0.59 * int(g) + 0.11 * int(b) for r, g, b in swatches}
            self.assertEqual(len(greys), 2)
            self.assertGreater(max(greys) - min(greys), 100)

    def test_data_at_the_extremes(self):
        one, wide = self.write("one", [1]), self.write("wide", [1, 65535] * 10)
        for options in (
            [one, "--log-latency", "--size", "2x1in"],
            [one, "--linear"],
            [wide, "--vs", self.write("none", [], hits=1), "--pid", 7, "--log-latency"],
            [wide, "--range", "5-6", "--log-latency"],
            [wide, "--time", "0-0.01", "--vs-time", "0.01-0.02"],
        ):
            self.plot(*options)
            for path in (self.dir / "out").glob("*.svg"):
                self.assertIn("Metric:", "".join(ElementTree.parse(path).getroot().itertext()))
        self.assertRegex(self.read("diff.dat"), "after: 10 samples.*filters: --time 0.01-0.02")

    def test_names_stay_text(self):
        for form in "svg", "pdf":
            a, b = self.files
            self.plot(a, "--vs", b, "--format", form, "--title", AWKWARD, "--label", AWKWARD + ",b")
            for name in "dc_miss", "diff":
                path = self.dir / f"out/{name}.{form}"
                if form == "svg":
                    text = "".join(ElementTree.parse(path).getroot().itertext())
                else:
                    text = output_of(need("pdftotext"), "-raw", path, "-")
                self.assertEqual(text.count(AWKWARD), 3, text)  # Title, legend and caption.
