"""Data keys, sharing, findings and annotation, on synthetic recordings with planted answers."""

import collections
import itertools
import random
import re
import struct

from support.binaries import address_of, recording_of
from support.harness import FIXTURES, Case, compiled, output_of, shared
from support.perfdata import (
    ADDR,
    BASE,
    DATA_PAGE_SIZE,
    DATA_SRC,
    PHYS_ADDR,
    SKYLAKE,
    USUAL,
    WEIGHT,
    ZEN3,
)
from support.perfdata import Event, Recording, ibs_event, ibs_load, ibs_raw, string, words

HEAP = 0x7F0000000000
MISSES = "cache_misses"  # What slow misses are called where nothing more is known of them.
STORE_MISS = 2 | 1 << 7 | 3 << 17 | 4 << 22
EIGHT_BYTES, HUGE, MISALIGNED, LOCKED = 4 << 22, 1 << 4, 1 << 8, 1 << 15


def new_recording(**options):
    recording = Recording(ibs_event(), **options)
    recording.mmap("/missing/program")
    recording.data_mmap("//anon", HEAP, 1 << 30)
    return recording


def over(binary):
    recording = recording_of(binary, [])
    recording.events = (ibs_event(),)
    return recording


def variable(binary, name):
    return BASE + int(re.search(rf"(\w+) \w {name}\n", output_of("nm", binary))[1], 16)


