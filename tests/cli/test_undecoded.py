"""What the timer makes of kernel code, of code that is missing, and of branches that join."""

import csv
import json
import struct

from support.binaries import build_id
from support.harness import FIXTURES, Case, output_of
from support.perfdata import BASE, KERNEL, USER, USUAL, Event, Recording, record, words

LINKED, TEXT, MODULE = 0xFFFFFFFF81000000, 0xFFFFFFFF9A200000, 0xFFFFFFFFC0400000
REGS_USER, REGS_INTR, ABI_64, ZERO_FLAG, PERIOD = 1 << 12, 1 << 18, 2, 0x40, 250000
PATCHED = "entry call alternative label label_target replacement_target sti popf".split()


class Undecoded(Case):
    def build(self, entry=14):
        self.vmlinux, self.module = self.dir / "vmlinux", self.dir / "my.ko"
        flags = "-nostdlib", "-Wl,--build-id", f"-Wa,--defsym,ENTRY={entry}", FIXTURES / "patched.s"
        output_of("gcc", *flags, "-static", f"-Wl,-Ttext={LINKED:#x},-e,work", "-o", self.vmlinux)
        output_of("gcc", *flags, "-r", "-Wa,--defsym,MODULE=1", "-o", self.module)
        (self.dir / "modules.order").write_text("my.o\n")
        lines = (line.split() for line in output_of("nm", self.vmlinux).splitlines())
        self.offsets = {f[2]: int(f[0], 16) - LINKED for f in lines if len(f) == 3}
        self.vmlinux = self.vmlinux.rename(self.dir / "kernel")  # So that it must be asked for.

    def write(self, name, labels, base=TEXT, flags=None, identified=True):
        """Without `flags` it is like a recording of the first release. BASE is a JIT's code."""
        event = Event(fields=USUAL | REGS_USER | (flags is not None) * REGS_INTR, period=PERIOD)
        masks = words(0xFF03FF, 0, (flags is not None) << 9)
        event.attr = event.attr[:80] + masks + event.attr[104:]
        r = Recording(event, release="6.0.0-test", host="lab")
        manifest = b'{"backend": "timer"}    '
        r.records.append(record(65, b"memlens\0" + struct.pack("<HHI", 1, 1, 24) + manifest))
        identity = build_id(self.vmlinux) if identified else ""
        r.kernel_mmap("[kernel.kallsyms]_text", TEXT, 1 << 24, TEXT, build_id=identity)
        r.kernel_mmap("[my]", MODULE, 1 << 16, build_id=build_id(self.module))
        r.mmap("//anon")
        for label in labels:
            start = BASE if label == "jit" else base
            r.sample(start + self.offsets.get("at_" + label, 0))
            user = words(ABI_64, *[0] * 18) if label == "jit" else words(0)
            body = r.records[-1][8:] + user + (b"" if flags is None else words(ABI_64, flags))
            r.records[-1] = record(9, body, USER if label == "jit" else KERNEL)
        r.records.append(record(65, b"memlens\0" + struct.pack("<HHI", 2, 1, 8) + b"{}      "))
        return r.write(self.dir / name)

    def places(self, *arguments):
        """The mark and the offset in the function of each sample that is used, in order."""
        text = self.memlens("export", "--format", "samples", *arguments).stdout
        rows = list(csv.DictReader(text.splitlines()))
        for row in rows:
            times = ("", str(PERIOD)) if row["attribution"] == "undecoded" else (str(PERIOD), "")
            self.assertEqual((row["cost"], row["cpu_time"], row["address"]), (*times, ""))
        return [(row["attribution"], int(row["ip"], 16) & 0xFFF) for row in rows]

    def test_patch_sites_are_not_decoded(self):
        for entry in 12, 13, 14:
            self.build(entry)
            expected = [("", self.offsets["load"]), ("likely", self.offsets["other"])]
            expected += [("undecoded", self.offsets["at_" + label]) for label in PATCHED]
            for base in TEXT, MODULE:
                path = self.write("a", ["load", "add", "branch", "join", *PATCHED], base)
                self.assertEqual(self.places(path, "--vmlinux", self.vmlinux), expected)
        self.memlens("archive", path, "--vmlinux", self.vmlinux, "-o", "archive")
        self.module.unlink()
        self.assertEqual(self.places("archive"), expected)

    def test_the_flags_settle_a_branch(self):
        self.build()
        for flags, mark in (0, ""), (ZERO_FLAG, "likely"):
            found = self.places(self.write("a", ["join"], flags=flags), "--vmlinux", self.vmlinux)
            self.assertEqual(found, [(mark, self.offsets["other"])])

    def test_a_vmlinux_needs_its_build_id(self):
        self.build()
        found = self.places(self.write("a", ["load"], identified=False), "--vmlinux", self.vmlinux)
        self.assertEqual(found, [("undecoded", self.offsets["at_load"])])

    def test_cpu_time_is_no_cost_in_any_view(self):
        self.build()
        path = self.write("a", ["load"] * 3 + ["join"] + ["sti"] * 8 + ["jit"] * 20)
        given = path, "--vmlinux", self.vmlinux
        report = self.report(*given)
        self.assertEqual(
            [(r["attribution"], r["cost"], r["share"], r["cpu_time"]) for r in report["rows"]],
            [
                (None, 3 * PERIOD, 0.75, None),
                ("likely", PERIOD, 0.25, None),
                ("undecoded", None, 0, 20 * PERIOD),
                ("undecoded", None, 0, 8 * PERIOD),
            ],
        )
        for total in report["total"], self.json("timeline", *given, "--interval", "1s")["rows"][0]:
            self.assertEqual((total["cost"], total["cpu_time"]), (4 * PERIOD, 28 * PERIOD))
        text = self.memlens("report", *given, "--explain").stdout
        self.assertRegex(text, r"(?s)\(likely\).*Could Not Be Decoded.*\(CPU time\)")
        self.assertIn("interrupts off", " ".join(text.split()))
        text = self.memlens("report", *given, "--format", "csv").stdout
        self.assertRegex(text, r"origin,cpu_time,attribution\n.*,\n.*,likely\n.*,undecoded\n")
        text = self.memlens("annotate", "work", *given).stdout
        self.assertRegex(text, r"(?s)CPU.*\(likely\) mov")

    def test_kernels_without_code_compare_by_cpu_time(self):
        self.build()
        files = self.write("a", ["load"] * 400), self.write("b", ["load"] * 800)
        found = json.loads(self.memlens("diff", *files, "--format", "json").stdout)
        total = found["total"]
        self.assertEqual((found["compares"], total["verdict"]), ("cpu_time", "regressed"))
        self.assertEqual((total["before"], total["after"]), (400 * PERIOD, 800 * PERIOD))
        self.assertEqual([row["attribution"] for row in found["rows"]], ["undecoded"])
        self.assertIn("(CPU time)", self.memlens("diff", *files).stdout)
        self.write("b", ["load"] * 400, identified=False)
        found = self.json("diff", *files, "--vmlinux", self.vmlinux)
        self.assertEqual({row["verdict"] for row in found["rows"]}, {"inconclusive"})
        self.assertIn("for all recordings", " ".join(found["warnings"]))

    def test_code_that_a_filter_hides_is_not_missing(self):
        self.build()
        # Under the filter, the first recording is left with only code that patches itself.
        files = self.write("a", ["load", "sti"] * 200), self.write("b", ["join", "sti"] * 200)
        places = (f"--function=work+{self.offsets[name]:#x}" for name in ("at_sti", "other"))
        found = self.json("diff", *files, "--vmlinux", self.vmlinux, *places)
        samples = {row["attribution"]: row["samples"] for row in found["rows"]}
        self.assertEqual(samples["undecoded"], {"before": 200, "after": 200})
        self.assertEqual(samples[None], {"before": 0, "after": 200})
        self.assertNotIn("is missing", " ".join(found["warnings"]))
