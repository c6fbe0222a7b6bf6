"""The manual stays true: its agent files load, its links work, and it names every setting."""

import json
import re

import pytest

from support.app import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
AGENT_FILE = re.compile(r"^```(?:markdown|md|yaml)\n(---\nname:.*?)^```$", re.M | re.S)
AGENT_FILES = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, text in enumerate(AGENT_FILE.findall(page.read_text()))
]
# A page shows one file of an app, and not the agents, servers or tools that it names.
OF_OTHER_FILES = re.compile(r"no agent has the slug|is no tool of|no workflow tool|mcp\.json")


@pytest.mark.parametrize("text", AGENT_FILES)
def test_an_agent_file_in_the_manual_passes_check(bare_app, text):
    bare_app.write("shown.agent.md", text)

    problems = json.loads(bare_app.run("check", "--json").stdout)["problems"]

    errors = [problem["message"] for problem in problems if problem["severity"] == "error"]
    assert [error for error in errors if not OF_OTHER_FILES.search(error)] == []


def test_links_between_pages_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()

    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_manual_names_every_setting_that_the_code_reads():
    manual = "".join(page.read_text() for page in PAGES)
    sources = [
        file
        for file in REPOSITORY.glob("src/**/*.rs")
        if "tests" not in str(file.relative_to(REPOSITORY))
    ]
    setting = re.compile(r'"((?:AGENTHOST|AZURE|OPENAI|FOUNDRY|WEBSITE|OTEL)_[A-Z_]+)"')
    read = {name for file in sources for name in setting.findall(file.read_text())}

    assert len(read) > 20
    assert sorted(name for name in read if name not in manual) == []
