"""Types and members in every view, from synthetic samples at known instructions of orders.c."""

import csv
import io
import re

from support.binaries import functions, recording_of
from support.harness import FIXTURES, Case, compiled, output_of
from support.perfdata import BASE, Event, ibs_event, ibs_load, ibs_raw

HEAP = 0x7F0000000000
STORE_MISS = 2 | 1 << 7 | 3 << 17 | 4 << 22
MISS_WITH_NO_ADDRESS = 1 | 1 << 7 | 100 << 32
LOCKED, RIP_INVALID = 1 << 15, 1 << 38

# The samples at each function's one access. All cost the same.
PLANTED = {"price_of": 40, "balance_of": 30, "number_at": 20, "at_address": 10}


def accesses(binary, function):
    """The address of each instruction of a function that has a memory operand, by its operand."""
    listing = output_of("objdump", f"--disassemble={function}", "--no-show-raw-insn", binary)
    found = re.findall(r"^ +(\w+):\t(?!nop|lea).*?(\w*\(%r\w+\))", listing, re.M)
    return {operand: BASE + int(address, 16) for address, operand in found}


def access(binary, function):
    (address,) = accesses(binary, function).values()
    return address


class Orders(Case):
    def begin(self, *flags, name="orders"):
        self.binary = self.dir / name
        self.binary.write_bytes(compiled(FIXTURES / "orders.c", "-O2", *flags).read_bytes())
        self.recording = recording_of(self.binary, [])
        self.recording.events = (ibs_event(),)
        self.recording.data_mmap("//anon", HEAP, 1 << 30)

    def load(self, ip, count, latency=100, address=HEAP):
        raw = ibs_load(latency, address=address) if address else ibs_raw(MISS_WITH_NO_ADDRESS)
        for _ in range(count):
            self.recording.sample(ip, raw=raw)

    def plant(self, *flags, name="orders", counts=PLANTED):
        self.begin(*flags, name=name)
        for function, count in counts.items():
            self.load(access(self.binary, function), count)
        return self.write(name)

    def write(self, name="orders"):
        return self.recording.write(self.dir / f"{name}.data")

    def best(self):
        return BASE + int(re.search(r"(\w+) \w best\n", output_of("nm", self.binary))[1], 16)

    def counts(self, path, key, *options):
        return {r[key]: r["samples"] for r in self.report(path, "--by", key, *options)["rows"]}

    def csv(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.memlens(*arguments).stdout)))


