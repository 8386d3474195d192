"""Kernels and modules: real recordings, and small stand-ins that are built here."""

import gzip
import lzma
import re
import shutil
import struct

from support.binaries import build_id, functions, llvm_frames, row_frames
from support.harness import FIXTURES, Case, output_of, shared
from support.perfdata import KERNEL, Recording, padded

LINKED, TEXT, MODULE = 0xFFFFFFFF81000000, 0xFFFFFFFF9A200000, 0xFFFFFFFFC0400000
RELEASE = "6.0.0-test"


class RealKernels(Case):
    def test_the_counts_are_those_of_perf(self):
        expected = {"50": (7883, 3813, 1449, 226, 171), "59": (8803, 4137, 1582, 197, 149)}
        for build, counts in expected.items():
            for kind in "data", "kallsyms":
                packed = shared(f"recordings/kernels/6.1.0-{build}.{kind}.xz").read_bytes()
                (self.dir / f"{build}.{kind}").write_bytes(lzma.decompress(packed))
            found = {
                row[key]: row["samples"]
                for key in ("image", "function")
                for row in self.report(
                    f"{build}.data", "--kallsyms", f"{build}.kallsyms", "--by", key
                )["rows"]
            }
            names = "vmlinux", "xfs", "memcpy_erms", "xlog_cil_commit", "xfs_buf_get_map"
            self.assertEqual(tuple(found[name] for name in names), counts)


