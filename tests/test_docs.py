"""The manual's links lead somewhere, and its commands and configs are ones that `aimo` takes."""

import re
import shlex

import pytest
from typer.main import get_command

from aimo.cli import app
from aimo.config.loader import resolve
from aimo.config.settings import Settings
from tests.support import ROOT

PATTERNS = ("*.md", "docs/*.md", "examples/**/*.md", "wheels/*.md")
PAGES = sorted(page for pattern in PATTERNS for page in ROOT.glob(pattern))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def blocks(language):
    found = (block for page in PAGES for block in BLOCK.findall(page.read_text()))
    return [text for kind, text in found if kind == language]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_page_is_listed_and_code_names_only_real_ones():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    named = re.compile(r"docs/[\w-]+\.md").findall
    assert set(named((ROOT / "README.md").read_text())) == pages
    for folder in ("aimo", "benchmarks", "examples"):
        for source in (ROOT / folder).rglob("*.py"):
            assert set(named(source.read_text())) <= pages, source


def test_commands_use_real_options_and_settings():
    commands = get_command(app).commands
    lines = re.findall(r"\baimo (\w[^&\n]*)", "".join(blocks("sh")))
    assert lines
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line
        assert set(re.findall(r"--(?:set|sweep) '?(\w+)=", line)) <= {*Settings.model_fields}, line


def test_configs_load(tmp_path):
    configs = [text for text in blocks("python") if "class CFG" in text]
    assert configs
    for number, text in enumerate(configs):
        (path := tmp_path / f"documented_{number}.py").write_text(text)
        assert resolve(path, {"profile": "h100"}).chosen > {"profile"}, text