class Keys(Case):
    def counts(self, recording, key, *options):
        path = (
            recording.write(self.dir / "a.data") if isinstance(recording, Recording) else recording
        )
        return {
            row[key]: row["samples"] for row in self.report(path, "--by", key, *options)["rows"]
        }

    def test_memory_with_a_hidden_file_is_not_named_after_it(self):
        names = {
            "/dev/zero (deleted)": "[shared memory]",
            "/SYSV0052e2c1 (deleted)": "[System V shared memory]",
            "/memfd:memlens (deleted)": "[memlens]",
        }
        recording = new_recording()
        for i, name in enumerate(names, 1):
            recording.data_mmap(name, HEAP + (i << 32), 1 << 20)
            recording.sample(BASE, raw=ibs_load(address=HEAP + (i << 32)))
        for key in "mapping", "object":
            self.assertEqual(set(self.counts(recording, key)), set(names.values()))

    def test_members_for_each_compiler_and_in_an_archive(self):
        for compiler, flag in ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-5"), ("clang", "-gdwarf-5"):
            built = compiled(FIXTURES / "memory.c", "-D_GNU_SOURCE", "-O1", flag, compiler=compiler)
            binary = self.dir / "memory"
            binary.write_bytes(built.read_bytes())
            recording = over(binary)
            queues, table = variable(binary, "queues"), variable(binary, "table")
            for address in queues + 88 + 24 + 40, queues + 3, table + 8, table + 400000, 4096:
                recording.sample(
                    BASE + address_of(binary, "main"), raw=ibs_load(99, address=address)
                )
            expected = {
                "queues[1].ends[2].tail": 1,
                "queues[0].name[3]": 1,
                "table[]": 2,
                "[unknown]": 1,
            }
            self.assertEqual(self.counts(recording, "member"), expected)
            self.memlens("archive", "a.data", "-o", "b.data")
            binary.unlink()
            self.assertEqual(self.counts("b.data", "member"), expected)
            self.assertEqual(
                self.counts("b.data", "object"), {"queues": 2, "table": 2, "[unknown]": 1}
            )

    def test_kernel_variables_from_kallsyms(self):
        text = 0xFFFFFFFF81000000
        (self.dir / "syms").write_text(
            f"{text:x} T _text\n{text + 4096:x} D jiffies\n{text + 4104:x} b next\n"
        )
        recording = new_recording(host="elsewhere")
        recording.kernel_mmap("[kernel.kallsyms]_text", text, 4096, text)
        for address in text + 4100, text + 4104, 0xFFFF888000000000:
            recording.sample(raw=ibs_load(99, address=address))
        self.assertEqual(
            self.counts(recording, "object", "--kallsyms", "syms"),
            {"jiffies": 1, "next": 1, "[kernel]": 1},
        )

    def test_blocks_and_what_has_no_address(self):
        recording = new_recording()
        for offset in 0, 63, 64, 4096:
            recording.sample(raw=ibs_load(99, address=HEAP + offset))
        recording.sample(raw=ibs_raw(1, address=HEAP))
        self.assertEqual(
            self.counts(recording, "cacheline"),
            {hex(HEAP): 2, hex(HEAP + 64): 1, hex(HEAP + 4096): 1, "[no address]": 1},
        )
        self.assertEqual(
            self.counts(recording, "page"), {hex(HEAP): 3, hex(HEAP + 4096): 1, "[no address]": 1}
        )

    def test_too_many_lines_keep_the_costliest_exact(self):
        recording = new_recording()
        for line in range(300100):
            recording.sample(raw=ibs_load(10, address=HEAP + 64 * line))
        for _ in range(3):
            recording.sample(raw=ibs_load(500, address=HEAP + 64 * 300099))
        recording.sample(raw=ibs_load(address=HEAP + (1 << 29)))
        self.assertEqual(
            self.counts(recording, "cacheline", "--level", "l1"), {hex(HEAP + (1 << 29)): 1}
        )
        rows = self.report(recording.write(self.dir / "a"), "--by", "cacheline", "--top", 2)["rows"]
        self.assertEqual(
            [(row["cacheline"], row["cost"]) for row in rows],
            [("[all others]", 2001000), (hex(HEAP + 64 * 300099), 1510)],
        )

    def test_a_mapping_that_grows_is_one_row(self):
        recording = new_recording()
        for size in 4096, 8192, 12288:
            recording.data_mmap("//anon", 1 << 30, size)
            recording.sample(raw=ibs_load(9, address=1 << 30))
        (row,) = self.report(recording.write(self.dir / "a"), "--by", "mapping")["rows"]
        self.assertEqual((row["samples"], row["mapping_size"]), (3, 12288))

    def test_nodes_and_pages_from_perf(self):
        fields = USUAL | ADDR | WEIGHT | DATA_SRC | PHYS_ADDR | DATA_PAGE_SIZE
        recording = Recording(Event(4, 0x1CD, fields, precise=2), cpuid=SKYLAKE)
        nodes = [
            struct.pack("<IQQ", node, 0, 0) + string(cpus)
            for node, cpus in enumerate(["0-1", "2,3"])
        ]
        recording.features[14] = struct.pack("<I", 2) + b"".join(nodes)
        recording.features[22] = words(1, 1 << 27, 2, 0, 3, 3, 0b001, 1, 3, 3, 0b110)
        recording.data_mmap("/pool", HEAP, 1 << 30)
        for cpu, block, size in (0, 0, 4096), (1, 2, 2 << 20), (3, 1, 2 << 20), (3, 9, 2 << 20):
            recording.sample(cpu=cpu, address=HEAP, physical=(block << 27) + 8, page_size=size)
        self.assertEqual(self.counts(recording, "cpu-node"), {0: 2, 1: 2})
        self.assertEqual(self.counts(recording, "memory-node"), {0: 1, 1: 2, None: 1})
        (row,) = self.report("a.data", "--by", "mapping")["rows"]
        self.assertEqual(
            (row["mapping"], row["page_size"], row["huge_share"]), ("/pool", 4096, 0.75)
        )

    def test_real_pebs_recordings_agree_with_perf(self):
        checked = 0
        for path in sorted(shared("recordings/memory").glob("pebs-*.data")):
            used = self.report(path)["recording"]["used"]
            for key in "page", "cacheline":
                self.assertEqual(
                    sum(row["samples"] for row in self.report(path, "--by", key)["rows"]), used
                )
            try:
                text = output_of(
                    "perf",
                    "mem",
                    "report",
                    "-i",
                    path,
                    "-f",
                    "--stdio",
                    "-n",
                    "--sort",
                    "dso_daddr",
                    env=self.env,
                )
            except AssertionError:
                continue  # Older than the recording.
            theirs, ours = collections.Counter(), collections.Counter()
            for count, name in re.findall(r"(?m)^ +[\d.]+% +(\d+) +(\S.*?) *$", text):
                theirs[name] += int(count)
            # perf looks for the data of kernel code only in the kernel.
            report = self.report(path, "--by", "mapping", "--user")
            for each in report, *report["other_pmus"]:
                for row in each["rows"]:
                    ours[row["mapping"].split("/")[-1]] += row["samples"]
            for name in set(ours) | set(theirs):
                if not re.search("anon|kernel|unknown|stack|address|JIT", name):
                    self.assertEqual(ours[name], theirs[name], (path, name))
                    checked += 1
        self.assertGreater(checked, 0)

    def test_diff_by_object(self):
        for name, latency in ("a", 100), ("b", 200):
            recording = new_recording()
            recording.data_mmap("/pool", 1 << 30, 4096)
            for i in range(1000):
                recording.sample(raw=ibs_load(100, address=HEAP))
                recording.sample(raw=ibs_load(latency, address=1 << 30))
            recording.write(self.dir / name)
        row = self.json("diff", "a", "b", "--by", "object")["rows"][0]
        self.assertEqual((row["object"], row["verdict"], row["change"]), ("/pool", "regressed", 1))


