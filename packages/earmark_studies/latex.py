"""A report's tables for a paper. They need the booktabs package."""

import re
from collections.abc import Sequence

from earmark_evaluation.report.blocks import Section, Table

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[*"},  # or they would extend a \\
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        **dict.fromkeys(map(chr, (*range(32), 127)), " "),  # TeX ends a line or stops at these
        "\N{PLUS-MINUS SIGN}": r"$\pm$",
        "\N{GREEK SMALL LETTER THETA}": r"$\theta$",
        "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
        "\N{MINUS SIGN}": "$-$",
    }
)


def to_latex(sections: Sequence[Section]) -> str:
    blocks = (block for section in sections for block in section.blocks)
    return "\n".join(_table(block) for block in blocks if isinstance(block, Table))


def _escape(text: str) -> str:
    return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(_ESCAPES))  # or -- would be a dash


def _table(table: Table) -> str:
    def line(cells: Sequence[object]) -> str:
        return " & ".join(_escape(str(cell)) for cell in cells) + r" \\"

    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    return "\n".join(
        [
            rf"\begin{{table}}\centering\caption{{{_escape(table.caption)}}}",
            rf"\begin{{tabular}}{{{columns}}}\toprule",
            line(table.header) + r" \midrule",
            *map(line, table.rows),
            "\\bottomrule\\end{tabular}\\end{table}\n",
        ]
    )
