import re
import shlex
from pathlib import Path

import pytest

from earmark.cli import build_parser
from earmark_studies.runner import parse_study
from earmark_training.config import build_parser as fit_parser
from earmark_training.config import parse

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    """The examples, and not the synopses, which have options in brackets or choices."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    examples = (line for line in lines if not re.search(r"\[-|\||\.\.\.|RECIPE|STUDY|team", line))
    return [
        shlex.split(line, comments=True)[1:] for line in examples if line.startswith("earmark ")
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text() if anchor else "", re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings
        ]
    for words in commands(page):
        if words[0] == "fit":
            parse(fit_parser(), words[1:])
        elif words[0] == "study":
            parse_study(words[1:])
        else:
            build_parser().parse_args(words)
