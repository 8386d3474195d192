"""The HTML page and the flame graph, used in Chromium at three widths."""

import lzma
import random
import re
import shutil
import xml.etree.ElementTree

from support.binaries import address_of, build_id
from support.browser import HEIGHT, WIDTHS, browser
from support.harness import FIXTURES, Case, compiled, output_of, shared
from support.perfdata import BASE, CALLCHAIN, RAW, USUAL, Event, Recording, ibs_event, ibs_load

IN_USER = 2**64 - 512
SECOND = 10**9
MARKUP = "a]]><script>planted=1</script>&\"'\ufffe\x1b"
LONG = "std::vector<" + "std::pair<int, long>, " * 9 + "Needle>::push_back"
ROWS = ".rows tr[aria-expanded]:not([hidden])"
NAMES = ROWS + " .label:nth-child(2)"


class Pages(Case):
    def write(self, stacks):
        """Each stack is a latency, and the names from the sampled function out."""
        names = dict.fromkeys(name for _, *chain in stacks for name in chain)
        at = {name: BASE + 16 * i for i, name in enumerate(names)}
        (self.dir / "tmp").mkdir(exist_ok=True)
        (self.dir / "tmp/perf-1.map").write_text("".join(f"{at[n]:x} 10 {n}\n" for n in names))
        recording = Recording(Event(11, 1 << 19, USUAL | RAW | CALLCHAIN))
        recording.mmap("//anon")
        for latency, *chain in stacks:
            addresses = [at[name] + 8 for name in chain]
            recording.sample(addresses[0], raw=ibs_load(latency), chain=[IN_USER, *addresses])
        recording.write(self.dir / "a")

    def page(self, *command):
        self.memlens(
            *command or ["report", "a", "--symfs", ".", "--by", "image,function"],
            "--format=html",
            "-o",
            "a.html",
        )
        return self.dir / "a.html"

    def graph(self):
        self.memlens("flame", "a", "--symfs", ".", "-o", "a.svg")
        return self.dir / "a.svg"

    def each_width(self, *paths, scheme="light"):
        for path in paths:
            for width in WIDTHS:
                browser().open(path, width, scheme)
                yield browser(), width


class Tables(Pages):
    def setUp(self):
        super().setUp()
        self.write([(900, LONG), (800, MARKUP), *((700 - i, f"function_{i}") for i in range(210))])

    def test_names_are_readable_and_a_detail_opens_in_view(self):
        for tab, width in self.each_width(self.page()):
            self.assertLessEqual(tab.evaluate("document.documentElement.scrollWidth"), width)
            self.assertLess(tab.box(ROWS + ":nth-child(3)")["height"], 30)  # One line.
            self.assertLess(tab.box(ROWS)["height"], 50)
            tab.click(ROWS + ":nth-child(30)")
            self.assertIn("function_27", tab.texts(".chosen h2")[0])
            row, figure = tab.box("[aria-expanded=true]"), tab.box(".chosen figure")
            self.assertTrue(0 <= row["top"] < figure["top"] < figure["bottom"] <= HEIGHT)
            self.assertAlmostEqual(
                tab.box(".chosen")["width"], tab.evaluate("$('.rows').clientWidth"), delta=1
            )
            self.assertIn("no line is known", tab.texts(".chosen p")[0])
            tab.press("ArrowDown", "ArrowDown", "ArrowUp")
            self.assertIn("function_28", tab.texts(".chosen h2")[0])
            tab.press("Escape")
            self.assertEqual(tab.texts(".chosen"), [])
            self.assertIsNone(tab.evaluate("window.planted"))

    def test_search(self):
        (self.dir / "other.html").write_text("other")
        for tab, _ in self.each_width(self.page()):
            tab.type(".search input", "function_209")
            self.assertRegex(tab.texts(".search")[0], "Nothing found in the 200 rows.*--top 0")
            tab.type(".search input", "needle")
            self.assertEqual(tab.texts(NAMES), ["std::vector<…>::push_back"])
            self.assertIn(LONG, tab.evaluate(f"$({NAMES!r}).title"))
            tab.type(".search input", "Function_77 ")
            self.assertEqual(tab.texts(NAMES), ["function_77"])
            tab.leave_and_go_back(self.dir / "other.html")
            self.assertEqual(tab.evaluate("$('.search input').value"), "Function_77 ")
            self.assertEqual(tab.texts(NAMES), ["function_77"])


