"""A miss rate is absent in every view and format if only slow accesses were sampled."""

import csv
import io
import json
import re

from support.binaries import address_of, recording_of
from support.harness import Case, compiled
from support.perfdata import (
    ADDR,
    BASE,
    DATA_PAGE_SIZE,
    DATA_SRC,
    SKYLAKE,
    USUAL,
    WEIGHT,
    ZEN5,
    Event,
    extension,
    ibs_event,
    ibs_load,
    string,
)
from support.terminal import Terminal

PROGRAM = """
struct order { long id, price; };
long load_price(struct order *order) { return order->price; }
int main(void) {}
"""
TLB_HIT, TLB_MISS = 0x1A << 26, 0x24 << 26
L1_HIT, DRAM, STORE_HIT, STORE_MISS = 0x142, 0x1042, 0x144, 0x184
FIELDS = USUAL | ADDR | DATA_SRC | WEIGHT | DATA_PAGE_SIZE
DATA = 0x7F0000000000
VIEWS = [["report"], ["annotate", "*"], ["timeline"], ["layout"]]
RATES = "miss_rate", "tlb_miss_rate"

# Of 1,000 loads, 370 miss L1 and 130 of those miss the TLB. No share of the cost is like these.
RATE_IN_TEXT = r"\b(37|63|13)(\.0)?\\?%"


def values_of(document, key):
    """All that this key has, at any depth."""
    if isinstance(document, dict):
        own = [document[key]] if key in document else []
        return own + values_of(list(document.values()), key)
    if isinstance(document, list):
        return [value for each in document for value in values_of(each, key)]
    return []


class Recordings(Case):
    def begin(self, cpuid, *events):
        source = self.dir / "price.c"
        source.write_text(PROGRAM)
        binary = compiled(source, "-O1", "-g", "-fcf-protection=none")
        recording = recording_of(binary, [])
        recording.events = events
        recording.features[9] = string(cpuid)
        recording.data_mmap("//anon", DATA, 1 << 30)
        return recording, BASE + address_of(binary, "load_price")

    def pebs(self, threshold, stores=False, counted=None):
        """The samples are the same for any threshold, so only the threshold can hide a rate."""
        r, ip = self.begin(
            SKYLAKE,
            Event(4, 0x82D0, FIELDS, precise=2),
            Event(4, 0x1CD, FIELDS, config1=threshold, precise=2),
        )
        for count, event, source, weight, page in [
            (630, 1, L1_HIT | TLB_HIT, 40, 2 << 20),
            (240, 1, DRAM | TLB_HIT, 300, 4096),
            (130, 1, DRAM | TLB_MISS, 300, 4096),
            (30 * stores, 0, STORE_HIT, 0, 4096),
            (10 * stores, 0, STORE_MISS, 0, 4096),
        ]:
            for _ in range(count):
                r.sample(ip, event, data_src=source, weight=weight, address=DATA, page_size=page)
        if counted is not None:
            average = {"name": "l1_miss_rate", "pmu_type": 4, "value": counted}
            r.records.append(extension(2, json.dumps({"averages": [average]}).encode()))
        return r.write(self.dir / f"pebs-{threshold}")

    def ibs(self, name, **options):
        r, ip = self.begin(ZEN5, ibs_event(**options))
        for count, latency, tlb in (630, 0, 0), (240, 300, 0), (130, 300, 20):
            for _ in range(count):
                r.sample(ip, raw=ibs_load(latency, tlb, address=DATA))
        return r.write(self.dir / name)

    def biased(self):
        return [
            self.pebs(4),
            self.pebs(30),
            self.ibs("l3", config=1 << 19 | 1 << 16),
            self.ibs("ldlat", config1=128),
        ]

    def unbiased(self):
        return [self.pebs(3), self.ibs("ibs")]

    def rows_of_csv(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.memlens(*arguments, "--format", "csv").stdout)))

    def text(self, *arguments):
        return " ".join(self.memlens(*arguments).stdout.split())


