"""Call paths: trees, folded stacks and flame graphs."""

import collections
import lzma
import re
import xml.etree.ElementTree

from support.binaries import address_of, functions, llvm_frames, recording_of
from support.harness import FIXTURES, ROOT, Case, compiled, output_of, shared
from support.perfdata import BASE, CALLCHAIN, RAW, USUAL, Event, Recording, ibs_load

IN_KERNEL, IN_USER = 2**64 - 128, 2**64 - 512
NAMES = "main", "often", "seldom", "leaf", "other", "<b>;&]]>"
AT = {name: BASE + 0x100 * i + 8 for i, name in enumerate(NAMES)}


def phases(*flags):
    return compiled(ROOT / "examples/phases.c", "-O2", "-g", "-I", ROOT / "include", *flags)


class Calls(Case):
    def new_recording(self):
        (self.dir / "tmp").mkdir(exist_ok=True)
        (self.dir / "tmp/perf-1.map").write_text(
            "".join(f"{at - 8:x} 100 {name}\n" for name, at in AT.items())
        )
        recording = Recording(Event(11, 1 << 19, USUAL | RAW | CALLCHAIN))
        recording.mmap("//anon")
        return recording

    def write(self, *stacks, name="a"):
        """Each is a latency, the sampled function, and the chain from the interrupt out."""
        recording = self.new_recording()
        for latency, sampled, *chain in stacks:
            recording.sample(
                AT[sampled],
                raw=ibs_load(latency),
                chain=[IN_USER, *(AT.get(each, each) for each in chain)],
            )
        return recording.write(self.dir / name)

    def folded(self, *arguments):
        lines = self.memlens("export", "--format", "folded", *arguments).stdout.splitlines()
        stacks = collections.Counter()
        for stack, cost in (line.rsplit(" ", 1) for line in lines):
            stacks[stack] += int(cost)
        return stacks

    def split(self, name="a", factor=1):
        return self.write(
            (300 * factor, "leaf", "leaf", "often", "main"),
            (100, "leaf", "leaf", "seldom", "main"),
            name=name,
        )


