"""`memlens layout`, on synthetic samples in compiled code. The compiler gives the true offsets."""

import random
import re

from support.binaries import recording_of
from support.harness import BUILD, FIXTURES, Case, compiled, output_of
from support.perfdata import BASE, ibs_event, ibs_load, ibs_raw
from test_findings import replays_of
from test_timed_views import IN_BURSTS, TimedRecording

HEAP = 0x7F0000000000
STORE_MISS = 2 | 1 << 7 | 3 << 17 | 4 << 22
EIGHT_BYTES = 4 << 22

ORDER = (
    "char side; long price; char note[50]; unsigned kind:3; unsigned live:1; short venue;"
    "char client[70]; int quantity; void (*done)(int); char trail[61]; long time; char last;"
)
STATS = "long limit; long received; long errors; long sent; char name[100];"


def name_of(declaration):
    return re.search(r"(\w+)(\)\(.*|(\[\d*\])+|:\d+)?$", declaration)[1]


def split(body):
    return [each.strip() for each in body.split(";") if each.strip()]


class Program:
    """Structs, each with a function that reads and one that writes every scalar member."""

    def __init__(self, folder, name, structs, compiler="gcc", head="", heads=None):
        text, prints = ["#include <stdio.h>\n#include <string.h>\n#include <stdalign.h>", head], []
        cxx = compiler.endswith("++")
        for tag, body in structs.items():
            opening = (heads or {}).get(tag, f"struct {tag}")
            kind = f"{opening.split()[0]} {tag}"
            text.append(f"{opening} {{ {body} }}; {kind} {tag}_object;")
            prints.append(f'printf("{tag} size %zu\\n", sizeof({kind}));')
            for declaration in split(body):
                member, it = name_of(declaration), f"{tag}_object"
                if ":" in declaration:
                    prints.append(
                        f"memset((void *)&{it}, 0, sizeof {it}); {it}.{member} = 1;"
                        f'printf("{tag} {member} %d\\n", first_bit(&{it}));'
                    )
                else:
                    prints.append(
                        f'printf("{tag} {member} %td\\n",'
                        f"8 * ((char *)&{it}.{member} - (char *)&{it}));"
                    )
                if not declaration.endswith(("]", ")")):
                    linkage = 'extern "C" ' * cxx
                    text.append(
                        f"{linkage}long get_{tag}_{member}({kind} *p) {{ return p->{member}; }}"
                        f"{linkage}void set_{tag}_{member}({kind} *p) {{ p->{member} = 1; }}"
                    )
        text.append(
            "static int first_bit(const void *p) { int i = 0;"
            "while (!(((const char *)p)[i / 8] >> i % 8 & 1)) i++; return i; }"
            f"int main(void) {{ {' '.join(prints)} }}"
        )
        source = folder / (name + (".cc" if cxx else ".c"))
        source.write_text("\n".join(text))
        self.path = folder / name
        output_of(compiler, "-w", "-g", "-O1", source, "-o", self.path)
        self.truth = {tag: {} for tag in structs}  # A size in bytes, and offsets in bits.
        for tag, member, value in map(str.split, output_of(self.path).splitlines()):
            self.truth[tag][member] = int(value)
        code = output_of("objdump", "-d", "--no-show-raw-insn", self.path)
        pattern = r"<([gs]et_\w+)>:\n(?:.+\n)*? *(\w+):.*\(%rdi\)"
        self.sites = {name: int(address, 16) for name, address in re.findall(pattern, code)}

    def recording(self):
        recording = recording_of(self.path, [])
        recording.events = (ibs_event(),)
        recording.data_mmap("//anon", HEAP, 1 << 30)
        return recording

    def read(self, recording, member, count, latency=200, **options):
        for _ in range(count):
            recording.sample(BASE + self.sites[f"get_{member}"], raw=ibs_load(latency), **options)


def positions(members):
    return {each["name"]: 8 * each["offset"] + (each["bit_offset"] or 0) for each in members}


