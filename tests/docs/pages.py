"""The code that the README and the docs show."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [code for language, code in found if language in languages]


def commands(block):
    """The words of each line that calls `earmark`, without the options in brackets."""
    lines = re.sub(r"\[-[^\]]*\]", "", block.replace("\\\n", " ")).splitlines()
    ours = r"earmark |(torchrun|srun|sbatch) .*earmark"
    return [shlex.split(line, comments=True) for line in lines if re.match(ours, line)]


def shell_blocks(page):
    return [commands(block) for block in blocks(page, "sh", "")]


def is_synopsis(words):
    return any(re.fullmatch(r"[A-Z]+(\.\.\.)?", word) for word in words)