class Paths(Calls):
    def test_the_leaf_is_the_sampled_instruction(self):
        path = self.write(
            (1, "leaf", "other", "often", "main"),
            (2, "often", "leaf", "often", "main"),
            (4, "leaf", IN_KERNEL, 2**64 - 2**20, IN_USER, "leaf", "seldom", "main"),
            (8, "leaf", "leaf", "main", 0x1234, "other"),
        )
        self.assertEqual(
            self.folded(path, "--symfs", "."),
            {"main;often;leaf": 1, "main;often": 2, "main;seldom;leaf": 4, "main;leaf": 8},
        )

    def test_trees_and_the_caller_key(self):
        def shape(nodes):
            return [(n["function"], n["self"], n["total"], shape(n["children"])) for n in nodes]

        path = self.write(
            (300, "leaf", "leaf", "often", "main"),
            (100, "leaf", "leaf", "leaf", "main"),
            (50, "often", "often", "main"),
        )
        callees = self.report(path, "--call-graph", "callees", "--symfs", ".")["call_graph"][
            "roots"
        ]
        self.assertEqual(
            shape(callees),
            [
                (
                    "main",
                    0,
                    450,
                    [
                        ("often", 50, 350, [("leaf", 300, 300, [])]),
                        ("leaf", 0, 100, [("leaf", 100, 100, [])]),
                    ],
                )
            ],
        )
        callers = shape(self.report("--call-graph", path, "--symfs", ".")["call_graph"]["roots"])
        self.assertEqual([node[:3] for node in callers], [("leaf", 400, 400), ("often", 50, 350)])
        self.assertEqual(callers[0][3][0], ("often", 300, 300, [("main", 300, 300, [])]))
        in_capitals = self.report("--call-graph=CALLERS", path, "--symfs", ".")["call_graph"]
        self.assertEqual(shape(in_capitals["roots"]), callers)
        rows = self.report(path, "--by", "caller", "--symfs", ".")["rows"]
        self.assertEqual(
            [(row["caller"], row["cost"]) for row in rows],
            [("often", 300), ("leaf", 100), ("main", 50)],
        )

    def test_all_rows_show_each_path_once(self):
        def count(nodes):
            return sum(1 + count(node["children"]) for node in nodes)

        chain = ["often", "seldom"] * 20
        path = self.write(
            (1, "leaf", "leaf", *chain), (1, "often", "often", "main"), (1000, "other", "other")
        )
        graph = self.report(path, "--call-graph", "--top", 0, "--symfs", ".")["call_graph"]
        self.assertEqual(
            {root["function"]: count(root["children"]) for root in graph["roots"]},
            {"leaf": len(chain), "often": 1, "other": 0},
        )

    def test_a_table_shortens_deep_recursion(self):
        def rows(depth, *arguments):
            path = self.write((1, "leaf", "leaf", *["often"] * (depth - 2), "main"))
            text = self.memlens("report", path, "--symfs", ".", "--call-graph", *arguments).stdout
            table = text.split("Line of Call")[1].split("\n\n")[0].splitlines()[2:]
            return [re.split("[|│]", row)[0].strip() for row in table]

        short = ["leaf", *["often"] * 15, "[368 more frames]", *["often"] * 15, "main"]
        self.assertEqual(rows(400, "callers"), short)
        self.assertEqual(rows(400, "callees"), short[::-1])
        self.assertEqual(len(rows(48, "callers")), 48)
        self.assertEqual(len(rows(400, "callers", "--top", 0)), 400)

    def test_inlined_frames_of_callers_and_in_an_archive(self):
        binary = self.dir / "inlines"
        binary.write_bytes(compiled(FIXTURES / "inlines.c", "-O2", "-g").read_bytes())
        inside = [
            a for start, size in functions(binary).values() for a in range(start, start + size)
        ]
        deepest, frames = max(llvm_frames(binary, inside).items(), key=lambda item: len(item[1]))
        recording = recording_of(binary, [])
        recording.events = (Event(fields=USUAL | CALLCHAIN),)
        leaf = BASE + address_of(binary, "_start")
        recording.sample(leaf, chain=[IN_USER, leaf, BASE + deepest + 1])
        stacks = self.folded(recording.write(self.dir / "a"))
        self.assertGreater(len(frames), 1)
        self.assertEqual([stack.count(";") for stack in stacks], [len(frames)])
        self.memlens("archive", "a", "-o", "b")
        binary.unlink()
        self.assertEqual(self.folded("b"), stacks)

    def test_without_chains(self):
        recording = Recording()
        recording.sample()
        self.assertIn(
            "record with -g",
            self.memlens(
                "report", "--call-graph", recording.write(self.dir / "a"), status=1
            ).stderr,
        )

    def test_real_kernels_agree_with_perf_script(self):
        for kind in "data", "kallsyms":
            (self.dir / kind).write_bytes(
                lzma.decompress(shared(f"recordings/kernels/6.1.0-59.{kind}.xz").read_bytes())
            )
        ours = self.folded("data", "--kallsyms", "kallsyms", "--no-inline")
        self.assertEqual(sum(ours.values()), self.report("data", "--by", "image")["total"]["cost"])
        self.assertRegex("\n".join(ours), "do_syscall_64;__x64_sys_openat;.*;xfs_create;")
        text = output_of(
            "perf",
            "script",
            "-f",
            "-i",
            "data",
            "--kallsyms",
            "kallsyms",
            "-F",
            "period,ip,sym",
            cwd=self.dir,
            env=self.env,
        )
        known = {line.split()[2] for line in (self.dir / "kallsyms").read_text().splitlines()}

        def in_kernel(names):
            return tuple(name for name in names if name in known)

        theirs, kernel = collections.Counter(), collections.Counter()
        for sample in text.strip().split("\n\n"):
            names = re.findall(r"(?m)^\s+ffff\w{12} (\S+)", sample)
            theirs[in_kernel(reversed(names))] += int(sample.split()[0])
        for stack, cost in ours.items():
            kernel[in_kernel(stack.split(";"))] += cost
        self.assertGreater(sum((kernel & theirs).values()) / sum(theirs.values()), 0.999)

    def test_three_to_one_live(self):
        self.record("--backend", "timer", "--user", "-g", "--", phases("-fno-omit-frame-pointer"))
        costs = {
            row["caller"]: row["cost"]
            for row in self.report("--by", "caller", "--function", "look_up")["rows"]
        }
        self.assertAlmostEqual(costs["often"] / costs["seldom"], 3, delta=0.6)

    def test_missing_frame_pointers_are_told_of(self):
        self.record(
            "--backend",
            "timer",
            "--user",
            "--unwind",
            "fp",
            "--duration",
            1,
            "--",
            phases("-fomit-frame-pointer"),
        )
        self.assertIn("--unwind tables", self.memlens("report", "--call-graph").stderr)


class Flames(Calls):
    def frames(self, *arguments):
        root = xml.etree.ElementTree.fromstring(
            self.memlens("flame", "--symfs", ".", *arguments).stdout
        )
        return {
            g.get("data-name"): (
                g[0].text,
                float(g[1].get("width")),
                bytes.fromhex(g[1].get("fill")[1:]),
            )
            for g in root.iter()
            if g.get("class") == "frame"
        }

    def test_width_colour_and_metric(self):
        frames = self.frames(self.split())
        self.assertEqual((frames["often"][1], frames["seldom"][1]), (885, 295))
        self.assertIn("mean latency 300 cycles", frames["often"][0])
        self.assertLess(frames["often"][2][1], frames["seldom"][2][1])
        self.assertEqual(self.frames("a", "--metric", "misses")["often"][1], 590)
        self.memlens("flame", "a", "--metric", "miss_rate", status=2)

    def test_a_change_and_a_merge(self):
        frames = self.frames(self.split("a"), self.split("b", 2))
        self.assertRegex(frames["often"][0] + frames["seldom"][0], r"\+100.0%.*\+0.0%")
        self.assertEqual(len(set(frames["seldom"][2])), 1)
        self.assertIn("1100", self.frames("a", "b", "--merge")["all"][0])

    def test_names_stay_text(self):
        self.assertIn(NAMES[-1], self.frames(self.write((5, NAMES[-1], NAMES[-1], "main"))))
        self.assertEqual(self.folded("a", "--symfs", "."), {"main;<b>:&]]>": 5})