def contend(recording, offset=8, source=1, pids=(1, 1), starts=(HEAP, HEAP), times=30):
    for _ in range(times):
        for who in 0, 1:
            where = {"pid": pids[who], "tid": 10 + who, "cpu": who}
            address = starts[who] + who * offset
            recording.sample(
                raw=ibs_load(90, requests=3, source=source, bits=EIGHT_BYTES, address=address),
                **where,
            )
            recording.sample(raw=ibs_raw(STORE_MISS, address=address), **where)
    return recording


class Sharing(Case):
    def rows(self, recording):
        return self.json("sharing", recording.write(self.dir / "a"))["rows"]

    def test_false_true_and_none(self):
        (row,) = self.rows(contend(new_recording()))
        self.assertEqual((row["kind"], row["hitm"], row["store_misses"]), ("false", 60, 60))
        self.assertEqual(
            [(at["offset"], [each["tid"] for each in at["accesses"]]) for at in row["offsets"]],
            [(0, [10]), (8, [11])],
        )
        self.assertEqual([row["kind"] for row in self.rows(contend(new_recording(), 4))], ["true"])
        self.assertEqual(self.rows(contend(new_recording(), 64)), [])

    def test_tasks_that_swap_threads_still_share_falsely(self):
        rng = random.Random(1)
        offsets = {
            "false": lambda tick, thread: 8 * ((thread + tick // 100) % 2),
            "true": lambda tick, thread: 8 * rng.randrange(8),
        }
        for kind, offset in offsets.items():
            recording = new_recording()
            for tick, thread in itertools.product(range(400), (0, 1)):
                recording.time += 500_000
                raw = ibs_raw(STORE_MISS, address=HEAP + offset(tick, thread))
                recording.sample(raw=raw, tid=10 + thread, cpu=thread)
            self.assertEqual([row["kind"] for row in self.rows(recording)], [kind])

    def test_a_line_of_many_threads_has_a_short_table(self):
        recording = new_recording()
        for tid in list(range(10, 510)) * 10:
            recording.sample(raw=ibs_raw(STORE_MISS, address=HEAP), tid=tid, cpu=tid % 4)
        text = self.memlens("sharing", recording.write(self.dir / "a"), "--top", 1).stdout
        self.assertIn("of 500 rows", text)
        self.assertLess(text.count("\n"), 60)

    def test_hitm_needs_a_modified_line_and_no_zen_3(self):
        self.assertEqual(self.rows(contend(new_recording(), source=1 | 1 << 5))[0]["hitm"], 0)
        self.assertEqual(self.rows(contend(new_recording(cpuid=ZEN3), source=2))[0]["hitm"], 0)

    def test_processes_share_only_shared_mappings(self):
        for is_shared, starts, found in (True, (1 << 30, 2 << 30), 1), (
            False,
            (1 << 30, 1 << 30),
            0,
        ):
            recording = new_recording()
            for pid, start in zip((1, 2), starts):
                recording.data_mmap("/dev/shm/a", start, 4096, pid=pid, inode=7, shared=is_shared)
            self.assertEqual(len(self.rows(contend(recording, pids=(1, 2), starts=starts))), found)

    def test_users_one_after_another_do_not_contend(self):
        recording = new_recording()
        for who in [0] * 20 + [1] * 20:
            recording.sample(raw=ibs_raw(STORE_MISS, address=HEAP + 8 * who), tid=10 + who, cpu=who)
        self.assertEqual(self.rows(recording), [])


class Findings(Case):
    def kinds(self, recording):
        return [each["kind"] for each in self.report(recording.write(self.dir / "a"))["findings"]]

    def loads(self, latency=300, requests=4, count=100, hits=0, **options):
        recording = new_recording()
        for i in range(count):
            recording.sample(
                raw=ibs_load(latency, requests=requests, address=HEAP + i * 4096, **options)
            )
        return recording

    def test_each_with_a_near_miss(self):
        zen5 = {"caps": 0xBFF | 1 << 19, "tlb": 100}
        for kind, hit, near in [
            ("dependent_chain", {"requests": 1}, {"requests": 1, "latency": 20}),
            ("dependent_chain", {"requests": 1}, {"requests": 1, "count": 10}),
            ("dependent_chain", {"requests": 1}, {"requests": 2}),
            ("cache_misses", {"requests": 20}, {"requests": 20, "latency": 20}),
            ("remote_memory", {"source": 3 | 1 << 4}, {"source": 2 | 1 << 5}),
            ("small_pages", zen5, {**zen5, "bits": HUGE}),
            ("small_pages", zen5, {**zen5, "tlb": 7}),
            ("locked", {"bits": LOCKED}, {}),
            ("misaligned", {"bits": MISALIGNED}, {"bits": MISALIGNED, "count": 10}),
        ]:
            with self.subTest(kind):
                self.assertIn(set(self.kinds(self.loads(**hit))), [{kind}, {kind, MISSES}])
                self.assertLessEqual(set(self.kinds(self.loads(**near))), {MISSES} - {kind})

    def test_wide_loads_that_cross_a_line_by_chance_are_not_misaligned(self):
        recording = new_recording()
        for i in range(100):
            bits = MISALIGNED if i < 55 else 0
            recording.sample(raw=ibs_load(300, requests=4, address=HEAP, bits=bits))
        self.assertEqual(self.kinds(recording), [MISSES])

    def test_false_and_true_sharing(self):
        self.assertEqual(self.kinds(contend(new_recording())), ["false_sharing"])
        self.assertEqual(self.kinds(contend(new_recording(), 0)), ["true_sharing"])

    def test_an_occasional_reader_does_not_hide_false_sharing(self):
        recording = contend(new_recording())
        for _ in range(5):
            recording.sample(raw=ibs_load(90, source=1, bits=EIGHT_BYTES, address=HEAP + 8), tid=10)
        self.assertEqual(self.kinds(recording), ["false_sharing"])

    def test_lines_with_one_cause_and_fix_make_one_finding_that_names_the_costliest(self):
        recording = new_recording()
        for site in range(7):
            for _ in range(30):
                raw = ibs_load(200 + 10 * site, bits=LOCKED, address=HEAP)
                recording.sample(BASE + site, raw=raw)
        [finding] = self.report(recording.write(self.dir / "a"))["findings"]
        self.assertRegex(finding["title"], r"0x6, \S+0x5, \S+0x4 and lesser lines$")
        self.assertAlmostEqual(finding["share"], 1)


class Annotation(Case):
    def test_instructions_as_objdump_has_them_with_moved_source(self):
        (self.dir / "old").mkdir()
        (self.dir / "old/memory.c").write_bytes((FIXTURES / "memory.c").read_bytes())
        output_of("gcc", "-D_GNU_SOURCE", "-O1", "-g", "old/memory.c", "-o", "memory", cwd=self.dir)
        (self.dir / "old").rename(self.dir / "new")
        binary = self.dir / "memory"
        listing = output_of("objdump", "--disassemble=hammer", "--no-show-raw-insn", binary)
        instructions = [
            (int(at, 16), text) for at, text in re.findall(r"(?m)^ +(\w+):\t(.*)", listing)
        ]
        hot = next(at for at, text in instructions if text.startswith("lock"))
        recording = over(binary)
        for latency in 100, 300:
            recording.sample(BASE + hot, raw=ibs_load(latency))
        recording.write(self.dir / "memlens.data")
        rows = self.json("annotate", "hammer", "--source-dir", "new")["functions"][0]["rows"]
        self.assertEqual(
            [row["offset"] for row in rows], [at - instructions[0][0] for at, _ in instructions]
        )
        (row,) = [row for row in rows if row["samples"]]
        self.assertEqual(
            (row["cost"], row["level"], row["source"].strip()), (400, "local DRAM", "++*word;")
        )
        self.assertRegex(
            self.memlens("annotate", "hammer").stdout, r"lock .* 400 .* 200 .* local DRAM"
        )
        self.assertIn(
            "No function named nothing", self.memlens("annotate", "nothing", status=1).stderr
        )
        output_of("strip", binary)
        label = self.report("--by", "function")["rows"][0]["function"]
        (function,) = self.json("annotate", label)["functions"]
        self.assertEqual((function["function"], len(function["rows"])), (label, len(instructions)))
