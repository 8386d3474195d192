"""Two CPUs that write to the same cache lines."""

from guest import GuestCase


class Sharing(GuestCase):
    cpus = "zen3", "zen4", "skylake", "sapphire"
    kernels = ("7.3",)
    cpu_count = 2
    programs = ("contend",)
    job = "memlens record --user -o contend.data -- contend"

    def lines(self):
        return self.json("sharing", *self.recording("contend.data"), "--top", 0)["rows"]

    def test_only_the_shared_lines_are_found(self):
        lines = self.lines()
        self.assertBetween(len(lines), 12, 16)
        for line in lines:
            self.assertEqual((line["kind"], line["threads"]), ("false", 2))
            self.assertEqual([word["offset"] for word in line["offsets"]], [0, 8])
            for word in line["offsets"]:
                self.assertRegex(word["object"], "^shared_lines")
                self.assertEqual({use["function"] for use in word["accesses"]}, {"count_shared"})

    def test_the_misses_found_the_line_modified(self):
        loads = self.rows("contend.data", "op", "--object", "shared_lines*")["load"]
        misses = loads["load_misses"]
        modified = sum(line["hitm"] for line in self.lines())
        self.assertGreater(misses, 20)
        if self.cpu == "zen3":  # It cannot tell.
            self.assertEqual(modified, 0)
        else:
            self.assertGreater(modified, 0.75 * misses)

    def test_the_samples_of_stores_do_not_keep_time_with_the_loop(self):
        # Each thread writes its 32 lines in turn. An even distance between samples would see half.
        filters = "--op", "store", "--object", "*_lines*"
        lines = self.rows("contend.data", "cpu,cacheline", *filters)
        for cpu in 0, 1:
            seen = [line for line, row in lines.items() if line[0] == cpu and row["samples"] > 1]
            self.assertGreater(len(seen), 24)

    def test_each_thread_is_on_its_own_cpu(self):
        report = self.report(
            *self.recording("contend.data"), "--by", "cpu,thread", "--function", "count_shared"
        )
        self.assertEqual(sorted(row["cpu"] for row in report["rows"]), [0, 1])
        self.assertEqual(len({row["tid"] for row in report["rows"]}), 2)

    def test_private_lines_cost_little(self):
        self.assertGreater(self.rows("contend.data", "function")["count_shared"]["share"], 0.9)

    def test_the_kernel_does_not_complain(self):
        self.assertKernelIsQuiet()
