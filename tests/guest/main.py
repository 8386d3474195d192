"""Runs the tests of this folder, or those whose names hold NAME.

Each class runs in a process of its own for each of its CPUs with each of its kernels, as many at a
time as there are cores.
"""

import argparse
import itertools
import os
import sys
import unittest

import debian
import emulator
import guest
import run


def matching_tests(case, name):
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{name}*"]
    return loader.loadTestsFromTestCase(case)


def matching_cases(name):
    for path in sorted(guest.HERE.glob("test_*.py")):
        for case in vars(__import__(path.stem)).values():
            if isinstance(case, type) and issubclass(case, guest.GuestCase):
                if case.__module__ == path.stem and matching_tests(case, name).countTestCases():
                    yield case


def run_case(module, class_name, cpu, kernel, name):
    case = getattr(__import__(module), class_name)
    case.cpu, case.kernel = cpu, kernel
    matching_tests(case, name).run(run.LineResult())


def run_all(options):
    commands = {}
    emulator.program()
    for case in matching_cases(options.name):
        for cpu, kernel in itertools.product(case.cpus, case.kernels):
            if cpu not in (options.cpu or [cpu]) or kernel not in (options.kernel or [kernel]):
                continue
            if kernel in guest.KERNELS:
                debian.kernel(kernel)
            words = case.__module__, case.__name__, cpu, kernel
            command = [sys.executable, "-u", __file__, "--case", *words, options.name]
            commands["{}.{}[{},{}]".format(*words)] = command
    return run.print_total(run.run_commands(commands, options.jobs, 2 * guest.TIMEOUT))


def parse_options():
    parser = argparse.ArgumentParser(prog="scripts/test-guest", description=__doc__)
    parser.add_argument("name", nargs="?", default="", metavar="NAME")
    parser.add_argument("--cpu", action="append", choices=guest.CPUS, help="only on this CPU")
    parser.add_argument("--kernel", action="append", choices=guest.KERNELS, help="only this Linux")
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--jobs", "-j", type=int, default=cores, help="guests at a time")
    return parser.parse_args()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--case"]:
        run_case(*sys.argv[2:])
    else:
        try:
            sys.exit(not run_all(parse_options()))
        except debian.SetupError as error:
            sys.exit(f"test-guest: {error}")
