"""The Debian package that scripts/package makes of the existing build."""

import gzip
import re

from support.harness import BUILD, MEMLENS, ROOT, Case, need, output_of

PACKAGE = ROOT / "scripts/package"
COPIES = {
    "usr/include/memlens/region.h": "include/memlens/region.h",
    "usr/share/bash-completion/completions/memlens": "completions/memlens",
    "usr/share/zsh/vendor-completions/_memlens": "completions/_memlens",
    "usr/share/doc/memlens/README.md": "README.md",
}


class Package(Case):
    def setUp(self):
        super().setUp()
        need("dpkg-deb")
        self.env = {name: value for name, value in self.env.items() if not name.startswith("MAKE")}
        self.env.update(DEBFULLNAME="Package Test", DEBEMAIL="test@example.org")

    def test_fields_and_files(self):
        need("dpkg-shlibdeps")
        done = self.memlens("--from", BUILD, "a folder", program=PACKAGE)
        (package,) = (self.dir / "a folder").iterdir()
        self.assertEqual(done.stdout, f"{package}\n")

        fields = dict(re.findall(r"^(\S+): (.*)", output_of("dpkg-deb", "-f", package), re.M))
        self.assertEqual(fields["Maintainer"], "Package Test <test@example.org>")
        self.assertIn(fields["Version"], output_of(MEMLENS, "--version").split())
        self.assertIn("gnuplot", fields["Recommends"])
        for library in "libc6", "libglib2.0", "libelf", "libdwarf", "libzydis", "libpfm":
            self.assertIn(library, fields["Depends"])
        self.assertNotRegex(fields["Depends"], r"gnuplot|-dev\b")
        listing = output_of("dpkg-deb", "--contents", package).splitlines()
        self.assertEqual({line.split()[1] for line in listing}, {"root/root"})

        root = self.dir / "root"
        output_of("dpkg-deb", "--raw-extract", package, root)
        output_of("md5sum", "--check", "DEBIAN/md5sums", cwd=root)
        pages = {f"usr/share/doc/memlens/docs/{page.name}": page for page in ROOT.glob("docs/*.*")}
        for installed, source in {**COPIES, **pages}.items():
            self.assertEqual((root / installed).read_bytes(), (ROOT / source).read_bytes())
        manual = gzip.decompress((root / "usr/share/man/man1/memlens.1.gz").read_bytes())
        self.assertEqual(manual, (ROOT / "man/memlens.1").read_bytes())

        shell = "sh", "-c", "echo $LD_PRELOAD"
        done = self.record("--allocs", "--", *shell, program=root / "usr/bin/memlens")
        self.assertEqual(done.stdout.strip(), f"{root}/usr/lib/memlens/libmemlens-allocs.so")

    def test_refusals_name_their_cause(self):
        for arguments in ["--help"], ["--from"], ["one", "two"]:
            self.assertIn("usage:", self.memlens(*arguments, program=PACKAGE, status=2).stderr)
        done = self.memlens("--from", ".", program=PACKAGE, status=1)
        self.assertIn("not a build folder", done.stderr)
        nobody = {"DEBEMAIL": "", "GIT_CONFIG": "/dev/null"}
        done = self.memlens("--from", BUILD, ".", program=PACKAGE, env=nobody, status=1)
        self.assertIn("set DEBFULLNAME and DEBEMAIL", done.stderr)
