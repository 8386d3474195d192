"""The links between the manual's pages, that installing keeps them whole, and its version."""

import re

from support.harness import ROOT, Case

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors(page):
    """The ids that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page)):
            yield page.name, (page.parent / path).resolve() if path else page, anchor


class Links(Case):
    def test_each_leads_to_a_file_and_a_heading(self):
        links = list(local_links())
        self.assertGreater(len(links), len(PAGES))
        broken = [
            f"{page}: {target.name}#{anchor}"
            for page, target, anchor in links
            if not target.exists() or (anchor and anchor not in anchors(target))
        ]
        self.assertEqual(broken, [])

    def test_each_target_is_installed(self):
        makefile = (ROOT / "Makefile.am").read_text("utf-8").replace("\\\n", " ")
        installed = re.search(r"^nobase_dist_doc_DATA =(.*)", makefile, re.M)[1].split()
        targets = {str(target.relative_to(ROOT)) for _, target, _ in local_links()}
        self.assertEqual(targets - set(installed), set())

    def test_the_readme_lists_each_page(self):
        listed = {target for page, target, _ in local_links() if page == "README.md"}
        self.assertEqual(set(PAGES[1:]) - listed, set())


class Version(Case):
    def test_the_man_page_and_the_changelog_have_the_programs(self):
        version = re.search(r"\d+\.\d+\.\d+", self.memlens("--version").stdout)[0]
        self.assertIn(f'"memlens {version}"', (ROOT / "man/memlens.1").read_text("utf-8"))
        self.assertIn(f"\n## {version}\n", (ROOT / "CHANGELOG.md").read_text("utf-8"))
