"""The source that `memlens layout` proposes, pasted into a program in each language.

The samples are synthetic. The compilers give the true offsets and sizes.
"""

import re

from support.binaries import recording_of
from support.harness import Case, output_of
from support.perfdata import BASE, ibs_event, ibs_load, ibs_raw

HEAP = 0x7F0000000000
STORE_MISS = 2 | 1 << 7 | 3 << 17 | 4 << 22
EIGHT_BYTES = 4 << 22
OTHER_CACHE = 1
FIELDS = "balance", "limit", "visits"


class Language:
    """A program around the struct `Account`. It has get_FIELD and set_FIELD for each of FIELDS, and
    prints their offsets and the struct's size."""

    def __init__(self, case):
        self.folder, self.env = case.dir, case.env

    def build(self, name, definition):
        source = self.folder / (name + self.suffix)
        accessors = "".join(self.accessors.replace("FIELD", field) for field in FIELDS)
        prints = "".join(self.print_offset.replace("FIELD", field) for field in FIELDS)
        source.write_text(self.program % (definition, accessors, prints))
        self.compile(source, self.folder / name)
        return self.folder / name

    def truth(self, name, definition):
        *offsets, size = map(int, output_of(self.build(name, definition)).split())
        return dict(zip(FIELDS, offsets), size=size)


class C(Language):
    suffix, pointer, grown = ".c", "%rdi", "char added[64];\n"
    definition = """typedef struct {
        struct header header; long balance; long limit; const char *volatile names[20];
        union { int code; float ratio; }; int (*check)(const void *, ...); int visits;
    } Account;"""
    program = """#include <stdio.h>
        struct header { int kind; };
        %s\n%s int main(void) { %s printf("%%zu", sizeof(Account)); }"""
    accessors = """long get_FIELD(Account *p) { return p->FIELD; }
        void set_FIELD(Account *p) { p->FIELD = 1; }"""
    print_offset = 'printf("%zu ", __builtin_offsetof(Account, FIELD));'

    def compile(self, source, program):
        output_of("gcc", "-O1", "-g", "-Wall", "-Werror", source, "-o", program)


class Cxx(C):
    suffix = ".cc"
    # `visits` lies in the tail padding of Tagged.
    definition = """struct Account : Marker, Tagged {
        int visits; [[no_unique_address]] std::allocator<int> allocator;
        private: std::string names[4]; public: long balance; long limit; };"""
    program = """#include <cstddef>\n#include <cstdio>\n#include <string>
        struct Marker {}; class Tagged { long serial = 0; char kind = 0; };
        %s Account one; %s int main(void) { %s printf("%%zu", sizeof(Account)); }"""
    accessors = f'extern "C" {{ {C.accessors} }}'
    print_offset = 'printf("%td ", (char *)&one.FIELD - (char *)&one);'

    def compile(self, source, program):
        output_of("g++", "-std=c++20", "-O1", "-g", "-Wall", "-Werror", source, "-o", program)


class Rust(Language):
    suffix, pointer, grown = ".rs", "%rdi", "added: [u8; 64],\n"
    definition = """#[repr(C)] struct Account { balance: u64, limit: u64, names: [Vec<u8>; 8],
        marker: std::marker::PhantomData<u8>, visits: u32 }"""
    program = """#![allow(warnings)]\nuse std::marker::PhantomData;\n%s %s
        fn main() { let one = std::mem::MaybeUninit::<Account>::uninit(); let p = one.as_ptr();
            %s print!("{}", std::mem::size_of::<Account>()); }"""
    accessors = """#[no_mangle] fn get_FIELD(p: &Account) -> u64 { p.FIELD as u64 }
        #[no_mangle] fn set_FIELD(p: &mut Account) { p.FIELD = 1 }"""
    print_offset = """eprint!("{:p}{:p}", get_FIELD as *const (), set_FIELD as *const ());
        print!("{} ", unsafe { std::ptr::addr_of!((*p).FIELD) } as usize - p as usize);"""

    def compile(self, source, program):
        output_of("rustc", "-O", "-g", source, "-o", program)

    @staticmethod
    def has_offset_of():
        return int(output_of("rustc", "--version").split(".")[1]) >= 77

    def build(self, name, definition):
        usable = definition if self.has_offset_of() else re.sub(".*offset_of.*", "", definition)
        return super().build(name, usable)