class Keys(Orders):
    def test_by_type_and_the_share_without_one(self):
        path = self.plant("-g")
        report = self.report(path, "--by", "type")
        self.assertEqual(
            [(row["type"], row["untyped"], row["samples"]) for row in report["rows"]],
            [
                ("order", None, 40),
                ("account", None, 30),
                ("double", None, 20),
                (None, "untyped_pointer", 10),
            ],
        )
        self.assertAlmostEqual(report["untyped"]["share"], 0.1)
        self.assertEqual(report["untyped"]["reason"], "untyped_pointer")
        text = self.memlens("report", path, "--by", "type", "--top", "1").stdout
        self.assertRegex(text, r"10\.0% of the cost has no type")
        rows = self.csv("report", path, "--by", "type", "--format", "csv")
        self.assertEqual(list(rows[3].items())[:2], [("type", ""), ("untyped", "untyped_pointer")])

    def test_an_event_that_skids_says_so(self):
        path = self.plant("-g")
        self.assertNotIn("a later instruction", str(self.report(path, "--by", "type")["notes"]))
        self.recording = recording_of(self.binary, [access(self.binary, "price_of") - BASE])
        self.recording.events = (Event(type=1, config=0),)
        report = self.report(self.write(), "--by", "type")
        self.assertEqual(report["rows"][0]["type"], "order")
        self.assertIn("a later instruction", str(report["notes"]))

    def test_a_sample_of_no_one_instruction_has_no_type(self):
        self.plant("-g")
        self.recording.sample(
            access(self.binary, "price_of"), raw=ibs_raw(MISS_WITH_NO_ADDRESS, data=RIP_INVALID)
        )
        path = self.write()
        rows = self.report(path, "--by", "type")["rows"]
        self.assertEqual((rows[-1]["untyped"], rows[-1]["samples"]), ("inexact", 1))
        self.assertEqual(len(self.csv("export", path, "--type", "order")), 40)

    def test_without_debug_information(self):
        path = self.plant()
        (row,) = self.report(path, "--by", "type")["rows"]
        self.assertEqual((row["type"], row["untyped"]), (None, "no_debug_info"))
        self.assertEqual(self.counts(path, "member"), {"[anon]": 100})

    def test_a_global_keeps_its_name_and_a_bare_type_stands_for_no_address(self):
        self.plant("-g")
        self.load(access(self.binary, "price_of"), 3, address=self.best())
        self.load(access(self.binary, "price_of"), 1, address=None)
        self.load(access(self.binary, "number_at"), 2, address=None)
        self.load(access(self.binary, "at_address"), 4, address=None)
        self.assertEqual(
            self.counts(self.write(), "member"),
            {
                "order.price": 41,
                "account.balance": 30,
                "[anon]": 30,
                "best.price": 3,
                "double": 2,
                "[no address]": 4,
            },
        )

    def test_an_archive_needs_no_binary(self):
        path = self.plant("-g")
        self.memlens("archive", path, "-o", "kept.data")
        keys = "type", "member", "line"
        before = [self.report(path, "--by", key)["rows"] for key in keys]
        self.binary.unlink()
        self.assertEqual([self.report("kept.data", "--by", key)["rows"] for key in keys], before)
        self.assertEqual(self.counts("kept.data", "member")["order.price"], 40)

    def test_diff_matches_members_that_have_moved(self):
        before = self.plant("-g")
        after = self.plant("-g", "-DMOVED", name="moved", counts={**PLANTED, "price_of": 5})
        for key, name in ("type", "order"), ("member", "order.price"):
            rows = self.json("diff", before, after, "--by", key, "--top", "0")["rows"]
            samples = {row[key]: tuple(row["samples"].values()) for row in rows}
            self.assertEqual(samples[name], (40, 5))
        rows = self.json("diff", before, after, "--by", "type", "--top", "0")["rows"]
        self.assertEqual([row["untyped"] for row in rows if not row["type"]], ["untyped_pointer"])


class Filters(Orders):
    def test_type(self):
        path = self.plant("-g")
        for patterns, wanted in [
            (["order"], ["price_of"]),
            (["ac*", "d?uble"], ["balance_of", "number_at"]),
            (["*"], ["price_of", "balance_of", "number_at"]),
            (["[no type: untyped pointer]"], ["at_address"]),
            (["ord"], []),
        ]:
            options = [f"--type={pattern}" for pattern in patterns]
            expected = {function: PLANTED[function] for function in wanted}
            self.assertEqual(self.counts(path, "function", *options), expected)
            self.assertEqual(len(self.csv("export", path, *options)), sum(expected.values()))

    def test_object(self):
        self.plant("-g")
        self.load(access(self.binary, "price_of"), 3, address=self.best())
        path = self.write()
        self.assertEqual(self.counts(path, "function", "--object", "b*"), {"price_of": 3})
        self.assertEqual(
            self.counts(path, "member", "--object", "[anon]", "--type", "order"),
            {"order.price": 40},
        )
        recording = self.report(path, "--object", "best")["recording"]
        self.assertEqual((recording["used"], recording["left_out"]["filtered"]), (3, 100))
        rows = self.json("timeline", path, "--object", "best")["rows"]
        self.assertEqual(sum(row["samples"] for row in rows), 3)