class StandIns(Case):
    def setUp(self):
        super().setUp()
        self.vmlinux, self.module = self.dir / "built/vmlinux", self.dir / "built/fs/my-fs.ko"
        self.module.parent.mkdir(parents=True)
        flags = (
            "-O2",
            "-g",
            "-fno-pie",
            "-mcmodel=kernel",
            "-nostdlib",
            "-Wl,--build-id",
            FIXTURES / "inlines.c",
        )
        output_of(
            "gcc",
            *flags,
            "-static",
            f"-Wl,-Ttext={LINKED:#x},--defsym=_text={LINKED:#x},-e,main",
            "-Wl,--unresolved-symbols=ignore-all",
            "-o",
            self.vmlinux,
        )
        output_of("gcc", *flags, "-r", "-o", self.module)
        (self.dir / "built/modules.order").write_text("fs/my-fs.o\n")
        start, size = functions(self.vmlinux)["walk"]
        self.addresses = list(range(start, start + size))
        self.in_module = functions(self.module)["walk"][0]
        self.kallsyms = "".join(
            f"{start - LINKED + TEXT:x} T {name}\n"
            for name, (start, _) in functions(self.vmlinux).items()
        )
        self.kallsyms += f"{TEXT:x} T _text\n{MODULE + self.in_module:x} t walk\t[my_fs]\n"
        self.kallsyms += "ffffffffc0900000 t bpf_prog_old\t[bpf]\n"

        r = Recording(release=RELEASE, host="lab")
        r.kernel_mmap(
            "[kernel.kallsyms]_text", TEXT, 1 << 24, TEXT, build_id=build_id(self.vmlinux)
        )
        r.kernel_mmap("[my_fs]", MODULE, 1 << 16)
        r.add(17, struct.pack("<QIHH", 0xFFFFFFFFC0800000, 64, 1, 0) + padded("bpf_prog_new"))
        for address in self.addresses:
            r.sample(address - LINKED + TEXT, misc=KERNEL)
            r.sample(address - start + MODULE + self.in_module, misc=KERNEL)
        for address in 0xFFFFFFFFC0800010, 0xFFFFFFFFC0900010:
            r.sample(address, misc=KERNEL)
        r.write(self.dir / "memlens.data")

    def check_lines(self, *options):
        expected = list(llvm_frames(self.vmlinux, self.addresses).values())
        for image in "vmlinux", "my_fs":
            rows = self.report("--by", "address", "--image", image, *options)["rows"]
            self.assertEqual([row_frames(row) for row in rows], expected)
            self.assertEqual({row["function"] for row in rows}, {"walk"})

    def test_a_build_tree(self):
        self.check_lines("--vmlinux", self.vmlinux)
        self.memlens("archive", "--vmlinux", self.vmlinux, "-o", "archive")
        self.vmlinux = shutil.move(self.vmlinux, self.dir / "elsewhere")
        self.module.unlink()
        self.check_lines("archive")

    def test_an_archive_keeps_the_code(self):
        expected = self.json("annotate", "walk", "--vmlinux", self.vmlinux)["functions"]
        self.assertEqual([bool(each["rows"][0]["instruction"]) for each in expected], [True] * 2)
        self.memlens("archive", "--vmlinux", self.vmlinux, "-o", "archive")
        shutil.rmtree(self.dir / "built")
        self.assertEqual(self.json("annotate", "walk", "archive")["functions"], expected)

    def test_a_named_file_is_used_or_explained(self):
        text = self.kallsyms.replace("walk", "mine").encode()
        for packed in text, gzip.compress(text), lzma.compress(text):
            report = self.report("--kallsyms", "/dev/stdin", input=packed)
            self.assertIn("mine", {row["function"] for row in report["rows"]})
            self.assertNotIn("not used", str(report["warnings"]))
        self.memlens("archive", "--vmlinux", self.vmlinux, "-o", "archive")
        for option, content, reason in (
            ("--kallsyms", b"", "has no line"),
            ("--kallsyms", gzip.compress(text)[:-20], "cannot be read"),
            ("--kallsyms", text.replace(b"9a2", b"9b2"), "is of another boot"),
            ("--vmlinux", text, "is no little-endian ELF file"),
            ("--vmlinux", self.module.read_bytes(), "has another build id"),
        ):
            (self.dir / "named").write_bytes(content)
            for recording in "memlens.data", "archive":
                done = self.memlens("report", recording, "--debug-dir", "built", option, "named")
                self.assertIn(f"{option} is not used: named {reason}", done.stderr)
        for option in "--debug-dir", "--symfs", "--source-dir":
            done = self.memlens("report", option, "named", status=2)
            self.assertIn("a folder is needed", done.stderr)

    def test_debug_files_give_an_archive_what_it_lacks(self):
        (self.dir / "kallsyms").write_text(self.kallsyms)
        self.memlens("archive", "--kallsyms", "kallsyms", "-o", "archive")
        self.assertEqual({row["line"] for row in self.report("archive")["rows"]}, {None})
        self.check_lines("archive", "--vmlinux", self.vmlinux)

    def test_code_is_as_objdump_has_it(self):
        for image, binary, callee in (
            ("vmlinux", self.vmlinux, "<walk.cold>"),
            ("my_fs", self.module, "set when it is loaded"),
        ):
            listing = output_of("objdump", "--disassemble=walk", "--no-show-raw-insn", binary)
            starts = [int(at, 16) for at in re.findall(r"(?m)^ *(\w+):\t", listing)]
            (function,) = self.json(
                "annotate", "walk", "--image", image, "--vmlinux", self.vmlinux
            )["functions"]
            code = {row["offset"]: row["instruction"] for row in function["rows"]}
            self.assertEqual([at for at in code if code[at]], [at - starts[0] for at in starts])
            self.assertIn(callee, str(code))

    def test_distributions_and_packed_modules(self):
        packers = {"": bytes, ".xz": lzma.compress, ".gz": gzip.compress, ".debug": bytes}
        for i, (suffix, pack) in enumerate(packers.items()):
            modules = self.dir / f"debug{i}/lib/modules/{RELEASE}"
            (modules / "kernel").mkdir(parents=True)
            (modules / f"kernel/my-fs.ko{suffix}").write_bytes(pack(self.module.read_bytes()))
            (self.dir / f"debug{i}/boot").mkdir()
            shutil.copy(
                self.vmlinux, modules if i % 2 else self.dir / f"debug{i}/boot/vmlinux-{RELEASE}"
            )
            self.check_lines("--debug-dir", f"debug{i}")
            self.check_lines("--vmlinux", next((self.dir / f"debug{i}").rglob("vmlinux*")))
        output_of("zstd", "--rm", "-q", self.dir / f"debug0/lib/modules/{RELEASE}/kernel/my-fs.ko")
        self.check_lines("--debug-dir", "debug0")

    def names(self, kallsyms, *options):
        (self.dir / "kallsyms").write_bytes(kallsyms.encode())
        report = self.report("--by", "function", "--kallsyms", "kallsyms", *options)
        return {(row["image"], row["function"]) for row in report["rows"] if row["named"]}, str(
            report["warnings"]
        )

    def test_kallsyms(self):
        expected = {
            ("vmlinux", "walk"),
            ("my_fs", "walk"),
            ("[bpf]", "bpf_prog_new"),
            ("[kernel]", "bpf_prog_old"),
        }
        saved = "\ufeff" + self.kallsyms.replace("\n", "\r\n\r\n").replace(" ", "\t").replace(
            "ffff", "FFFF"
        )
        for text in self.kallsyms, saved:
            self.assertEqual(self.names(text)[0], expected)

    def test_symbols_of_another_boot_or_build_are_refused(self):
        hidden = "".join("0" * 16 + line[16:] for line in self.kallsyms.splitlines(True))
        cases = [
            (hidden, (), "other than 0"),
            (self.kallsyms.replace("9a2", "9b2"), (), "another boot"),
            (hidden, ("--vmlinux", self.module), "another build id"),
        ]
        for text, options, reason in cases:
            names, warnings = self.names(text, *options)
            self.assertEqual(names, {("[bpf]", "bpf_prog_new")})
            self.assertIn(reason, warnings)
