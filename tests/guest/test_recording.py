"""Each way to record, on each CPU with each kernel."""

from guest import KERNELS, GuestCase


class Recording(GuestCase):
    cpus = "zen3", "zen4", "zen5", "skylake", "sapphire"
    kernels = KERNELS
    job = "memlens record -o command.data -- truth 20000 600000"

    def test_a_command(self):
        report = self.report(*self.recording("command.data"), "--by", "function")
        rows = report["rows"]
        self.assertEqual({row["function"] for row in rows[:2]}, {"two", "one"})
