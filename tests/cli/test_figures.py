"""`memlens plot`, and the HTML and Markdown formats."""

import shutil
import xml.etree.ElementTree

from support.binaries import address_of, build_id
from support.harness import FIXTURES, Case, compiled, need, output_of
from support.perfdata import BASE, Recording, ibs_event, ibs_load

HOSTILE = "a_b_c'\"`touch planted`</script><script>planted=1</script>|=1+1\x1b[31m@x"


class Figures(Case):
    def setUp(self):
        super().setUp()
        binary = shutil.copy(
            compiled(FIXTURES / "sites.c", "-O1", "-g", "-pie", "-fpie", "-fcf-protection=none"),
            self.dir / "app",
        )
        at = {name: BASE + address_of(binary, name) for name in ("hot", "warm", "writes")}
        output_of(
            "objcopy",
            "--redefine-sym",
            "writes=" + HOSTILE.replace("=", "").replace("@", ""),
            binary,
        )
        for name, scale in ("a", 1), ("b", 2):
            r = Recording(ibs_event(), host=HOSTILE)
            r.mmap(binary, build_id=build_id(binary))
            for site, count, latency in ("hot", 300, 100), ("warm", 20, 900), ("writes", 80, 10):
                for _ in range(count * scale):
                    r.sample(
                        at[site], raw=ibs_load(latency, tlb=7, source=1 if latency < 50 else 3)
                    )
            r.write(self.dir / name)

    def table(self, name):
        lines = (self.dir / "out" / name).read_text().splitlines()
        rows = [list(map(float, line.split())) for line in lines if not line.startswith("#")]
        return {row[0]: row[1:] for row in rows if any(row[1:])}


class Plots(Figures):
    def test_data_without_gnuplot(self):
        said = self.memlens(
            "plot", "a", "-o", "out", "--range", "0-500", "--bins", 10, env={"PATH": ""}
        ).stderr
        self.assertIn("install gnuplot", said)
        self.assertEqual(self.table("dc_miss.dat"), {0: [80], 100: [300]})
        self.assertIn("20 beyond the axis", (self.dir / "out/dc_miss.gp").read_text())
        self.assertEqual(self.table("levels.dat"), {0: [80, 0], 100: [0, 300]})
        self.assertEqual(
            [self.table("cumulative.dat")[x] for x in (99, 100, 900)], [[20], [95], [100]]
        )
        self.assertAlmostEqual(
            self.table("sites.dat")[1][0], 100 * 300 * 107 / (30000 + 18000 + 800 + 2800)
        )

    def test_overlays_are_normalised_and_filtered(self):
        self.memlens(
            "plot",
            "a",
            "b",
            "-o",
            "out",
            "--metric",
            "dc_miss",
            "--level",
            "dram",
            env={"PATH": ""},
        )
        self.assertEqual(list(self.table("dc_miss.dat").values()), [[93.75, 93.75], [6.25, 6.25]])
        self.assertFalse((self.dir / "out/tlb_refill.gp").exists())

    def test_each_format_and_its_script(self):
        need("gnuplot")
        for form, start in ("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF"):
            self.memlens(
                "plot", "a", "-o", "out", "--format", form, *["--linear"] * (form == "pdf")
            )
            figures = list((self.dir / "out").glob(f"*.{form}"))
            self.assertEqual([path.read_bytes()[: len(start)] for path in figures], [start] * 7)
            figures[0].unlink()
            output_of("gnuplot", figures[0].with_suffix(".gp").name, cwd=self.dir / "out")
            self.assertTrue(figures[0].read_bytes().startswith(start))

    def test_a_range_that_holds_no_sample(self):
        need("gnuplot")
        self.memlens("plot", "a", "-o", "out", "--range", "2000-3000")
        self.assertIn("400 beyond the axis", (self.dir / "out/dc_miss.svg").read_text())

    def test_labels_stay_text(self):
        need("gnuplot")
        self.memlens(
            "plot",
            "a",
            "b",
            "-o",
            "out",
            "--title",
            HOSTILE,
            "--label",
            HOSTILE[:21],
            "--label",
            "\\\n",
        )
        for script in (self.dir / "out").glob("*.gp"):
            output_of("gnuplot", script.name, cwd=script.parent)
            texts = list(
                xml.etree.ElementTree.parse(script.with_suffix(".svg")).getroot().itertext()
            )
            self.assertIn(HOSTILE.replace("\x1b", "\\x1b"), texts)
        self.assertEqual(list(self.dir.rglob("planted")), [])

    def test_quotes_anywhere_in_a_label(self):
        need("gnuplot")
        (self.dir / "scratch").mkdir()
        title = "'a f''(x) @format \"@name\" \\'@name'"
        self.memlens("plot", "a", "-o", "out", "--title", title, env={"TMPDIR": "scratch"})
        root = xml.etree.ElementTree.parse(self.dir / "out/sites.svg").getroot()
        self.assertIn(title, list(root.itertext()))


class Pages(Figures):
    def test_markdown_stays_text(self):
        text = self.memlens("report", "a", "--format", "markdown").stdout
        self.assertNotRegex(text, "[`<\x1b]|@x")
        rows = [line for line in text.splitlines() if line.startswith("| app ")]
        self.assertEqual([line.count("|") for line in rows], [11] * 3)