class Go(Language):
    suffix, pointer, grown = ".go", "%rax", "added [64]byte\n"
    definition = """type Account struct {
        marker struct{}; balance int64; limit int64; names [10]string; visits int32 }"""
    program = """package main\nimport ("fmt"; "unsafe")\nvar kept []interface{}\n%s\n%s
        func main() { %s fmt.Print(unsafe.Sizeof(Account{})) }"""
    accessors = """\n//go:noinline\nfunc get_FIELD(p *Account) int64 { return int64(p.FIELD) }
        \n//go:noinline\nfunc set_FIELD(p *Account) { p.FIELD = 1 }\n"""
    print_offset = """kept = append(kept, get_FIELD, set_FIELD)
        fmt.Print(unsafe.Offsetof(Account{}.FIELD), " ")\n"""

    def compile(self, source, program):
        env = {**self.env, "GOTOOLCHAIN": "local", "GOPROXY": "off"}
        output_of("go", "build", "-o", program, source, env=env)


def accesses_in(program, pointer):
    """For each accessor, its first instruction that uses memory through the register."""
    symbols = re.findall(r"(?m) (\S*[gs]et_[a-z]+)$", output_of("nm", "--defined-only", program))
    sites = {}
    for symbol in (each for each in symbols if re.fullmatch(r"(main\.)?[gs]et_\w+", each)):
        code = output_of("objdump", f"--disassemble={symbol}", "--no-show-raw-insn", program)
        found = re.search(rf"(\w+):\s+mov.*\({pointer}\)", code)
        sites[symbol.removeprefix("main.")] = int(found[1], 16) if found else None
    return sites


class Planted(Case):
    def plant(self, program, sites, uses):
        """Each use is a thread, an accessor, and the address that it uses in the heap."""
        recording = recording_of(program, [])
        recording.events = (ibs_event(),)
        recording.data_mmap("//anon", HEAP, 1 << 30)
        for _ in range(60):
            for tid, accessor, offset in uses:
                raw = (
                    ibs_raw(STORE_MISS, address=HEAP + offset)
                    if accessor.startswith("set")
                    else ibs_load(200, source=OTHER_CACHE, bits=EIGHT_BYTES, address=HEAP + offset)
                )
                recording.sample(BASE + sites[accessor], tid=tid, cpu=tid, raw=raw)
        recording.write(self.dir / "memlens.data")
        return self.json("layout")["types"][0]

    def advice(self, kind):
        return next(each["advice"] for each in self.report()["findings"] if each["kind"] == kind)


