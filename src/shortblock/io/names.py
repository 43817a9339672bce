"""What the name of a column or a variable says that it holds."""

import re

_ROLES = {
    "decibels": r"db[a-z]?|rssi",
    "I": r"i|re|real|inphase",
    "Q": r"q|im|imag|imaginary|quad|quadrature",
    "polar": r"magn?|magnitude|ampl?|amplitude|abs|radius|^r$|rho|power"
    r"|phase|phi|theta|ang|angle|arg|deg|degrees|rad|radians",
    "label": r"labels?|l|lbin|bits?|b|binary",
    "index": r"index|idx|id|unnamed|time|timestamp|date|datetime|freq|frequency|subcarrier"
    r"|^(t|n|k|no|row|sample|block|frame|snapshot|t [mun]?s|sec|seconds)$",
    "note": r"notes?|remarks?|comments?",
    "value": r"[xy]|[hg](sr|rd|rr|sd)?|sr|rd|rr|sd",
}


def words_of(name: str) -> tuple[str, ...]:
    """The words and numbers in `name`, in lower case.

    >>> words_of("Re(hSR_01)")
    ('re', 'h', 'sr', '1')
    """
    name = re.sub(r"in[\W_]?phase", "inphase", name, flags=re.IGNORECASE)
    name = re.sub(r"(?<=[a-z])(?<!\bd)(?<!_d)(?=[A-Z])", " ", name).lower()
    name = re.sub(r"\b([xyh])([iqr]|re|im)(?![a-z])", r"\1 \2", name)
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", name))


def numbers_in(name: str) -> list[int]:
    return [int(word) for word in words_of(name) if word.isdecimal()]


def stem_of(name: str) -> str:
    """`name` without its numbers."""
    return " ".join(word for word in words_of(name) if not word.isdecimal())


def role_of(name: str) -> str | None:
    """One of the keys of `_ROLES`, or None.

    >>> [role_of(name) for name in ("Re(x1)", "q_0", "In-phase", "Phase", "bit3", "P_dBm", "foo")]
    ['I', 'Q', 'I', 'polar', 'label', 'decibels', None]
    """
    stem = stem_of(name)
    return next((role for role, word in _ROLES.items() if re.search(rf"\b({word})\b", stem)), None)
