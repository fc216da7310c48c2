"""The two classes, and the words that corpora use for them."""

from enum import StrEnum


class Label(StrEnum):
    BONAFIDE = "bonafide"
    SPOOF = "spoof"


class Status(StrEnum):
    """Whether a clip could be judged. Only `OK` comes with a score."""

    OK = "ok"
    TOO_SHORT = "too_short"
    SILENT = "silent"
    UNREADABLE = "unreadable"


_WORDS = {
    **dict.fromkeys(["bonafide", "genuine", "real", "human", "authentic"], Label.BONAFIDE),
    **dict.fromkeys(["spoof", "spoofed", "fake", "deepfake", "synthetic"], Label.SPOOF),
}
_NUMBERS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "0,0": 0, "1,0": 1, "false": 0, "true": 1}


def label_from_word(text: str) -> Label | None:
    """The class that a word such as `Bona-fide` or `fake` names, if any."""
    return _WORDS.get("".join(filter(str.isalnum, text.casefold())))


def truth_value(text: str) -> int | None:
    """0 or 1, also where a spreadsheet has made them `1.0` or `TRUE`."""
    return _NUMBERS.get(text.strip().casefold())


def parse_label(text: str, spoof_is: int | None = None) -> Label:
    """Read a label. Corpora disagree on 0 and 1, so numbers need `spoof_is`."""
    if label := label_from_word(text):
        return label
    number = truth_value(text)
    if number is None:
        raise ValueError(f"unknown label {text!r}; use bonafide or spoof (or real or fake)")
    if spoof_is not in (0, 1):
        raise ValueError(
            f"label {text!r} is ambiguous, since corpora disagree on what 0 and 1 mean; "
            "pass --spoof-is 0 or --spoof-is 1"
        )
    return Label.SPOOF if number == spoof_is else Label.BONAFIDE
