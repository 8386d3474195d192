"""perf's other ways to record: directories, sampled groups and deferred call chains."""

import collections
import platform
import random
import struct
import subprocess

from support.harness import FIXTURES, Case, compiled, need, output_of
from support.perfdata import BASE, CALLCHAIN, USUAL, Event, Recording, group, words

IN_KERNEL, IN_USER, DEFERRED = (2**64 - n for n in (128, 512, 640))
KERNEL_TEXT = 0xFFFFFFFF81000000


class Modes(Case):
    def costs(self, *arguments, by="image"):
        return {row["image"]: row["cost"] for row in self.report(*arguments, "--by", by)["rows"]}

    def folded(self, *arguments):
        lines = self.memlens("export", "--format", "folded", *arguments).stdout.splitlines()
        return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}

    def perf_record(self, *options):
        command = [need("perf"), "record", "-N", "-o", self.dir / "a", *options, "--", "sh", "-c"]
        loop = "(i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done)"
        if subprocess.run([*command, f"{loop} & {loop}; wait"], capture_output=True).returncode:
            self.skipTest(f"perf cannot record with {' '.join(options)} here")

    def perf_periods(self, name="a"):
        periods = collections.defaultdict(list)
        for line in output_of("perf", "script", "-i", self.dir / name, "-F", "period,event").split(
            "\n"
        )[:-1]:
            periods[line.split()[1].split(":")[0]].append(int(line.split()[0]))
        return periods


class Directories(Modes):
    def write(self, seed=0):
        """A process maps one file after another at one address, and moves between the CPUs."""
        choose, r = random.Random(seed), Recording()
        parts, expected = [[] for _ in range(12)], collections.Counter()
        for number in range(30):
            r.mmap(f"/lib{number}")
            choose.choice(parts[1:]).append(r.records.pop())
            for _ in range(choose.randrange(1, 20)):
                r.sample()
                choose.choice(parts[1:]).append(r.records.pop())
                expected[f"lib{number}"] += 1000
        r.comm("app", time=0)
        r.features[24] = words(1)
        (self.dir / "a").mkdir(exist_ok=True)
        r.write(self.dir / "a/data")
        for number, records in enumerate(parts):
            (self.dir / f"a/data.{number}").write_bytes(b"".join(records))
        return expected

    def test_samples_meet_the_mappings_of_other_files(self):
        for seed in range(5):
            expected = self.write(seed)
            self.assertEqual(self.costs("a"), expected)
        self.assertEqual(self.costs("a/data"), expected)

    def test_an_archive_is_one_file(self):
        expected = self.write()
        self.memlens("archive", "a", "-o", "a/b")
        self.assertEqual(self.costs("a/b"), expected)

    def test_no_output_replaces_one_of_its_files(self):
        self.write()
        for name in "a/data", "a/data.3":
            self.assertIn(
                "recording itself", self.memlens("archive", "a", "-o", name, status=2).stderr
            )

    def test_a_cut_or_missing_file_is_named(self):
        total = sum(self.write().values())
        (self.dir / "a/data.0").unlink()
        (self.dir / "a/data.2").write_bytes((self.dir / "a/data.2").read_bytes()[:-3])
        warnings = " ".join(self.report("a")["warnings"])
        self.assertIn("lacks its file data.0", warnings)
        self.assertIn("data.2 is cut short", warnings)
        self.assertGreaterEqual(sum(self.costs("a").values()), total - 1000)

    def test_the_header_alone_is_refused(self):
        self.write()
        (self.dir / "a/data").rename(self.dir / "data")
        self.assertIn("copy the whole directory", self.memlens("report", "data", status=1).stderr)

    def test_the_directory_of_kcore_has_one_file(self):
        r = Recording()
        r.mmap("/lib")
        r.sample()
        r.features[24] = words(0)
        (self.dir / "a").mkdir()
        r.write(self.dir / "a/data")
        self.assertEqual(self.costs("a"), {"lib": 1000})

    def test_perf_agrees(self):
        self.perf_record("--threads", "-z", "-e", "cpu-clock:u")
        self.memlens("archive", "a", "-o", "b")
        expected = sum(self.perf_periods()["cpu-clock"])
        self.assertEqual(sum(self.perf_periods("b")["cpu-clock"]), expected)
        for name in "a", "b":
            self.assertEqual(sum(self.costs(name).values()), expected)