class EveryView(Recordings):
    def test_json(self):
        for view in VIEWS:
            for path in self.unbiased():
                self.assertIn(0.37, values_of(self.json(*view, path), "miss_rate"), (view, path))
            for path in self.biased():
                document = self.json(*view, path)
                rates = [value for key in RATES for value in values_of(document, key)]
                self.assertEqual(set(rates), {None}, (view, path))

    def test_csv_keeps_its_columns(self):
        for view in "report", "timeline":
            usual = self.rows_of_csv(view, self.pebs(3))
            self.assertIn("0.370000", [row["miss_rate"] for row in usual])
            for path in self.biased():
                rows = self.rows_of_csv(view, path)
                self.assertEqual(list(rows[0]), list(usual[0]))
                self.assertEqual({row.get(key, "") for row in rows for key in RATES}, {""})

    def test_formats_for_people(self):
        one_row = ["timeline", "--interval", "10s"]
        for view in ["report"], ["report", "--by", "mapping"], one_row, ["layout"]:
            for form in "text", "markdown", "latex", "html":
                arguments = [*view, "--format", form]
                self.assertRegex(self.text(*arguments, self.pebs(3)), RATE_IN_TEXT, arguments)
                for path in self.biased():
                    text = re.sub("<style>.*?</style>", "", self.text(*arguments, path))
                    self.assertNotRegex(text, RATE_IN_TEXT, (arguments, path))
                    self.assertNotRegex(text, r"Miss \\?%|TLB miss rate", (arguments, path))

    def test_other_figures_are_the_same(self):
        usual, biased = self.report(self.pebs(3)), self.report(self.pebs(30))
        for part in "rows", "levels":
            expected = [{**row, **dict.fromkeys(RATES)} for row in usual[part]]
            self.assertEqual(biased[part], expected)
        text = self.text("report", self.pebs(30), "--explain")
        self.assertIn("630 of the used samples and 18.5% of the sampled load latency", text)
        self.assertIn("Sampled TLB misses: 130", text)

    def test_a_share_of_huge_pages_from_samples(self):
        for threshold, share in (3, 0.63), (30, None):
            [row] = self.report(self.pebs(threshold), "--by", "mapping")["rows"]
            self.assertEqual((row["page_size"], row["huge_share"]), (4096, share))

    def test_findings_still_fire(self):
        for threshold in 3, 30:
            findings = {f["kind"]: f for f in self.report(self.pebs(threshold))["findings"]}
            self.assertLessEqual({"slow_l1_hits", "small_pages"}, set(findings))
            self.assertEqual("threshold" in findings["slow_l1_hits"]["evidence"], threshold == 30)

    def test_asking_for_a_rate(self):
        for path in self.biased():
            for rate in RATES:
                said = self.memlens("report", path, "--sort", rate, status=1).stderr
                self.assertRegex(said, f"cannot sort by {rate}: .*record with.*--ldlat")
                table = self.text("report", path, "--columns", rate, "--format", "markdown")
                self.assertRegex(table, r"Miss % \| \|[-:|]+ \|[^|]+\|[^|]+\| - \|")
                self.memlens("diff", path, path, "--metric", rate, "--fail-above", "1%", status=2)

    def test_the_note(self):
        for path in self.biased():
            text = self.text("report", path, "--explain")
            self.assertRegex(text, "Rows have no miss rate: .*--ldlat")
        for path in self.unbiased():
            self.assertNotRegex(self.text("report", path), "no miss rate|only those slower")


class Filters(Recordings):
    def rates(self, *arguments):
        total = self.report(*arguments)["total"]
        return [total[key] for key in RATES]

    def test_pebs_samples_stores_without_a_threshold(self):
        path = self.pebs(30, stores=True)
        self.assertEqual(self.rates(path, "--op", "store"), [0.25, None])
        for options in [], ["--op", "load"], ["--op", "load,store"]:
            self.assertEqual(self.rates(path, *options), [None, None])
        self.assertEqual(self.rates(path, "--op", "store", "--level", "l1"), [None, None])

    def test_the_filter_of_ibs_drops_stores_too(self):
        path = self.ibs("l3", config=1 << 19 | 1 << 16)
        self.memlens("report", path, "--op", "store", "--sort", "miss_rate", status=1)

    def test_a_level_decides_the_l1_miss_rate(self):
        for path in self.unbiased():
            self.assertEqual(self.rates(path, "--level", "dram"), [None, round(130 / 370, 12)])
            text = self.text("report", path, "--level", "dram", "--explain")
            self.assertIn("no miss rate: --level", text)
            self.assertEqual(self.rates(path, "--user", "--op", "load"), [0.37, 0.13])

    def test_rows_of_store_misses_leave_out_the_hits(self):
        [row] = self.report(self.pebs(3, stores=True))["store_misses"]
        self.assertEqual((row["store_misses"], row["miss_rate"]), (10, None))


class Counted(Recordings):
    def test_the_rate_of_the_whole_run(self):
        for counted, shown in (0.012, "1.2%"), (0, "0.0%"):
            path = self.pebs(30, counted=counted)
            self.assertEqual(self.report(path)["whole_run_averages"]["l1_miss_rate"], counted)
            for form in "text", "markdown", "html":
                text = self.text("report", path, "--format", form, "--explain")
                self.assertIn(f"{shown} of all loads missed L1", text)
                self.assertIn("The whole-run averages have the L1 miss rate", text)

    def test_a_recording_without_counters(self):
        path = self.pebs(30)
        self.assertIsNone(self.report(path)["whole_run_averages"]["l1_miss_rate"])
        self.assertNotIn("whole-run", self.text("report", path))


class Top(Recordings, Terminal):
    def test_it_sorts_by_share_instead(self):
        self.start(self.pebs(30), "--sort", "miss_rate")
        self.assertNotRegex(self.expect(r"(?s)Share ▼.*q quit"), RATE_IN_TEXT)
