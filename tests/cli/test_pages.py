"""The HTML page and the flame graph, used in Chromium at three widths."""

import lzma
import random
import re
import shutil
import xml.etree.ElementTree

from support.binaries import address_of, build_id, functions
from support.browser import HEIGHT, WIDTHS, browser
from support.harness import FIXTURES, Case, compiled, need, output_of, shared
from support.perfdata import BASE, CALLCHAIN, RAW, USUAL, Event, Recording, ibs_event, ibs_load

IN_USER = 2**64 - 512
SECOND = 10**9
MARKUP = "a]]><script>planted=1</script>&\"'\ufffe\x1b"
LONG = "std::vector<" + "std::pair<int, long>, " * 9 + "Needle>::push_back"
ROWS = ".rows tr[aria-expanded]:not([hidden])"
NAMES = ROWS + " .label:nth-child(2)"
CHOSEN = "[aria-expanded=true] .name"

# It is indented as libstdc++ is, with a tab for each 8 columns.
SHELF = """\
template <typename Key, typename Value> struct Shelf {
    Value *values;

    __attribute__((always_inline)) Value fetch_inlined() const
    {
      if (sizeof(Key))
\treturn values[1];
    }

    __attribute__((noinline)) Value total() const
    {
        return fetch_inlined();
    }
};

struct AKeyWithALongNameThatFillsALine;
using Key = Shelf<Shelf<AKeyWithALongNameThatFillsALine, char>, AKeyWithALongNameThatFillsALine>;

int main()
{
    long values[2] = {0};
    return static_cast<int>(Shelf<Key, long>{values}.total());
}
"""

ORDER = """\
struct order { char side; long price; char note[120]; long time; char last; };
long price_of(struct order *order) { return order->price; }
long time_of(struct order *order) { return order->time; }
int main(void) { return 0; }
"""


def luminance(colour):
    parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05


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

    def assert_readable(self, ink, paper):
        ratio = luminance(ink) / luminance(paper)
        self.assertGreater(max(ratio, 1 / ratio), 4.5)  # What WCAG asks of text.

    def each_width(self, *paths, scheme="light"):
        for path in paths:
            for width in WIDTHS:
                browser().open(path, width, scheme)
                yield browser(), width


class Tables(Pages):
    def setUp(self):
        super().setUp()
        self.write([(900, LONG), (800, MARKUP), *((700 - i, f"function_{i}") for i in range(210))])

    def short_page(self):
        return self.page("report", "a", "--symfs", ".", "--by", "image,function", "--top", 80)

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

    def test_names_stay_in_view(self):
        first = ROWS + " .name div"
        for tab, width in self.each_width(self.short_page()):
            headings = len(tab.texts(".rows th"))
            tab.press("/", *["Tab"] * headings)
            self.assertTrue(tab.evaluate("$('.rows').scrollLeft") or width > 640)
            self.assertTrue(tab.shows(".rows th.name"))
            for _ in range(headings - 1):
                tab.press("Shift+Tab")
                self.assertTrue(tab.shows(":focus"))
            tab.press(*["Tab"] * headings)
            self.assertEqual(tab.texts(":focus .name"), tab.texts(first)[:1])
            self.assertEqual(tab.evaluate("$('.rows').scrollLeft"), 0)
            tab.evaluate("$('.rows').scrollLeft = 9999")
            tab.press("ArrowDown", "ArrowUp")
            self.assertTrue(tab.shows(first))

    def test_a_sort_or_search_shows_the_top_and_clearing_shows_the_chosen_row(self):
        for tab, _ in self.each_width(self.short_page()):
            for change in (
                lambda: tab.click(".rows th.name"),
                lambda: tab.type(".search input", "function_"),
            ):
                tab.evaluate("$('.search').scrollIntoView(); $('.rows').scrollTop = 1200")
                change()
                self.assertTrue(tab.shows(ROWS + " .name div"))
            for clear in "Backspace", "Escape":
                tab.type(".search input", "function_60")
                tab.click(ROWS + " .name")
                tab.press("/", clear)
                self.assertEqual(len(tab.texts(NAMES)), 80)
                self.assertEqual(tab.texts(CHOSEN), ["function_60"])
                self.assertTrue(tab.shows(CHOSEN))
                tab.click(CHOSEN)

    def test_print_has_every_row_and_column(self):
        for tab, _ in self.each_width(self.short_page(), scheme="dark"):
            last = tab.texts(ROWS + ":last-child td")
            text = output_of(need("pdftotext"), "-layout", tab.print(self.dir / "a.pdf"), "-")
            self.assertEqual(len(set(re.findall(r"function_\d+ .*%", text))), 78)
            self.assertRegex(text, " +".join(map(re.escape, last)))


