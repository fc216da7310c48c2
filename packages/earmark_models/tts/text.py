"""F5-TTS's text front end, for alphabetic scripts."""

import re
from pathlib import Path

from earmark_core.errors import EarmarkError

PRINTABLE = [chr(code) for code in range(32, 127)]

_PLAIN = str.maketrans(";\u201c\u201d\u2018\u2019", ",\"\"''")
_CHINESE = re.compile("[\u3100-\u9fff]")
# The pieces into which the original's segmenter, jieba, cuts such text. Its dictionary comes first.
_KNOWN = r"AT&T|[Cc]\+\+|[Cc]#"
_WORD = rf"(?:(?!{_KNOWN})[A-Za-z0-9])+"
_PIECE = re.compile(rf"{_KNOWN}|{_WORD}(?:[._-]{_WORD})*%?|[+#&._%-]+|\r\n|.", re.DOTALL)


def characters(text: str) -> str:
    """The text as the model saw it in training, where a space precedes most longer pieces."""
    if _CHINESE.search(text):
        raise EarmarkError(f"F5TTS cannot spell Chinese here: {text[:40]!r}")
    pieces: list[str] = []
    for piece in _PIECE.findall(text.translate(_PLAIN)):
        spaced = pieces and len(piece) > 1 and pieces[-1][-1] not in " :'\""
        pieces.append(f" {piece}" if spaced else piece)
    return "".join(pieces)


def read_vocabulary(path: Path) -> list[str]:
    """One token on each line. Only line endings are stripped, since the first token is a space."""
    try:
        tokens = path.read_text(encoding="utf-8-sig").rstrip(" \n").split("\n")
    except (OSError, UnicodeError) as error:
        raise EarmarkError(
            f"cannot read the vocabulary {path} ({type(error).__name__}); "
            "give the release's vocab.txt, in UTF-8, with --vocabulary"
        ) from None
    if tokens[0] != " ":
        raise EarmarkError(f"{path} is not an F5-TTS vocabulary: line 1 must be a single space")
    return tokens
