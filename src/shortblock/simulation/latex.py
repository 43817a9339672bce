"""Tables for a paper."""

import re

_ESCAPES = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


def latex_table(heading: str, rows: list[list[str]], text_columns: tuple[int, ...] = (0,)) -> str:
    """A `tabular` for the booktabs package, under `heading` as a comment.

    The first row and the `text_columns` are set as text, and the other cells as numbers.
    """
    lines = [
        " & ".join(
            _text(cell) if place == 0 or column in text_columns else _numbers(cell)
            for column, cell in enumerate(row)
        )
        + r" \\"
        for place, row in enumerate(rows)
    ]
    columns = "".join("l" if column in text_columns else "r" for column in range(len(rows[0])))
    opening = [f"% {' '.join(heading.split())}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    return "\n".join(
        [*opening, lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}"]
    )


def _text(cell: str) -> str:
    escaped = " ".join(cell.split()).translate(str.maketrans(_ESCAPES))
    return re.sub(r"\bE([bs])/N0\b", r"$E_\1/N_0$", escaped)


def _numbers(cell: str) -> str:
    r"""
    >>> print(_numbers("<3.0e-06"), _numbers("-0.20 to +0.10"), _numbers("-"))
    ${<}3.0\times10^{-6}$ $-0.20$ to $+0.10$ --
    """
    if cell == "-":
        return "--"
    cell = re.sub(r"e\+?(-?)0?(\d+)", r"\\times10^{\1\2}", cell).replace("inf", r"\infty")
    words = re.sub(r"[<>]", r"{\g<0>}", cell).split()
    return " ".join(word if word == "to" else f"${word}$" for word in words)
