"""The labels of lines in inlined code, and --function with them."""

from support.binaries import functions, llvm_frames, recording_of
from support.harness import Case, output_of
from support.perfdata import BASE, ibs_load

SOURCE = """
#define INLINE static inline __attribute__((always_inline))
#line 3 "/usr/include/peek.h"
INLINE long peek(volatile long *p) { return *p; }
#line 10 "/home/me/app.c"
INLINE long get(volatile long *p) { return *p; }
INLINE long wrap(volatile long *p) { return peek(p); }
INLINE void twice(volatile long *p) {
    get(p);
    get(p + 1);
}
long plain(long *p) { return get(p); }
long wrapped(long *p) { return wrap(p); }
long library(long *p) { return peek(p); }
void both(long *p) { twice(p); }
int main(void) { return 0; }
"""

# By the lines of the inline chain, from the innermost out.
LABELS = {
    (10, 16): "get:10 in plain:16",
    (3, 11, 17): "wrap:11 (peek.h:3) in wrapped:17",
    (3, 18): "library:18 (peek.h:3)",
    (10, 13, 19): "get:10 in both:19 via twice:13",
    (10, 14, 19): "get:10 in both:19 via twice:14",
}


class LineLabels(Case):
    def write(self, binary, chains, **options):
        """The first chain gets one sample, the second two, and so on."""
        inside = [a for at, size in functions(binary).values() for a in range(at, at + size)]
        addresses = {
            tuple(line for _, line in frames): address
            for address, frames in sorted(llvm_frames(binary, inside).items(), reverse=True)
        }
        recording = recording_of(binary, [], **options)
        for count, chain in enumerate(chains, 1):
            for _ in range(count):
                recording.sample(BASE + addresses[chain], raw=ibs_load(100))
        return recording.write(self.dir / "a.data")

    def build(self, *sources):
        for i, source in enumerate(sources):
            (self.dir / f"{i}.c").write_text(source)
        files = sorted(self.dir.glob("*.c"))
        output_of("gcc", "-O1", "-g", "-fcf-protection=none", *files, "-o", self.dir / "app")
        return self.dir / "app"

    def labels(self, *arguments):
        lines = self.memlens(*arguments, "--by", "line", "--format", "markdown").stdout.splitlines()
        cells = (cell for line in lines if line.startswith("|") for cell in line.split(" | "))
        return {
            cell.strip("| ").split(" on ")[0] for cell in cells if ":" in cell and "---" not in cell
        }

    def test_each_row_has_its_own_label(self):
        data = self.write(self.build(SOURCE), LABELS)
        self.assertEqual(self.labels("report", data), set(LABELS.values()))
        # A comparison joins the rows that differ only between the innermost and outermost frames.
        joined = {label.split(" via ")[0] for label in LABELS.values()}
        self.assertEqual(self.labels("diff", data, data), joined)

    def test_csv_of_a_comparison_has_the_same_labels_and_sorts_by_them(self):
        data = self.write(self.build(SOURCE), [(10, 16), (3, 18)])
        done = self.memlens("diff", data, data, "--by", "line", "--format", "csv", "--sort", "name")
        labels = [row.split(",")[1] for row in done.stdout.splitlines()[1:]]
        self.assertEqual(labels, ["get:10 in plain:16", "library:18 (peek.h:3)"])

    def test_a_label_selects_its_row(self):
        data = self.write(self.build(SOURCE), LABELS)
        expected = {label: count for count, label in enumerate(LABELS.values(), 1)}
        expected |= {
            "get:10": 1 + 4 + 5,
            "get:10 in both:19": 4 + 5,
            "get:10 in plain:16 (likely) on job.id": 1,
            "both:19": 4 + 5,
            "wrapped:17 (peek.h:3)": 2,
            "get:10 in both:16": 0,
            "get:10 in both:19 via twice:12": 0,
        }
        for label, samples in expected.items():
            rows = self.report(data, "--function", label)["rows"]
            self.assertEqual(sum(row["samples"] for row in rows), samples, label)

    def test_a_system_library_names_its_inlined_functions(self):
        binary = self.build(SOURCE)
        data = self.write(binary, LABELS, path="/usr/lib/libapp.so.1")
        (self.dir / "usr/lib").mkdir(parents=True)
        binary.rename(self.dir / "usr/lib/libapp.so.1")
        self.assertEqual(self.labels("report", data, "--symfs", "."), set(LABELS.values()))

    def test_static_functions_with_one_name_and_line(self):
        static = "static __attribute__((used)) long get(long *p) { return *p; }\n"
        binary = self.build(static, static + "int main(void) { return 0; }\n")
        symbols = map(str.split, output_of("nm", binary).splitlines())
        starts = [int(fields[0], 16) for fields in symbols if fields[-1] == "get"]
        data = recording_of(binary, starts).write(self.dir / "a.data")
        self.assertEqual(self.labels("report", data), {"get:1", "get:1 (2)"})
