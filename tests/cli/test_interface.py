"""The options, JSON keys and CSV columns of each release remain, and so do its archives.

tests/recordings/interface-RELEASE.json is what `interface` gives for that release, less the
keys and options that an earlier file lists.
"""

import json
import re
import subprocess

from support.binaries import address_of, recording_of
from support.harness import FIXTURES, MEMLENS, ROOT, Case, compiled
from support.perfdata import BASE, ibs_event, ibs_load
from test_data import HEAP, contend

KEPT = ROOT / "tests/recordings"
KEYS = "line", "address,file", "process,thread,cpu", "op,level", "mapping,object,member", "page"
VIEWS = [
    *(f"report {{data}} --by {keys}" for keys in KEYS),
    "diff {data} {data} --by line --fail-above 10%",
    "timeline {data}",
]


def key_paths(value, path=""):
    """The path of each key, such as "rows.cost". Lists are passed through."""
    if isinstance(value, list):
        return {found for each in value for found in key_paths(each, path)}
    if isinstance(value, dict):
        return {path + key for key in value} | {
            found for key, each in value.items() for found in key_paths(each, f"{path}{key}.")
        }
    return set()


def interface(program, folder):
    def output(command):
        return subprocess.run([program, *command.split()], capture_output=True, text=True).stdout

    binary = compiled(FIXTURES / "spin.c", "-O1", "-g")
    r = recording_of(binary, [])
    r.events = (ibs_event(),)
    r.data_mmap("//anon", HEAP, 1 << 30)
    for i in range(200):
        r.sample(BASE + address_of(binary, "main"), raw=ibs_load(90, 9, address=HEAP + 4096 + i))
    recordings = {"ibs": contend(r).write(folder / "ibs"), "timer": KEPT / "version-1.data"}
    found = {}
    for command in re.findall(r"^  (\w+) ", output("--help"), re.M):
        options = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", output(f"{command} --help"), re.M)
        found[f"{command} --help"] = sorted({each for pair in options for each in pair if each})
    for kind, data in recordings.items():
        for view in *VIEWS, "sharing {data}", "annotate main {data}":
            text = output(view.format(data=data) + " --format json")
            found[f"{view.format(data=kind)} json"] = sorted(key_paths(json.loads(text)))
        for view in *(f"{view} --format csv" for view in VIEWS), "export {data}":
            found[view.format(data=kind)] = output(view.format(data=data)).split("\n")[0]
    for view in "doctor", "record --dry-run --backend timer":
        found[f"{view} json"] = sorted(json.loads(output(f"{view} --format json")))
    return found


class Releases(Case):
    def test_options_keys_and_columns_remain(self):
        now = interface(MEMLENS, self.dir)
        releases = sorted(KEPT.glob("interface-*.json"))
        self.assertTrue(releases)
        for path in releases:
            for what, then in json.loads(path.read_text()).items():
                with self.subTest(release=path.stem, what=what):
                    if isinstance(then, str):  # New columns follow the old.
                        self.assertEqual((now[what] + ",")[: len(then) + 1], then + ",")
                    else:
                        self.assertEqual(set(then) - set(now[what]), set())

    def test_each_version_has_an_archive_that_opens_whole(self):
        for recording in KEPT.glob("version-*.data"):
            view = "--by", "line,caller"
            report, expected = self.report(recording.with_suffix(".archive"), *view), self.report(
                recording, *view
            )
            self.assertEqual(report["recording"]["samples"], expected["recording"]["samples"])
            self.assertEqual(
                *(
                    [(row["function"], row["line"], row["samples"]) for row in each["rows"]]
                    for each in (report, expected)
                )
            )


class Spelling(Case):
    def setUp(self):
        super().setUp()
        self.data = KEPT / "version-1.data"

    def test_words_in_any_case_and_numbers_in_any_form(self):
        plain = "--format", "json", "--by", "function", "--top", "10", "--sort", "samples"
        typed = "--format", "JSON", "--by", "FUNCTION", "--top", "1e1", "--sort", "Samples"
        self.assertEqual(
            *(self.memlens("report", self.data, *each).stdout for each in (plain, typed))
        )
        self.memlens("report", self.data, "--top", "1.5e0", status=2)
        plan = "record", "--dry-run", "--backend", "Timer", "--max-size", "200MiB", "--period"
        self.assertEqual(*(self.memlens(*plan, each).stdout for each in ("1e6", "1000000")))

    def test_the_name_of_the_output_gives_its_format(self):
        for name, start in (
            ("r.HTML", "<!DOCTYPE"),
            ("r.json", "{"),
            ("r.md", "## "),
            ("r", "Timer"),
        ):
            self.memlens("report", self.data, "-o", name)
            self.assertTrue((self.dir / name).read_text().startswith(start), name)
        self.memlens("report", self.data, "-o", "r.json", "--format", "markdown")
        self.assertTrue((self.dir / "r.json").read_text().startswith("## "))

    def test_help_has_groups(self):
        text = self.memlens("run", "--help").stdout
        for heading, option in ("What to record", "--pid"), ("Filters", "--function"):
            self.assertRegex(text, rf"\n{heading}:\n(  .*\n)*.*{option}=")