class Views(Orders):
    def test_a_line_names_the_member_that_has_most_of_its_cost(self):
        for price, quantity, member in (
            (300, 100, "order.price"),
            (100, 101, "order.quantity"),
            (100, 100, None),
        ):
            self.begin("-g")
            both = accesses(self.binary, "value_of")
            self.load(both["(%rdi)"], 30, price)
            self.load(both["0x8(%rdi)"], 30, quantity)
            path = self.write()
            (row,) = self.report(path)["rows"]
            self.assertEqual(row["member"], member)
            for format in "text", "markdown", "html":
                page = self.memlens("report", path, "--format", format).stdout
                shown = re.search(r"value\\?_of:\d+ on (order\.\w+)", page)
                self.assertEqual(shown and shown[1], member)
            page = self.memlens("report", path, "--by", "line,thread").stdout
            shown = re.search(r"value_of:\d+ on (order\.\w+)", page)
            self.assertEqual(shown and shown[1], member)

    def test_a_cheap_line_is_not_analysed(self):
        path = self.plant("-g", counts={"price_of": 200, "at_address": 1, "balance_of": 1})
        report = self.report(path)
        self.assertEqual([row["member"] for row in report["rows"]], ["order.price", None, None])
        self.assertEqual((report["untyped"]["share"], report["untyped"]["share_of"]), (0, "rows"))

    def test_a_narrow_terminal_keeps_the_line_and_the_member(self):
        binary = compiled(FIXTURES / "boxes.cc", "-O2", "-g", compiler="g++")
        (name,) = (name for name in functions(binary) if name.startswith("label_of"))
        path = recording_of(binary, [access(binary, name) - BASE]).write(self.dir / "a.data")
        text = self.memlens("report", path, env={"COLUMNS": "80"}).stdout
        self.assertRegex(text, r"label_of\w+…\w+terminal:\d+ on Box<.*>\.label")
        self.assertRegex(self.report(path)["rows"][0]["member"], r"^Box<Box<long.*>\.label$")

    def test_findings(self):
        self.begin("-g")
        for _ in range(30):
            self.recording.sample(
                access(self.binary, "price_of"), raw=ibs_load(100, bits=LOCKED, address=HEAP)
            )
        (finding,) = self.report(self.write())["findings"]
        self.assertRegex(finding["title"], r"^locked accesses at price_of:\d+ on order\.price$")

    def test_annotate(self):
        path = self.plant("-g")
        (function,) = self.json("annotate", "balance_of", path)["functions"]
        self.assertEqual(
            [(row["type"], row["member"]) for row in function["rows"] if row["samples"]],
            [("account", "account.balance")],
        )
        text = self.memlens("annotate", "balance_of", path).stdout
        self.assertRegex(text, r"\(%rdi\).*# account\.balance")

    def test_export(self):
        self.begin("-g")
        self.load(access(self.binary, "price_of"), 1)
        self.load(access(self.binary, "price_of"), 1, address=self.best())
        self.load(access(self.binary, "at_address"), 1)
        rows = self.csv("export", self.write())
        self.assertIn(",origin,type,member,untyped,", ",".join(rows[0]))
        self.assertEqual(
            [[row["type"], row["member"], row["untyped"]] for row in rows],
            [
                ["order", "order.price", ""],
                ["order", "best.price", ""],
                ["", "", "untyped_pointer"],
            ],
        )

    def test_sharing(self):
        self.begin("-g")
        reader, writer = access(self.binary, "price_of"), access(self.binary, "set_quantity")
        for _ in range(30):
            self.recording.sample(reader, tid=101, cpu=0, raw=ibs_load(100, address=HEAP))
            self.recording.sample(
                writer, tid=102, cpu=1, raw=ibs_raw(data3=STORE_MISS, address=HEAP + 8)
            )
        path = self.write()
        for options in [], ["--type", "order"], ["--object", "[anon]"]:
            (line,) = self.json("sharing", path, *options)["rows"]
            members = [offset["member"] for offset in line["offsets"]]
            self.assertEqual(members, ["order.price", "order.quantity"])
        self.assertIn("order.quantity in [anon], offset 8", self.memlens("sharing", path).stdout)
        for options in ["--type", "account"], ["--object", "best"]:
            self.assertEqual(self.json("sharing", path, *options)["rows"], [])