class Layout(Case):
    def planted(self, structs, reads, **options):
        program = Program(self.dir, "program", structs, **options)
        recording = program.recording()
        for member, count in reads.items():
            program.read(recording, member, count)
        recording.write(self.dir / "memlens.data")
        return program

    def only(self, *arguments):
        (found,) = self.json("layout", *arguments)["types"]
        return found

    def test_in_ns(self):
        self.planted({"pair": "long a; long b;"}, {"pair_a": 200})
        cycles, ns = (self.only(*unit)["members"][0]["cost"] for unit in ([], ["--ghz", 2]))
        self.assertAlmostEqual(ns / cycles, 0.5, delta=0.005)
        text = self.memlens("layout", "--ghz", 2, "--type", "pair").stdout
        self.assertRegex(
            text, "Filters +--type pair\nMetric +cost in ns, from 200 samples\nClock +2 GHz"
        )
        self.assertNotIn("cycles", text.lower())

    def check_proposals(self, structs, found, **options):
        """Compiles each proposed order, and compares the offsets that the compiler gives."""
        bodies = {}
        for each in found:
            declarations = {name_of(line): line for line in split(structs[each["type"]])}
            members = each["proposal"]["members"]
            self.assertEqual(sorted(m["index"] for m in members), list(range(len(each["members"]))))
            for place, member in enumerate(members):
                if each["members"][member["index"]]["fixed"]:
                    self.assertEqual(member["index"], place)
            bodies[each["type"]] = "".join(
                "alignas(64) " * bool(member["alignas"]) + declarations[member["name"]] + ";"
                for member in members
                if member["name"] in declarations
            )
        truth = Program(self.dir, "reordered", bodies, **options).truth
        for each in found:
            claimed = positions(each["proposal"]["members"]) | {"size": each["proposal"]["size"]}
            real = truth[each["type"]]
            self.assertEqual({name: claimed[name] for name in real}, real, bodies[each["type"]])
        return truth

    def test_offsets_figures_and_proposal(self):
        for compiler in "gcc", "clang":
            program = Program(self.dir, "program", {"order": ORDER}, compiler)
            recording = program.recording()
            program.read(recording, "order_price", 100, 300)
            program.read(recording, "order_quantity", 50, 200)
            program.read(recording, "order_time", 40, 100)
            program.read(recording, "order_venue", 1, 50)
            for _ in range(7):
                recording.sample(BASE + program.sites["set_order_time"], raw=ibs_raw(2 | 3 << 17))
            recording.write(self.dir / "memlens.data")
            found = self.only()
            self.assertEqual(
                positions(found["members"]) | {"size": found["size"]}, program.truth["order"]
            )
            used = {
                m["name"]: (m["cost"], m["reads"], m["writes"], m["hot"])
                for m in found["members"]
                if m["samples"]
            }
            expected = {
                "price": (30000, 100, 0, True),
                "quantity": (10000, 50, 0, True),
                "time": (4000, 40, 7, True),
                "venue": (50, 1, 0, False),
            }
            self.assertEqual(used, expected)
            self.assertEqual(found["members"][1]["metrics"]["dc_miss"]["mean"], 300)
            self.assertEqual((found["hot_lines"], found["proposal"]["hot_lines"]), (3, 1))
            self.assertAlmostEqual(found["proposal"]["share"], 14000 / 44050)
            truth = self.check_proposals({"order": ORDER}, [found], compiler=compiler)["order"]
            self.assertLess(max(truth[name] for name in expected), 8 * 64)
            self.assertLessEqual(truth["size"], found["size"])
        (finding,) = (f for f in self.report()["findings"] if f["kind"] == "struct_layout")
        self.assertIn("order", finding["title"])
        self.assertRegex(finding["evidence"], "3 cache lines now, and 1 .* multiple of 64")

    def test_holes_agree_with_pahole(self):
        program = self.planted({"order": ORDER}, {"order_price": 1})
        # With -C, pahole 1.30 prints the struct and then fails.
        theirs = re.search(r"(?ms)^struct order {.*?^}", output_of("pahole", program.path))[0]
        found = self.only()
        holes = re.findall(r"XXX (\d+) (bit|byte)s? hole", theirs)
        self.assertEqual(
            [m["hole_bits_before"] for m in found["members"] if m["hole_bits_before"]],
            [int(count) * (8 if unit == "byte" else 1) for count, unit in holes],
        )
        self.assertEqual(found["padding_bits"], 8 * int(re.search(r"padding: (\d+)", theirs)[1]))
        self.assertEqual(
            re.findall(r"cache line (\d+), at (\d+)", self.memlens("layout").stdout),
            re.findall(r"cacheline (\d+) boundary \((\d+) bytes", theirs),
        )

    def test_random_structs_get_the_compilers_offsets(self):
        rng = random.Random(1)
        scalars = ["char %s", "short %s", "int %s", "long %s", "alignas(16) int %s"]
        bits = {"unsigned char": 8, "unsigned short": 16, "unsigned": 32, "unsigned long": 64}
        structs, reads = {}, {}
        for tag in (f"s{i}" for i in range(40)):
            lines = []
            for i in range(rng.randint(8, 24)):
                kind = rng.choice(list(bits))
                shapes = [
                    rng.choice(scalars),
                    f"{kind} %s:{rng.randint(1, bits[kind])}",
                    f"{kind} %s[{rng.randint(1, 20)}]",
                ]
                lines.append(rng.choice(shapes) % f"m{i}")
            plain = [name_of(line) for line in lines if not line.endswith("]")]
            reads |= {f"{tag}_{name}": 40 for name in rng.sample(plain, min(3, len(plain)))}
            structs[tag] = ";".join(lines + ["int tail[]"] * (rng.random() < 0.3)) + ";"
        for compiler in "gcc", "clang":
            program = self.planted(structs, reads, compiler=compiler)
            found = self.json("layout", "--top", 0)["types"]
            self.assertEqual(len(found), len(structs))
            for each in found:
                self.assertEqual(
                    positions(each["members"]) | {"size": each["size"]}, program.truth[each["type"]]
                )
                self.assertNotEqual(each["no_proposal"], "unexplained_offsets", each["type"])
            proposed = [each for each in found if each["proposal"]]
            self.assertGreater(len(proposed), 25)
            truth = self.check_proposals(structs, proposed, compiler=compiler)
            for each in proposed:
                hot = [m["name"] for m in each["members"] if m["hot"]]
                lines = {truth[each["type"]][name] // 512 for name in hot}
                self.assertEqual(len(lines), each["proposal"]["hot_lines"])
                self.assertLess(len(lines), each["hot_lines"])

    def test_a_base_class_and_its_padding(self):
        structs = {"leaf": "long cold; char gap[100]; int a; char more[100]; short b;"}
        options = {
            "compiler": "g++",
            "head": "struct base { base() {} virtual void f() {} int n; };",
            "heads": {"leaf": "struct leaf : base"},
        }
        self.planted(structs, {"leaf_a": 60, "leaf_b": 60}, **options)
        found = self.only("leaf")
        self.assertEqual((found["members"][0]["base"], found["proposal"]["hot_lines"]), (True, 1))
        self.check_proposals(structs, [found], **options)

    def threads(self, uses):
        """Each use is a thread, get or set, a member of `stats`, and the object's address."""
        program = Program(self.dir, "program", {"stats": STATS})
        recording = program.recording()
        for _ in range(60):
            for tid, verb, member, start in uses:
                address = HEAP + start + program.truth["stats"][member] // 8
                raw = (
                    ibs_raw(STORE_MISS, address=address)
                    if verb == "set"
                    else ibs_load(200, bits=EIGHT_BYTES, address=address)
                )
                site = BASE + program.sites[f"{verb}_stats_{member}"]
                recording.sample(site, tid=tid, cpu=tid, raw=raw)
        recording.write(self.dir / "memlens.data")
        return self.only()

    def test_written_members_move_away_from_other_threads(self):
        found = self.threads(
            [
                (1, "set", "received", 0),
                (1, "set", "errors", 0),
                (2, "set", "sent", 0),
                (3, "get", "limit", 0),
            ]
        )
        truth = self.check_proposals({"stats": STATS}, [found])["stats"]
        line = {name: offset // 512 for name, offset in truth.items()}
        self.assertEqual(line["received"], line["errors"])
        self.assertEqual(len({line["received"], line["sent"], line["limit"]}), 3)
        self.assertIn({"written": "sent", "other": "limit"}, found["proposal"]["separated"])
        self.assertIn("_Alignas(64) long", self.memlens("layout").stdout)

    def test_threads_with_objects_of_their_own_do_not_conflict(self):
        found = self.threads([(1, "set", "sent", 0), (2, "get", "limit", 4096)])
        self.assertEqual(found["no_proposal"], "no_fewer_lines")

    def test_no_order_parts_threads_that_use_one_member(self):
        found = self.threads([(1, "set", "sent", 0), (2, "get", "sent", 0)])
        self.assertEqual(found["no_proposal"], "contended")

    def test_a_small_gain_is_stated_and_is_no_finding(self):
        reads = {"order_price": 60, "order_time": 60}
        for others, worthwhile in (0, True), (1880, False):
            self.planted({"order": ORDER, "stats": STATS}, reads | {"stats_sent": others})
            proposal = self.only("order")["proposal"]
            self.assertAlmostEqual(proposal["share"], 60 / (120 + others))
            self.assertEqual(proposal["worthwhile"], worthwhile)
            text = " ".join(self.memlens("layout", "order").stdout.split())
            self.assertEqual("order (little gain)" in text, not worthwhile)
            self.assertEqual("3% of the cost" in text and "too little" in text, not worthwhile)
            kinds = [each["kind"] for each in self.report()["findings"]]
            self.assertEqual("struct_layout" in kinds, worthwhile)

    def test_says_why_there_is_no_proposal(self):
        far = "char a; long b; char gap[100]; long c;"
        structs = dict.fromkeys(["rare", "near", "slight", "packed"], far)
        structs |= {"either": "int a; long b;", "byte": "char a;"}
        reads = {"rare_a": 49, "rare_c": 50, "near_a": 60, "near_b": 60, "slight_a": 200}
        reads |= {"slight_c": 5, "packed_a": 60, "packed_c": 60, "either_b": 200}
        reads["byte_a"] = 200
        heads = {"packed": "struct __attribute__((packed)) packed", "either": "union either"}
        self.planted(structs, reads, heads=heads)
        self.assertEqual(
            {t["type"]: t["no_proposal"] for t in self.json("layout", "--top", 0)["types"]},
            {
                "rare": "too_few_samples",
                "near": "no_fewer_lines",
                "slight": "small_gain",
                "packed": "unexplained_offsets",
                "either": "union",
                "byte": "no_fewer_lines",
            },
        )
        self.assertEqual([m["reads"] for m in self.only("union either")["members"]], [0, 200])
        self.assertIn("No change is proposed. It has fewer", self.memlens("layout", "rare").stdout)
        self.assertIn("in one cache line already", self.memlens("layout", "byte").stdout)
        self.assertNotIn("struct_layout", [each["kind"] for each in self.report()["findings"]])

    def test_choosing_a_type(self):
        self.planted({"order": ORDER, "stats": STATS}, {"order_price": 5, "stats_sent": 9})
        (self.dir / "order").write_text("a program of the same name")
        (self.dir / "plain").write_bytes((self.dir / "memlens.data").read_bytes())
        for arguments in [], ["memlens.data"], ["plain"]:
            self.assertEqual(self.only(*arguments)["type"], "stats")
        for arguments in ["order"], ["struct order"], ["struct", "order", "plain"]:
            self.assertEqual(self.only(*arguments)["type"], "order")
        for wrong in "ordre", "Ord":
            self.assertRegex(self.memlens("layout", wrong, status=1).stderr, "similar.*: order\n")
        self.assertIn("are: stats, order", self.memlens("layout", "inode", status=1).stderr)
        self.assertIn("No such file", self.memlens("layout", "gone.data", status=1).stderr)
        self.assertIn("give a name", self.memlens("layout", "struct", status=2).stderr)
        self.assertIn("no CSV", self.memlens("layout", "--format", "csv", status=2).stderr)
        (self.dir / "program").unlink()
        self.assertIn("debug information", self.memlens("layout", status=1).stderr)

    def test_two_structs_of_one_name(self):
        first = Program(self.dir, "first", {"node": "long key; long value;"})
        second = Program(self.dir, "second", {"node": "long value; int key;"})
        for program, count in (first, 9), (second, 5):
            recording = program.recording()
            program.read(recording, "node_key", count)
            recording.write(program.path.with_suffix(".data"))
        found = self.json("layout", "node", "first.data", "second.data")["types"]
        self.assertEqual(
            [[(m["name"], m["reads"]) for m in each["members"]] for each in found],
            [[("key", 9), ("value", 0)], [("value", 0), ("key", 5)]],
        )

    def test_formats_keep_names_as_text(self):
        program = self.planted({"order": ORDER}, {"order_price": 60, "order_time": 60})
        text = self.memlens("layout").stdout
        for declaration in "char note[50]", "*done", "unsigned int kind : 3", "> long":
            self.assertIn(declaration, text)
        program.path.write_bytes(program.path.read_bytes().replace(b"quantity", b"<b>|\x1b[1m"))
        for form in "text", "markdown", "html":
            text = self.memlens("layout", "--format", form).stdout
            self.assertIn("Proposed order for order", text)
            self.assertIn("x1b", text)
            self.assertNotIn("\x1b", text)
            if form != "text":  # In Markdown, all within a fence is text.
                self.assertNotIn("<b>", re.sub(r"(?ms)^```c$.*?^```$", "", text))

    def test_made_up_samples_are_marked(self):
        program = Program(self.dir, "program", {"order": ORDER})
        sites = f"{program.sites['get_order_price']:x} load dram=1"
        output_of(BUILD / "tests/synthesize", program.path, self.dir / "memlens.data", input=sites)
        for form in "text", "markdown", "html":
            self.assertIn("SYNTHETIC", self.memlens("layout", "--format", form).stdout)
        self.assertTrue(self.json("layout")["synthetic"])


class Timer(Case):
    def test_no_proposal_for_objects_that_fit_in_the_cache(self):
        program = compiled(FIXTURES / "spread.c", "-O1", "-g")
        for objects in 1, 200000:
            self.record("--backend", "timer", "--user", "--period", 50000, "--", program, objects)
            (found,) = self.json("layout", "spread")["types"]
            self.assertEqual(found["no_proposal"] == "fits_in_cache", objects == 1)

    def test_the_gain_is_the_time_at_later_lines_of_the_same_object(self):
        program = Program(self.dir, "program", {"order": ORDER})
        price, time = (BASE + program.sites[f"get_order_{name}"] for name in ("price", "time"))
        code = output_of("objdump", "-d", "--no-show-raw-insn", program.path)
        for nearby, gain in (1000, 0.25), (500, 0.125), (0, 0):
            recording = TimedRecording(program.path, (IN_BURSTS,))
            for burst, site in enumerate([price, price, price, time] * 100):
                following = re.search(rf" {site - BASE:x}:.*\n *(\w+):", code)[1]
                recording.timer_sample(BASE + int(following, 16), pointer=HEAP + 4096 * burst)
                recording.load(site, 100, 1 + burst)
            sums = {price: {"new_lines": 1000}, time: {"new_lines": 1000, "nearby_lines": nearby}}
            recording.attach("replays", replays_of(sums))
            recording.write(self.dir / "memlens.data")
            proposal = self.json("layout")["types"][0]["proposal"]
            self.assertAlmostEqual(proposal["gain"], gain)
            self.assertAlmostEqual(proposal["likely_gain"], 0.8 * gain)  # As the replays say.
            found = [f["gain"] for f in self.report()["findings"] if f["kind"] == "struct_layout"]
            self.assertEqual(found, [proposal["gain"]] if gain else [])
