"""The manual's links lead somewhere, and its commands are ones that the product takes."""

import re
import shlex
import shutil

import click
import pytest
from support import ROOT

from pydarknet.cli import main

PAGES = pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.stem)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@PAGES
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert page.name == "README.md" or f"(docs/{page.name})" in (ROOT / "README.md").read_text("utf-8")


def test_commands_parse_and_those_on_the_sample_run(cli):
    shutil.copytree(ROOT / "docs", "docs")
    lines = [line for page in PAGES.args[1] for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith(("pydarknet ", "scripts/run"))
    ]
    assert len(commands) > 20
    for name, *arguments in commands:
        context = click.Context(main)
        main.get_command(context, name).make_parser(context).parse_args([*arguments])
        if "codes" in arguments and name in ("detect", "inspect"):
            assert cli(name, *arguments).stdout


def test_python_examples_on_the_bundled_model_run(capsys):
    shutil.copytree(ROOT / "docs", "docs")
    names = {}
    for page in PAGES.args[1]:
        for block in blocks(page, "python"):
            if '"codes"' in block or "yolo_loss" in block:
                exec(block, names)
    assert "qr_code" in capsys.readouterr().out
    assert {"picture", "sixth", "loss"} <= names.keys()
