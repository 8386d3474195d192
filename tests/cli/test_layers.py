"""scripts/check-layers, on small trees with planted faults."""

import subprocess
import tempfile
from pathlib import Path

from support.harness import ROOT, Case

SOUND = {
    "include/memlens/error.h": "<glib.h>",
    "src/base/text.h": '"memlens/error.h"',
    "src/base/text.c": '"base/text.h"',
    "src/base/files.h": '"base/text.h"',
    "src/x86/operand.h": "<Zydis/Zydis.h>",
    "arch/common/pmu.h": '"x86/operand.h"',
    "src/symbolize/elf.h": '<gelf.h> "arch/common/pmu.h"',
    "src/symbolize/dwarf/lines.h": '<libdwarf.h> "symbolize/elf.h"',
    "src/render/text.c": '"base/text.h"',
    "src/preload/allocs.c": "<memlens/error.h>",
    "src/cli/cli.h": '"symbolize/dwarf/lines.h"',
}
FAULTS = [
    ("src/base/new.c", '"cli/cli.h"', "src/base may not use src/cli"),
    ("src/base/new.c", '"../cli/cli.h"', "src/base may not use src/cli"),
    ("src/x86/new.c", "<arch/common/pmu.h>", "src/x86 may not use arch"),
    ("src/render/new.c", '"symbolize/elf.h"', "src/render may not use src/symbolize"),
    ("src/preload/new.c", '"base/text.h"', "src/preload may not use src/base"),
    ("src/cli/new.c", "<gelf.h>", "only src/symbolize"),
    ("src/cli/new.c", "<libdwarf/libdwarf.h>", "only src/symbolize"),
    ("arch/new.c", "<Zydis/Zydis.h>", "only src/x86"),
    ("src/base/text.c", '"files.h"', "cycle of modules"),
    ("src/symbolize/new.c", '"symbolize/dwarf/lines.h"', "cycle of folders"),
    ("src/other/new.c", "<stdio.h>", "is in no layer"),
]


class Layers(Case):
    def check(self, files, code=None):
        tree = Path(tempfile.mkdtemp(dir=self.dir))
        for name, headers in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            includes = "".join(f"#include {each}\n" for each in headers.split())
            (tree / name).write_text(includes + (code or {}).get(name, ""))
        done = subprocess.run([ROOT / "scripts/check-layers", tree], capture_output=True, text=True)
        return done.returncode, done.stderr

    def test_a_sound_tree_passes_and_an_empty_one_fails(self):
        self.assertEqual(self.check(SOUND), (0, ""))
        self.assertEqual(self.check({})[0], 1)

    def test_each_fault_is_named(self):
        for name, header, message in FAULTS:
            with self.subTest(name=name, header=header):
                status, text = self.check({**SOUND, name: header})
                self.assertEqual(status, 1)
                self.assertIn(message, text)
                self.assertIn(f"{name}:", text)

    def test_calls_count_without_an_include(self):
        def check(caller, body):
            code = {
                "src/base/text.c": "int low(void)\n{\n    return other();\n}\n",
                "src/render/text.c": "int high(void)\n{\n    return low();\n}\n",
                caller: f"int other(void)\n{{\n    {body}\n}}\n",
            }
            return self.check({**SOUND, caller: ""}, code)

        self.assertEqual(check("src/base/new.c", 'return f(a->low, "low()"); // high()'), (0, ""))
        for body, message in [
            ("return low();", "cycle of modules"),
            ("return apply(low);", "cycle of modules"),
            ("return high();", "new.c:3: calls high, but src/base may not use src/render"),
        ]:
            self.assertIn(message, check("src/base/new.c", body)[1])
