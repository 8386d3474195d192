"""The members of a layout, as source code. The compiler or the source says what is right."""

import json
import re

from support.harness import BUILD, FIXTURES, Case, output_of

C, CXX, RUST, GO = (FIXTURES / f"declarations.{suffix}" for suffix in ("c", "cc", "rs", "go"))


def body_of(source, name):
    body = re.search(rf" {name} (?:struct )?{{\n(.*?)\n}}", source.read_text(), re.S)[1]
    return [line.strip().rstrip(",") for line in body.splitlines()]


def column(layout, *keys):
    return [tuple(member[key] for key in keys) for member in layout["members"]]


class Declarations(Case):
    def sites(self, mode="--json"):
        lines = output_of(BUILD / "tests" / "list_accesses", mode, self.dir / "app")
        return [json.loads(line) for line in lines.splitlines()]

    def layouts(self, *command):
        """Builds a program. An archive of it must say the same as the program itself."""
        output_of(*command, cwd=self.dir)
        self.found = self.sites()
        self.assertEqual(self.sites("--archived"), self.found)
        layouts = [site["layout"] for site in self.found if "layout" in site]
        return {each["name"].split("::")[-1]: each for each in layouts}

    def language_of(self, function):
        (language,) = {site["language"] for site in self.sites() if site["function"] == function}
        return language

    def uses(self, member):
        return next(site["uses"] for site in self.found if site["member"] == member)

    def check_copy(self, compiler, source, layout, same_type):
        """Declared again from its layout, a struct has the same members at the same places."""
        old, text = f"struct {layout['name']}", f'#include "{source}"\nstruct copy {{\n'
        # Its enumerators would be defined twice.
        text += "".join(f"{each};\n" for each, in column(layout, "declaration")).replace(
            "SLOW = -1, FAST = 7", "SLOW_ = -1, FAST_ = 7"
        )
        claims = [f"sizeof(struct copy) == sizeof({old})"]
        for name, offset, declaration in column(layout, "name", "offset", "declaration"):
            if name and " : " not in declaration:
                claims.append(f"__builtin_offsetof(struct copy, {name}) == {offset}")
            if name and not re.search(" : |{", declaration):
                claims.append(same_type.format(old=old, name=name))
        text += "};\n#include <assert.h>\n"
        text += "".join(f'static_assert({claim}, "");\n' for claim in claims)
        (self.dir / f"copy{source.suffix}").write_text(text)
        output_of(*compiler, "-w", "-fsyntax-only", f"copy{source.suffix}", cwd=self.dir)

    def test_c(self):
        same = (
            "__builtin_types_compatible_p("
            "__typeof__(&((struct copy *)0)->{name}), __typeof__(&(({old} *)0)->{name}))"
        )
        for compiler in "gcc", "clang":
            with self.subTest(compiler):
                found = self.layouts(compiler, "-O2", "-g", "-shared", C, "-o", "app")
                self.check_copy([compiler], C, found["forms"], same)
                facts = [
                    [found[name][key] for key in ("language", "typedef", "asked_alignment")]
                    for name in ("forms", "line")
                ]
                self.assertEqual(facts, [["c", False, 0], ["c", True, 64]])
                aligned = [each for each, yes in column(found["forms"], "name", "aligned") if yes]
                self.assertEqual(aligned, ["apart"])
                self.assertIn(
                    ("union { long deadline; struct { float ratio; unsigned char flag : 1; }; }"),
                    [
                        each.replace("long int", "long")
                        for each, in column(found["forms"], "declaration")
                    ],
                )

    def test_cxx(self):
        same = "std::is_same_v<decltype(copy::{name}), decltype(std::declval<{old}>().{name})>"
        for compiler in ["g++", "-std=c++20"], ["clang++", "-std=c++20", "-fstandalone-debug"]:
            with self.subTest(compiler[0]):
                found = self.layouts(*compiler, "-O2", "-g", "-fPIC", "-shared", CXX, "-o", "app")
                for name in "Forms", "Overlapping":
                    self.check_copy(compiler, CXX, found[name], same)
                self.assertEqual(found["Forms"]["language"], "c++")
                self.assertCountEqual(
                    [
                        (text and text.replace("short int", "short"), *rest)
                        for text, *rest in column(
                            found["Session"], "declaration", "offset", "size", "empty"
                        )
                    ],
                    [
                        ("public Empty", 0, 0, True),
                        (None, 0, 8, False),
                        ("protected Tagged", 8, 9, False),
                        ("short first", 18, 2, False),
                        ("int port", 20, 4, False),
                        ("int secret", 24, 4, False),
                    ],
                )
                self.assertEqual(column(found["Session"], "access")[-3:], [(0,), (1,), (2,)])
                self.assertEqual(self.uses("Session.first"), ["first"])
                self.assertEqual(column(found["Copied"], "offset", "size"), [(0, 16), (16, 2)])
                self.assertEqual(
                    column(found["Overlapping"], "name", "size", "empty"),
                    [
                        ("tagged", 9, False),
                        ("free", 0, True),
                        ("first", 2, False),
                        ("takes_a_byte", 1, False),
                    ],
                )

    def test_rust(self):
        found = self.layouts("rustc", "-O", "-g", "--crate-type=cdylib", RUST, "-o", "app")
        forms, event, link = found["Forms"], found["Event"], found["Link"]
        self.assertEqual((forms["language"], forms["asked_alignment"]), ("rust", 64))
        self.assertCountEqual(
            [each for each, in column(forms, "declaration")],
            body_of(RUST, "Forms"),
        )
        self.assertEqual([each for each, yes in column(forms, "name", "empty") if yes], ["marker"])
        self.assertEqual(event["keyword"], "enum")
        self.assertEqual(
            [each for each, in column(event, "declaration")], [None, *body_of(RUST, "Event")]
        )
        # With repr(u8), each variant is laid out as a C struct that begins with the tag.
        self.assertEqual(
            column(event, "name", "offset", "size", "data_size", "tag", "niche"),
            [
                ("tag", 0, 1, 0, True, False),
                ("Tick", 8, 8, 8, False, False),
                ("Move", 1, 7, 5, False, False),
                ("Dump", 8, 256, 256, False, False),
                ("Quit", 0, 0, 0, False, False),
            ],
        )
        self.assertEqual(
            column(link, "declaration", "size", "niche"),
            [(None, 8, True), ("Next(Box<Item>)", 8, False), ("End", 0, False)],
        )

        self.assertEqual(self.uses("declarations::Event.tag"), ["tag"])
        self.assertEqual(self.uses("declarations::Event.Tick|Dump"), ["Tick", "Dump"])
        self.assertEqual(self.uses("declarations::Link.tag|Next"), ["tag", "Next"])
        self.assertEqual(self.language_of("first"), "rust")
        output_of("strip", "--strip-debug", self.dir / "app")
        self.assertEqual(self.language_of("declarations::tick"), "rust")

    def test_the_language_of_code(self):
        for command, function, language in (
            (["gcc", "-g", C], "use", "c"),
            (["gcc", C], "use", None),
            (["g++", "-std=c++20", CXX], "use(Forms*, Session*, Copied*, Overlapping*)", "c++"),
        ):
            output_of(*command, "-fPIC", "-shared", "-o", self.dir / "app")
            self.assertEqual(self.language_of(function), language)

    def test_go(self):
        forms = self.layouts("go", "build", "-o", "app", GO)["main.Forms"]
        self.assertEqual((forms["language"], forms["keyword"]), ("go", "struct"))
        self.assertEqual([each for each, in column(forms, "declaration")], body_of(GO, "Forms"))
        self.assertEqual([each for each, yes in column(forms, "name", "empty") if yes], ["marker"])
        self.assertEqual(sum(size for size, in column(forms, "size")), forms["size"])
        self.assertEqual(self.language_of("main.first"), "go")
        output_of("go", "build", "-ldflags=-w", "-o", self.dir / "app", GO)
        self.assertEqual(self.language_of("main.first"), "go")