class Source(Planted):
    def paste(self, language, found, kind):
        """Returns the compiler's offsets for the proposed source, which must be those claimed."""
        proposal = found["proposal"]
        self.assertEqual(proposal["kind"], kind)
        self.assertIn(proposal["source"], self.memlens("layout").stdout)
        truth = language.truth("pasted", proposal["source"])
        claimed = {m["name"]: m["offset"] for m in proposal["members"] if m["name"] in FIELDS}
        self.assertEqual(claimed | {"size": proposal["size"]}, truth, proposal["source"])
        return truth

    def check(self, language, words):
        at = language.truth("program", language.definition)
        program = self.dir / "program"
        sites = accesses_in(program, language.pointer)

        found = self.plant(program, sites, [(1, f"get_{f}", at[f]) for f in ("balance", "visits")])
        hot = {member["name"] for member in found["members"] if member["hot"]}
        self.assertEqual(hot, {"balance", "visits"})
        truth = self.paste(language, found, "reorder")
        self.assertEqual(truth["balance"] // 64, truth["visits"] // 64)
        grown = re.sub(r"(?m)^(?=.*// hot)", language.grown, found["proposal"]["source"], count=1)
        if not isinstance(language, Rust) or Rust.has_offset_of():
            with self.assertRaisesRegex(AssertionError, "keep balance in cache line 0|overflows"):
                language.build("grown", grown)

        uses = [(1, "set_balance", at["balance"]), (2, "get_limit", at["limit"])]
        truth = self.paste(language, self.plant(program, sites, uses), "separate_members")
        self.assertGreaterEqual(abs(truth["balance"] // 64 - truth["limit"] // 64), 1)
        self.assertIn(words, self.advice("false_sharing"))

        # The last member of one object, and the first of the next, are in one line.
        first, *_, last = sorted(FIELDS, key=at.get)
        start = -at[last] % 64
        uses = [
            (1, f"set_{last}", start + at[last]),
            (2, f"get_{first}", start + at["size"] + at[first]),
        ]
        found = self.plant(program, sites, uses)
        truth = self.paste(language, found, "separate_objects")
        self.assertTrue(truth["size"] % 64 == 0 or truth["size"] >= at["size"] + 64)
        return found

    def test_c(self):
        found = self.check(C(self), "alignas(64)")
        self.assertTrue(found["members"][0]["fixed"])  # Programs cast to a leading struct.
        self.assertIn("aligned_alloc", self.memlens("layout").stdout)

    def test_cxx(self):
        found = self.check(Cxx(self), "alignas(64)")
        self.assertRegex(found["proposal"]["source"], r"private:\n.*names\[4\];\npublic:")

    def test_rust(self):
        self.check(Rust(self), "#[repr(align(64))]")
        self.assertNotRegex(self.memlens("layout").stdout, "alignas|malloc")

    def test_go(self):
        self.check(Go(self), "_ [64]byte")
        self.assertEqual(self.json("layout", "main.Account")["types"][0]["type"], "main.Account")
        self.assertNotRegex(self.memlens("layout").stdout, "alignas|malloc")


ENUMS = {
    "Event": "Tick { at: u64 }, Move { dx: u32, dy: u32 }, Dump { data: [u64; 32] }",
    "Reply": "Empty, Code(u8), Body(u32, [u16; 100])",
    "Entry": "Free, Small(u16), Named { name: Vec<u8>, keys: [u64; 20] }",
    "Shape": "Dot(u64), Line(u64, u64)",
}
ENUM_PROGRAM = """#![allow(warnings)]
    %s
    #[no_mangle] fn get_tag(p: &%s) -> bool { matches!(p, %s) }
    fn main() { print!("{}", std::mem::size_of::<%s>()); }"""


class Enums(Planted):
    def size_of(self, name, definition):
        first = re.match(r"\w+", ENUMS[name])[0]
        source = self.dir / "program.rs"
        source.write_text(ENUM_PROGRAM % (definition, name, f"{name}::{first} {{ .. }}", name))
        output_of("rustc", "-O", "-g", "-Clink-dead-code", source, "-o", self.dir / "program")
        return int(output_of(self.dir / "program"))

    def test_variants_and_what_a_box_saves(self):
        for name, boxed in zip(ENUMS, ["Dump", "Body", "Named", None]):
            size = self.size_of(name, f"enum {name} {{ {ENUMS[name]} }}")
            code = output_of("objdump", "--disassemble=get_tag", self.dir / "program")
            site = int(re.search(r"(\w+):.*\(%rdi\)", code)[1], 16)
            found = self.plant(self.dir / "program", {"get": site}, [(1, "get", 0)] * 2)
            self.assertEqual((found["keyword"], found["size"]), ("enum", size))
            self.assertEqual(
                [member["name"] for member in found["members"]],
                ["tag", *re.findall(r"(?:^|, )([A-Z]\w+)", ENUMS[name])],
            )
            self.assertEqual(found["members"][0]["reads"], 120)
            self.assertLess(found["padding_bits"], 64)
            if not boxed:
                self.assertEqual(found["no_proposal"], "no_large_variant")
                continue
            proposal = found["proposal"]
            self.assertEqual((proposal["kind"], proposal["boxed"]), ("box_variant", boxed))
            self.assertIn("prints the new declaration", self.advice("struct_layout"))
            self.assertEqual(self.size_of(name, proposal["source"]), proposal["size"])

    def test_no_gain_from_boxing_the_variant_that_is_used_most(self):
        get_data = """#[no_mangle] fn get_data(p: &Event) -> u64 {
            if let Event::Dump { data } = p { data[20] } else { 0 } }"""
        self.size_of("Event", f"enum Event {{ {ENUMS['Event']} }} {get_data}")
        code = output_of("objdump", "--disassemble=get_data", self.dir / "program")
        tag, data = (int(each, 16) for each in re.findall(r"(\w+):.*\(%rdi\)", code))
        uses = [(1, "get_tag", 0), (1, "get_data", 168)]
        found = self.plant(self.dir / "program", {"get_tag": tag, "get_data": data}, uses)
        self.assertEqual((found["proposal"]["size"], found["proposal"]["worthwhile"]), (16, False))
        self.assertIn("may get slower", " ".join(self.memlens("layout").stdout.split()))
        self.assertNotIn("struct_layout", [each["kind"] for each in self.report()["findings"]])
