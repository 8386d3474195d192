"""The type and member of an access, on programs whose comments give the right ones."""

import random
import re
import struct
from collections import defaultdict, namedtuple

from support.harness import BUILD, FIXTURES, Case, compiled, output_of, shared

Site = namedtuple("Site", "address function word type member size offset width text")

SOURCES = {
    FIXTURES / "members.c": ("gcc", "clang"),
    FIXTURES / "members.cc": ("g++", "clang++"),
}
# The first looks like an access to the member before. For the second, clang only declares the node.
NOT_ALWAYS_FOUND = {"t_index_less_one", "t_hash_node"}
# clang 19 gives no location for a pointer to the list's node, only for one to its base class.
COMPILER_MAY_HIDE = {"clang++": {"t_list"}}


def accesses(binary):
    """Every memory instruction, by its function. Cold parts count with the rest."""
    found = defaultdict(list)
    for line in output_of(BUILD / "tests" / "list_accesses", binary).splitlines():
        site = Site(*line.split("\t"))
        found[re.sub(r"^\w+::|[.(].*", "", site.function)].append(site)
    return found


def cases_in(source):
    cases = re.findall(r"^// (.*)\nCASE .*?\b(t_\w+)\(", source.read_text(), re.M)
    return {name: members.split() for members, name in cases}


def score(source, binary):
    """The cases whose member was not found, and the sites that were given a wrong one."""
    found, missed, wrong = accesses(binary), set(), []
    for name, members in cases_in(source).items():
        named = {site.member for site in found[name]}
        if members[0] not in named | {"?"}:
            missed.add(name)
        wrong += [
            (name, site.member, site.text)
            for site in found[name]
            if site.member not in ["", "sink", *members]
            and not site.member.startswith(("std::", "__gnu_cxx::"))
        ]
    return missed, wrong


class Members(Case):
    def check(self, flags, may_miss=(), compilers=slice(None), c_only=False):
        for source, all_compilers in list(SOURCES.items())[: 1 if c_only else None]:
            for compiler in all_compilers[compilers]:
                with self.subTest(compiler=compiler, flags=flags):
                    output_of(compiler, *flags.split(), source, "-o", "app", cwd=self.dir)
                    missed, wrong = score(source, self.dir / "app")
                    self.assertEqual(wrong, [])
                    hidden = COMPILER_MAY_HIDE.get(compiler, set())
                    self.assertLessEqual(missed, NOT_ALWAYS_FOUND | hidden | set(may_miss))

    def test_optimised(self):
        self.check("-O2 -g")

    def test_other_levels(self):
        self.check("-O0 -g", may_miss=["t_set_bit", "t_array", "t_string"])
        for level in "-O1", "-O3":
            self.check(f"{level} -g", c_only=True)

    def test_a_fixed_address(self):
        self.check("-O2 -gdwarf-4 -fno-pie -no-pie", c_only=True)

    def test_a_shared_library(self):
        self.check("-O2 -g -fPIC -shared", c_only=True)

    def test_split_dwarf(self):
        self.check("-O2 -g -gsplit-dwarf", may_miss=["t_thread_local"])

    def test_link_time_optimisation(self):
        self.check("-O2 -g -flto", may_miss=["t_typed_by_callee"], compilers=slice(1))


class RustAndGo(Case):
    def check(self, source, package, *command):
        output_of(*command, "-o", "app", source, cwd=self.dir)
        found = defaultdict(set)
        for line in output_of(BUILD / "tests" / "list_accesses", self.dir / "app").splitlines():
            site = Site(*line.split("\t"))
            if site.member.startswith(package):
                found[site.function.removeprefix(package)].add(site.member.removeprefix(package))
        cases = re.findall(r"^// (.*)\n(?:#.*\npub fn|func) (t_\w+)", source.read_text(), re.M)
        self.assertEqual(len(cases), len(re.findall(r"(?:fn|func) t_", source.read_text())))
        for comment, name in cases:
            members = re.split(r" (?!\(nil|check\))", comment)
            with self.subTest(name):
                self.assertIn(members[0], found[name] | {"?"})
                others = {each for each in found[name] if not each.endswith("(nil check)")}
                self.assertLessEqual(others, set(members))

    def test_rust(self):
        self.check(FIXTURES / "members.rs", "members::", "rustc", "-O", "-g", "--crate-type=cdylib")

    def test_go(self):
        self.check(FIXTURES / "members.go", "main.", "go", "build")


