import re

import pytest

from earmark.cli import build_parser
from earmark_studies.runner import parse_study
from earmark_training.config import build_parser as fit_parser
from earmark_training.config import parse
from tests.docs.pages import PAGES, shell_blocks


def commands(page):
    """All but those with choices, a launcher, or classes and configs that are not here."""
    found = (words for block in shell_blocks(page) for words in block if words[0] == "earmark")
    return [own[1:] for own in found if not re.search(r"\||RECIPE|STUDY|team", " ".join(own))]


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