class Details(Pages):
    def test_a_changed_row_is_marked_beside_its_name(self):
        for name, costs in ("b", (900, 100, 300)), ("a", (300, 900, 300)):
            self.write([*zip(costs, ("slower", "faster", "same"))] * 400)
            (self.dir / "a").rename(self.dir / f"{name}.data")
        page = self.page("diff", "a.data", "b.data", "--symfs", ".")
        for scheme in "light", "dark":
            for tab, _ in self.each_width(page, scheme=scheme):
                for name, mark in ("slower", "worse"), ("faster", "better"), ("same", "none"):
                    tab.type(".search input", name)
                    label = ROWS + " .name div"
                    self.assertTrue(tab.shows(label))
                    self.assertIn(mark, tab.style(label, "content", "::before"))
                    paper = tab.style("th", "backgroundColor")
                    self.assert_readable(tab.style(label, "color", "::before"), paper)

    def test_templates_inlined_functions_and_tabs(self):
        (self.dir / "shelf.cc").write_text(SHELF)
        binary = self.dir / "app"
        output_of("g++", "-w", "-O1", "-g", "-pie", "-fpie", self.dir / "shelf.cc", "-o", binary)
        recording = Recording(ibs_event())
        recording.mmap(binary, build_id=build_id(binary))
        for name, (address, _) in functions(binary).items():
            if name == "main" or "total" in name:
                recording.sample(BASE + address, raw=ibs_load(100))
        recording.write(self.dir / "a")
        for tab, _ in self.each_width(self.page("report", "a", "--by", "function")):
            tab.type(".search input", "costliest")
            self.assertEqual(tab.texts(ROWS), [])
            for wanted in "shelf.cc:7", "fetch_inlined", "AKeyWithALong":
                tab.type(".search input", wanted)
                self.assertEqual(tab.texts(ROWS + " .name"), ["Shelf<…>::total"])
            self.assertIn("in folded arguments", tab.texts(".search output")[0])
            tab.press("Enter", " ")
            self.assertEqual(tab.texts(".chosen h2"), ["app, Shelf<…>::total"])
            self.assertNotIn("AKeyWithALong", tab.evaluate("$('.chosen').innerText"))
            tab.click(".chosen summary")
            self.assertIn("AKeyWithALong", tab.evaluate("$('.chosen').innerText"))
            self.assertIn("6    if (sizeof(Key))\n    7      return", tab.texts(".chosen pre")[-1])
        text = self.memlens("annotate", "*total*", "a").stdout
        self.assertIn("shelf.cc:7  return values[1];", text)
        text = self.memlens("annotate", "main", "a").stdout
        self.assertRegex(text, r"call \S+ <Shelf<…>::total>")

    def test_a_wrapped_name_keeps_its_place_in_a_tree(self):
        name = "a_scope::" * 20
        self.write([(9, "leaf", *["again"] * depth, name) for depth in range(20)])
        for tab, _ in self.each_width(self.page("report", "a", "--symfs", ".", "--call-graph")):
            last = ".wide tbody tr:last-child "
            self.assertEqual(tab.texts(last + ".indented div")[0], name)
            branch, text = tab.box(last + ".indented span"), tab.box(last + ".indented div")
            self.assertGreater(text["height"], 30)
            self.assertGreaterEqual(text["left"], branch["right"])
            tab.evaluate(f"$('{last} td:last-child').scrollIntoView({{block: 'center'}})")
            self.assertTrue(tab.shows(last + "td:last-child"))

    def test_no_name_breaks_within_a_number(self):
        self.write([(9, "x" * length + ":1234567+0xabcdef") for length in range(1, 70)])
        for tab, _ in self.each_width(self.page()):
            lines = tab.evaluate(
                "$$('.rows .name div').flatMap(label => {"
                "  const texts = document.createTreeWalker(label, NodeFilter.SHOW_TEXT);"
                "  const lines = [];"
                "  for (let text; text = texts.nextNode();) {"
                "    for (const number of text.data.matchAll(/1234567|0xabcdef/g)) {"
                "      const range = new Range();"
                "      range.setStart(text, number.index);"
                "      range.setEnd(text, number.index + number[0].length);"
                "      lines.push(range.getClientRects().length);"
                "    }"
                "  }"
                "  return lines;"
                "})"
            )
            self.assertEqual(lines, [1] * 2 * 69)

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
        self.write([(5, "main")])
        for scheme in "light", "dark":
            for tab, _ in self.each_width(self.page(), scheme=scheme):
                page = tab.style("th", "backgroundColor")
                self.assertEqual(luminance(page) < 0.5, scheme == "dark")
                self.assertEqual(tab.style(".paper", "fill"), page)
                self.assert_readable(tab.style(".warnings", "color"), page)
                self.assert_readable(tab.style(".caption", "fill"), page)


