"""How a treebank writes quotes, brackets, dashes, hyphens and clitics."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

OPEN_DOUBLE, CLOSE_DOUBLE, OPEN_SINGLE, CLOSE_SINGLE, DASH, ELLIPSIS = "“”‘’—…"

# For each mark, the ways treebanks write it, then what stands in where none of them occurs.
_FORMS = {
    OPEN_DOUBLE: (["``", '"', "„", "“", "«"], ["「"]),
    CLOSE_DOUBLE: (["''", '"', "”", "»"], ["“", "」"]),
    OPEN_SINGLE: (["`", "‘"], ["'", "``", '"']),
    CLOSE_SINGLE: (["'", "’"], ["''", '"']),
    DASH: (["--", "—"], ["–", "-"]),
    ELLIPSIS: (["...", "…"], []),
    "(": (["-LRB-", "(", "（"], []),
    ")": (["-RRB-", ")", "）"], []),
    "[": (["-LSB-", "["], ["-LRB-", "(", "（"]),
    "]": (["-RSB-", "]"], ["-RRB-", ")", "）"]),
    "{": (["-LCB-", "{"], ["-LRB-", "(", "（"]),
    "}": (["-RCB-", "}"], ["-RRB-", ")", "）"]),
}
UNSPACED = re.compile("[\u0e00-\u0eff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")


@dataclass(frozen=True)
class Spelling:
    marks: dict[str, str] = field(default_factory=dict)
    apostrophe: str = "'"
    english: bool = False  # its abbreviations, and the next
    split_clitics: bool = False  # didn't → did n't
    split_elisions: bool = False  # l'homme → l' homme
    split_hyphens: bool = False
    unspaced: bool = False  # a script without spaces between words
    contractions: dict[str, list[str]] = field(default_factory=dict)  # del → de el; …rse → r se

    @classmethod
    def of(cls, counts: Mapping[str, float]) -> "Spelling":
        """Read the conventions off a treebank's word counts."""
        # Plain words show no convention, and are most of a treebank.
        telling = {w: n for w, n in counts.items() if not (w.isascii() and w.isalnum())}
        size = sum(counts.values())

        def total(pattern: str | re.Pattern[str]) -> float:
            matches = re.compile(pattern).search
            return sum(count for word, count in telling.items() if matches(word))

        marks = {}
        for mark, (forms, stand_ins) in _FORMS.items():
            known = sorted((f for f in forms if f in counts), key=lambda form: -counts[form])
            marks[mark] = [*known, *(f for f in stand_ins if f in counts), forms[0]][0]
        if marks[OPEN_DOUBLE] == "“" and counts.get("„", 0) > counts["“"] / 2:
            marks[OPEN_DOUBLE] = "„"  # where “ closes
        if "'" in counts and counts.get("‘", 0) * 4 < counts["'"] and "`" not in counts:
            marks[OPEN_SINGLE] = "'"
        english = counts.get("the", 0) + counts.get("The", 0) > size / 500
        return cls(
            marks,
            apostrophe="’" if total(r"\w’|’\w") > total(r"\w'|'\w") else "'",
            english=english,
            split_clitics=english and total("^(n['’]t|['’]s)$") >= total(r"\w(n['’]t|['’]s)$"),
            split_elisions=not english and total(r"^\w+['’]$") > total(r"\w['’]\w"),
            split_hyphens=counts.get("-", 0) > total(r"[^\W\d]-[^\W\d]"),
            unspaced=total(UNSPACED) > size / 4,
        )