class SharedCases(Case):
    """From the timer, as a user would get them."""

    def test_truth(self):
        for compilers in ("gcc", "g++"), ("clang", "clang++"):
            right = 0
            for compiler, name in zip(compilers, ("truth.c", "truth.cpp")):
                source = shared("workloads/types") / name
                truths = {
                    number: found[1]
                    for number, line in enumerate(source.read_text().splitlines(), 1)
                    if (found := re.search(r"truth: (\S+)", line))
                }
                standard = ["-std=c++17"] if "++" in compiler else []
                binary = compiled(source, "-O2", "-g", *standard, compiler=compiler)
                self.record("--backend", "timer", "--", binary)
                costliest = {}
                for row in self.report("--by", "line,type,member", "--function", "*t_*")["rows"]:
                    if re.match(r"(\w+::)?t_", row["function"]):
                        costliest.setdefault(row["function"], row)
                # A global keeps the name of its variable.
                named = {row["member"].replace("table[]", "entry") for row in costliest.values()}
                typed = {
                    row["member"].replace("table[]", "entry")
                    for row in costliest.values()
                    if row["type"]
                }
                self.assertLessEqual(typed, set(truths.values()))
                right += len(named & set(truths.values()))
            self.assertGreaterEqual(right, 24, compilers)


class Limits(Case):
    def test_a_huge_function_is_unknown(self):
        (self.dir / "huge.c").write_text(
            "struct a { long x, y; };\n"
            'long huge(struct a *p) { __asm__(".rept 100000; nop; .endr"); return p->y; }\n'
            "long small(struct a *p) { return p->y; }\nint main(void) { return 0; }\n"
        )
        output_of("gcc", "-O2", "-g", "huge.c", "-o", "huge", cwd=self.dir)
        found = accesses(self.dir / "huge")
        self.assertEqual(found["huge"][0].word, "too_large")
        self.assertEqual(found["small"][0].member, "a.y")

    def test_a_jump_to_unknown_places_stops_types_at_each_block(self):
        (self.dir / "jump.c").write_text(
            "struct b { long x, y; }; struct a { struct b *b; }; void other(void) {}\n"
            "long jumps(struct a *p, long far, long n) {\n"
            "  static void *volatile keep[] = {&&one, &&two};\n"
            "  void (*volatile call)(void) = other;\n"
            "  void *b = p->b; call(); if (n) goto *(void *)(far ^ (long)keep[0]);\n"
            "  one: call(); two: call(); return ((struct b *)b)->y; }\n"
            "int main(void) { return 0; }\n"
        )
        output_of("gcc", "-O2", "-g", "jump.c", "-o", "jump", cwd=self.dir)
        words = {site.word for site in accesses(self.dir / "jump")["jumps"]}
        self.assertIn("unresolved_jump", words)

    def section(self, binary, name):
        found = re.search(
            rf"{re.escape(name)} +\w+ +\w+ (\w+) (\w+)", output_of("readelf", "-SW", binary)
        )
        return int(found[1], 16), int(found[2], 16)

    def test_types_that_hold_themselves(self):
        binary = compiled(FIXTURES / "members.c", "-O2", "-g")
        start, _ = self.section(binary, ".debug_info")
        dump = output_of("readelf", "--debug-dump=info", binary)
        data, record, changed = bytearray(binary.read_bytes()), None, 0
        for line in dump.splitlines():
            if found := re.match(r" <\d+><(\w+)>.*DW_TAG_(\w+)", line):
                tag = found[2]
                record = record if tag == "member" else int(found[1], 16)
            elif (found := re.match(r" +<(\w+)> +DW_AT_type", line)) and tag in (
                "member",
                "array_type",
                "typedef",
            ):
                struct.pack_into("<I", data, start + int(found[1], 16), record)
                changed += 1
        self.assertGreater(changed, 30)
        (self.dir / "cyclic").write_bytes(data)
        site = accesses(self.dir / "cyclic")["t_buckets"][-2]
        self.assertEqual((site.type, site.member), ("", ""), site)

    def test_damaged_debug_information(self):
        binary = compiled(FIXTURES / "members.cc", "-O2", "-g", compiler="g++")
        count = sum(map(len, accesses(binary).values()))
        chance = random.Random(14)
        for name in [".debug_info", ".debug_loclists", ".debug_abbrev"] * 4:
            start, size = self.section(binary, name)
            data = bytearray(binary.read_bytes())
            for _ in range(1 + size // 300):
                data[start + chance.randrange(size)] = chance.randrange(256)
            (self.dir / "damaged").write_bytes(data)
            self.assertEqual(sum(map(len, accesses(self.dir / "damaged").values())), count)