class Groups(Modes):
    def write(self, samples, inherit=False):
        r = Recording(*group(Event(), Event(1, 2), inherit=inherit))
        r.mmap("/first", length=0x1000)
        r.mmap("/second", BASE + 0x1000)
        for place, tid, faults in samples:
            r.sample(BASE + 0x1000 * place, tid=tid, counts=(r.time, faults))
        r.write(self.dir / "a")

    def test_a_member_gets_what_it_counted_since_the_last_sample(self):
        self.write([(0, 1, 5), (1, 2, 5), (1, 1, 12), (0, 2, 13)])
        self.assertEqual(self.costs("a", "--event", "page-faults"), {"first": 6, "second": 7})
        self.assertEqual(self.costs("a"), {"first": 2000, "second": 2000})

    def test_threads_that_inherit_count_apart(self):
        self.write([(0, 1, 50), (1, 2, 60), (0, 1, 70), (1, 2, 61)], inherit=True)
        self.assertEqual(self.costs("a", "--event", "page-faults"), {"first": 70, "second": 61})

    def test_perf_agrees(self):
        self.perf_record("-z", "-e", "{cpu-clock,task-clock,page-faults}:S", "--all-user")
        for event in "task-clock", "page-faults":
            total = sum(self.costs("a", "--event", event).values())
            self.assertEqual(total, sum(self.perf_periods()[event]))


class DeferredChains(Modes):
    def new_recording(self):
        r = Recording(Event(fields=USUAL | CALLCHAIN, flags=3 << 38))
        r.kernel_mmap("[kernel.kallsyms]_text", KERNEL_TEXT, 1 << 20, KERNEL_TEXT)
        r.mmap("/app")
        return r

    def test_they_give_the_same_as_plain_chains(self):
        for seed in range(4):
            choose = random.Random(seed)
            plain, deferred = self.new_recording(), self.new_recording()
            later = collections.defaultdict(list)
            for number in range(1, 41):
                user = [BASE + 16 * choose.randrange(1, 5) for _ in range(choose.randrange(1, 6))]
                start = IN_KERNEL, KERNEL_TEXT, IN_USER
                # Another CPU's ring may be drained first, or the thread may sleep for many rounds.
                early = choose.random() < 0.3
                if early:
                    deferred.deferred_chain(number, user)
                else:
                    later[min(number + choose.randrange(9), 40)].append((number, user))
                for r, rest in (plain, user), (deferred, (DEFERRED, number)):
                    r.end_round()
                    for _ in range(1 + number % 3):
                        r.sample(KERNEL_TEXT, misc=1, chain=(*start, *rest))
                for each in later[number]:
                    deferred.deferred_chain(*each)
            expected = self.folded(plain.write(self.dir / "a"))
            self.assertGreater(len(expected), 10)
            self.assertEqual(self.folded(deferred.write(self.dir / "b")), expected)

    def test_a_missing_chain_leaves_no_frame(self):
        r = self.new_recording()
        r.sample(KERNEL_TEXT, misc=1, chain=(IN_KERNEL, KERNEL_TEXT, IN_USER, DEFERRED, BASE + 9))
        r.write(self.dir / "a")
        self.assertNotIn("app", "".join(self.folded("a")))
        self.assertIn("lack their user part", " ".join(self.report("a")["warnings"]))

    def test_the_kernels_own(self):
        if platform.machine() != "x86_64":
            self.skipTest("the program is for x86-64")
        program = compiled(FIXTURES / "deferred.c", "-no-pie")
        done = subprocess.run([program], capture_output=True)
        if done.returncode == 77:
            self.skipTest("this kernel does not defer call chains, or this user may not sample it")
        r = self.new_recording()
        r.events[0].attr, records = done.stdout[:128], done.stdout[128:]
        self.assertIn(words(DEFERRED), records)
        r.mmap(program, 0x400000, 1 << 20, pid=struct.unpack_from("<I", records, 24)[0], time=0)
        r.records.append(records)
        stacks = self.folded(r.write(self.dir / "a"))
        whole = sum(cost for stack, cost in stacks.items() if "main;outer" in stack)
        self.assertGreater(whole, 0.7 * sum(stacks.values()))