class Details(Pages):
    def test_offsets_sort_by_value_and_a_detail_says_what_it_lacks(self):
        recording = Recording(ibs_event())
        recording.mmap("/missing/app")
        for offset in 0xA0, 0x9, 0x100, 0x1F, 0x20:
            recording.sample(BASE + offset, raw=ibs_load(0))
        recording.write(self.dir / "a")
        for tab, _ in self.each_width(self.page("report", "a")):
            tab.click(".rows th:nth-child(2)")
            offsets = [re.search("0x(\\w+)", name)[1] for name in tab.texts(NAMES)]
            self.assertEqual(offsets, ["9", "1f", "20", "a0", "100"])
            tab.click(ROWS)
            self.assertIn("There is no source", tab.texts(".chosen p")[0])

    def test_sorting_and_source_in_a_report_and_a_comparison(self):
        flags = "-O1", "-g", "-pie", "-fpie", "-fcf-protection=none"
        binary = shutil.copy(compiled(FIXTURES / "sites.c", *flags), self.dir / "app")
        at = {name: BASE + address_of(binary, name) for name in ("hot", "warm", "writes")}
        hostile = "a_b'\"</script><script>planted++</script>\x1b[31m"
        output_of("objcopy", "--redefine-sym", "writes=" + hostile, binary)
        for name, scale in ("a", 1), ("b", 2):
            recording = Recording(ibs_event(), host=hostile)
            recording.mmap(binary, build_id=build_id(binary))
            for site, count, latency in ("hot", 300, 100), ("warm", 20, 900), ("writes", 80, 10):
                for _ in range(count * scale):
                    recording.sample(at[site], raw=ibs_load(latency, tlb=7))
            recording.write(self.dir / name)
        for command, column, descending in (
            ("report a", "DC Miss Latency", ["war", "hot", "a_b"]),
            ("diff a b", "After", ["hot", "war", "a_b"]),
        ):
            page, tab = self.page(*command.split()), browser()
            self.assertNotRegex(page.read_text(), r'(src|href)=(?!"#")|url\(|\x1b')
            tab.open(page)
            for order in descending, descending[::-1]:
                tab.click(f".rows th:nth-child({tab.texts('.rows th').index(column) + 1})")
                names = tab.texts(ROWS + " .label:not(:has(+ .label))")
                self.assertEqual([name[:3] for name in names], order)
            tab.type(".search input", "WARM")
            tab.click(ROWS)
            self.assertIn("// Site: warm", tab.texts(".chosen mark")[0])
            self.assertIn("max 900", tab.texts(".chosen")[0])
            self.assertEqual(len(tab.texts(".chosen svg")), 3)

    def test_the_same_behaviour_gives_the_same_histogram(self):
        for name, count, period in ("a", 500, 1000), ("b", 2000, 1000), ("sparse", 125, 4000):
            recording = Recording(ibs_event())
            recording.mmap("/missing/app")
            for i in range(count):
                time = 10 * SECOND + i * SECOND // 100
                recording.sample(BASE, time=time, period=period, raw=ibs_load(100 + i % 5 * 50))
            recording.write(self.dir / name)
        for sides in "a b --work 1,4", "a a a --vs a", "a sparse", "b --time 0-4 --vs-time 4-5":
            command = "diff", *sides.split()
            text = self.memlens(*command).stdout
            before, after = re.findall(r"(?:Before|After): DC Miss.*\n((?:.*│\n)+)", text)
            self.assertEqual(before, after, sides)
            self.assertRegex(text, r"scaled by 0\.(25|333)|scaled by 4 ")
        for tab, _ in self.each_width(self.page(*command)):
            tab.click(ROWS)
            for part in ".whole", ".chosen":
                before, after = (
                    tab.evaluate(f"$('{part} .series-{i}').getAttribute('d')") for i in (0, 1)
                )
                self.assertEqual(before, after, sides)

    def test_contrast_in_both_schemes(self):
        def luminance(colour):
            parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
            linear = [c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
            return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

        self.write([(5, "main")])
        for scheme in "light", "dark":
            for tab, _ in self.each_width(self.page(), scheme=scheme):
                page, warning, paper, caption = (
                    luminance(tab.evaluate(f"getComputedStyle($({selector!r})).{name}"))
                    for selector, name in (
                        ("th", "backgroundColor"),
                        (".warnings", "color"),
                        (".paper", "fill"),
                        (".caption", "fill"),
                    )
                )
                self.assertEqual(page < 0.5, scheme == "dark")
                self.assertAlmostEqual(paper, page, delta=0.02)
                for ink in warning, caption:  # The ratio that WCAG asks of text.
                    self.assertGreater(max(ink / page, page / ink), 4.5)


class Flames(Pages):
    def matched(self, tab, text):
        tab.type(".flame input", text)
        return tab.texts(".matched")[0]

    def shares(self, tab):
        sizes = tab.evaluate(
            "$$('.frame').map(g => [g.dataset.name, g.children[1].getBBox().width])"
        )
        return {name: round(size / dict(sizes)["all"], 2) for name, size in sizes}

    def test_zoom_by_mouse_and_by_keys_at_a_readable_size(self):
        self.write([(300, "leaf", "often", "main"), (100, "tip", "seldom", "main")])
        whole = {"all": 1, "main": 1, "often": 0.75, "leaf": 0.75, "seldom": 0.25, "tip": 0.25}
        zoomed = dict.fromkeys(["all", "main", "seldom", "tip"], 1)
        for tab, width in self.each_width(self.graph(), self.page()):
            self.assertEqual(tab.evaluate("$('.frame text').getScreenCTM().a"), 1)
            self.assertTrue(width - 90 < tab.box(".frame rect")["right"] <= width)
            self.assertEqual(self.shares(tab), whole)
            tab.click("[data-name=seldom] rect")
            self.assertEqual(self.shares(tab), zoomed)
            tab.click(".reset")
            self.assertEqual(self.shares(tab), whole)
            self.assertEqual(self.matched(tab, "OFTEN "), "Matched: 75.0%")
            tab.press("Escape", "Tab", "ArrowUp", "ArrowUp", "ArrowRight")
            self.assertRegex(tab.texts(".status")[0], r"^seldom \(.*25.0%")
            tab.press("Enter")
            self.assertEqual(self.shares(tab), zoomed)
            tab.press("Escape")
            self.assertEqual(self.shares(tab), whole)
            self.assertEqual(tab.texts(".frame.found text"), ["often"])
            self.assertEqual(self.matched(tab, "absent"), "Nothing found")

    def test_search_counts_narrow_frames_once_and_names_stay_text(self):
        narrow = [(1, "tiny", "between", "tiny", f"caller_{i}") for i in range(500)]
        self.write([*narrow, (29500, MARKUP), (20000, LONG)])
        titles = [each.text for each in xml.etree.ElementTree.parse(self.graph()).iter()]
        self.assertIn("a]]><script>planted=1</script>&\"'\\ufffe\\x1b (", "".join(map(str, titles)))
        for tab, _ in self.each_width(self.graph(), self.page()):
            self.assertEqual(self.matched(tab, "tiny"), "Matched: 1.00%")
            self.assertGreater(tab.box("path.found")["width"], 4)
            self.assertEqual(self.matched(tab, "needle"), "Matched: 40.0%")
            self.assertIn(LONG, tab.texts(".found title")[0])
            self.assertEqual(self.matched(tab, "]]><script>"), "Matched: 59.0%")
            self.assertIsNone(tab.evaluate("window.planted"))

    def test_five_thousand_deep_paths(self):
        choose = random.Random(1)
        names = [f"a_function_with_a_usual_name_{i}_" for i in range(300)]
        stacks = [(choose.randrange(90, 110), *choose.sample(names, 100)) for _ in range(5000)]
        self.write(stacks)
        share = sum(s[0] for s in stacks if names[7] in s) / sum(s[0] for s in stacks)
        page = self.page()
        self.assertLess(page.stat().st_size, 10e6)
        browser().open(page)
        self.assertEqual(self.matched(browser(), names[7]), f"Matched: {share:.1%}")

    def test_a_tree_too_large_to_keep_gives_a_lower_bound(self):
        # Paths that branch at every level take the most room.
        digits = (f"{i:016b}" for i in range(2**16))
        self.write([(9, "wide"), *((1, *each) for each in digits)] + [(2, "wide")] * 9)
        browser().open(self.graph())
        self.assertEqual(self.matched(browser(), "wide"), "Matched: at least 0.0412%")

    def test_a_kernel_recording(self):
        for kind in "data", "kallsyms":
            packed = shared(f"recordings/kernels/6.1.0-59.{kind}.xz")
            (self.dir / kind).write_bytes(lzma.decompress(packed.read_bytes()))
        for tab, _ in self.each_width(self.page("report", "data", "--kallsyms", "kallsyms")):
            self.assertEqual(self.matched(tab, "handle_softirqs"), "Matched: 2.05%")
            self.assertIn("Matched", self.matched(tab, "__run_timers"))