class Layouts(Pages):
    def test_kinds_of_rows_differ_in_more_than_colour_and_the_code_can_be_copied(self):
        (self.dir / "order.c").write_text(ORDER)
        binary = self.dir / "app"
        flags = "-O1", "-g", "-pie", "-fpie", "-fcf-protection=none"
        output_of("gcc", *flags, self.dir / "order.c", "-o", binary)
        recording = Recording(ibs_event())
        recording.mmap(binary, build_id=build_id(binary))
        for name in "price_of", "time_of":
            address = BASE + address_of(binary, name)
            for _ in range(300):
                recording.sample(address, raw=ibs_load(100))
        recording.write(self.dir / "a")
        page = self.page("layout", "a")
        for scheme in "light", "dark":
            for tab, width in self.each_width(page, scheme=scheme):
                self.assertLessEqual(tab.evaluate("document.documentElement.scrollWidth"), width)
                hot = [re.search(r"long (int )?(\w+)", row)[2] for row in tab.texts(".hot .name")]
                self.assertEqual(hot[:2], ["price", "time"])
                self.assertIn("hole of 7 bytes", tab.texts(".gap")[0])
                self.assertIn("cache line", tab.texts(".boundary")[0])
                looks = {
                    tuple(
                        tab.style(f"tbody tr{kind} td", name)
                        for name in ("fontWeight", "fontStyle", "borderTopStyle")
                    )
                    for kind in (".hot", ".gap", ".boundary", ":not([class])")
                }
                self.assertEqual(len(looks), 4)
                paper = tab.style("th", "backgroundColor")
                self.assert_readable(tab.style(".boundary td", "color"), paper)
                self.assertEqual(tab.box(".gap td")["width"], tab.box(".gap")["width"])
                tab.click("button:has(+ .code)")
                selected = tab.evaluate("String(getSelection())")
                self.assertRegex(selected, r"(?s)struct order .*price;.*time;.*note\[120\];.*};")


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
            tab.press("Escape", "ArrowUp", "ArrowUp", "ArrowRight")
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
            self.assertEqual(self.matched(tab, "needle"), "Matched in folded arguments: 40.0%")
            self.assertIn(LONG, tab.texts(".found title")[0])
            self.assertEqual(self.matched(tab, "]]><script>"), "Matched: 59.0%")
            self.assertIsNone(tab.evaluate("window.planted"))

    def test_search_goes_by_labels_and_keys_go_through_the_matches(self):
        vector = "std::vector<Order, std::allocator<Order> >::push_back"
        self.write([(600, vector, "add"), (100, "malloc", "add"), (300, "calloc", "load")])
        for tab, _ in self.each_width(self.graph(), self.page()):
            tab.evaluate("$('.flame').scrollIntoView()")
            tab.press("/", *"alloc")
            if tab.evaluate("!!$('.search input:focus')"):  # The table is in view, and comes first.
                tab.click(".frame rect")
                tab.press("/", *"alloc")
            self.assertEqual(tab.texts(".matched"), ["Matched: 40.0%"])
            for keys, match in (
                (["Enter"], "1 of 2: calloc"),
                (["Enter"], "2 of 2: malloc"),
                (["Shift+Enter"], "1 of 2: calloc"),
                (["Escape", "N"], "2 of 2: malloc"),
                (["n"], "1 of 2: calloc"),
            ):
                tab.press(*keys)
                self.assertRegex(tab.texts(".status")[0], "^Match " + match)
            tab.click("[data-name=add] rect")
            zoomed = "Matched: 40.0% of the whole graph, 14.3% of this zoom"
            self.assertEqual(tab.texts(".matched"), [zoomed])
            self.assertTrue(tab.shows(".matched"))
            tab.press("n", "n")  # It zooms out, to a match under another caller.
            self.assertEqual(tab.texts(".current text"), ["calloc"])

    def test_the_selected_frame_is_named_in_view_of_a_tall_graph(self):
        deep = [f"level_{i}" for i in range(120, 0, -1)]
        self.write([(1, *deep), (999, "wide")])
        for tab, _ in self.each_width(self.graph()):
            self.assertTrue(tab.shows("[data-name=wide]"))
        for tab, _ in self.each_width(self.graph(), self.page()):
            for name in "level_119", "wide", "level_60":
                tab.type(".flame input", name)
                tab.press("Enter")
                self.assertIn(name, tab.texts(".status")[0])
                self.assertTrue(tab.shows(".status"))
                box = tab.box(".current rect")
                self.assertTrue(tab.box(".bar")["bottom"] <= box["top"] < box["bottom"] <= HEIGHT)

    def test_labels_keep_the_method_and_their_contrast(self):
        scopes = "a_library::" + "an_inner_scope::" * 6
        self.write([(3000, "slowest", "main"), (2000, scopes + "Parser::next", "main")])
        drawn = xml.etree.ElementTree.parse(self.graph()).iter("{http://www.w3.org/2000/svg}text")
        self.assertIn("an_inner_scope::" * 3 + "Parser::next", [each.text for each in drawn])
        for scheme in "light", "dark":
            for tab, _ in self.each_width(self.graph(), scheme=scheme):
                self.assertRegex(tab.texts("[data-name$=next] text")[0], "^an_inner.*::next$")
                tab.click("[data-name=slowest] rect")
                self.matched(tab, "main")
                for frame in ".found.above", ".above:not(.found)", "[data-name=slowest]":
                    self.assertEqual(tab.style(frame, "opacity"), "1")
                    self.assertEqual(tab.style(frame + " rect", "fillOpacity"), "1")
                    self.assert_readable(
                        tab.style(frame + " text", "fill"), tab.style(frame + " rect", "fill")
                    )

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
