"""Zen 6, which stops IBS with a second control register, and filters by privilege in hardware."""

from guest import GuestCase

JOB = """
interrupts() {
    awk '$1 == "NMI:" { print $2 }' /proc/interrupts
}
ls /sys/bus/event_source/devices/ibs_op/caps >caps
for mode in user kernel; do
    before=$(interrupts)
    memlens record --$mode --period 20000 -o $mode.data -- truth 20000 200000
    echo $(($(interrupts) - before)) >$mode.interrupts
done
"""


class Filters(GuestCase):
    cpus = "zen5", "zen6"
    kernels = ("7.3",)
    job = JOB

    def test_the_kernel_knows_the_cpu(self):
        capabilities = set(self.text("caps").split())
        self.assertIn("ldlat", capabilities)
        self.assertEqual({"strmst", "rmtsocket"} <= capabilities, self.cpu == "zen6")

    def test_each_mode_has_only_its_own_code(self):
        user, kernel = self.rows("user.data", "image"), self.rows("kernel.data", "image")
        self.assertIn("truth", user)
        self.assertNotIn("vmlinux", user)
        self.assertEqual(set(kernel), {"vmlinux"})

    def test_only_zen6_drops_the_other_mode_without_an_interrupt(self):
        for mode in "user", "kernel":
            samples = self.report(*self.recording(f"{mode}.data"))["recording"]["samples"]
            interrupts_each = int(self.text(f"{mode}.interrupts")) / samples
            if self.cpu == "zen6":
                self.assertBetween(interrupts_each, 1, 1.02)
            else:
                self.assertGreater(interrupts_each, 1.15)

    def test_the_kernel_does_not_complain(self):
        self.assertKernelIsQuiet()
