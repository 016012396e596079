r"""Plain text as LaTeX that prints the same characters.

The output is what a person would type: ``R\&D``, ``$\beta$``, ``p $<$ 0.001``. It compiles under
pdflatex with no font package. pdflatex stops at a character that it has no glyph for, so a run of
such characters is written as ``\regcvchar{text}{code points}``. That prints the code points unless
the including document defines the command otherwise.
"""

import re
import textwrap
import unicodedata
from itertools import groupby

from regcv.report.formats.layout import unbreakable

OTHER_SCRIPTS = (
    r"% To print scripts that pdflatex lacks, use LuaLaTeX and \newcommand{\regcvchar}[2]{#1}."
    "\n"
    r"\providecommand{\regcvchar}[2]{{\small #2}}"
)

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SIGNS = "leq geq neq approx infty surd sum in partial rightarrow leftarrow sim"
_MATHS = {
    character: name if name == "o" else "\\" + name
    for characters, names in [
        ("αβγδεζηθικλμνξοπρςστυφχψω", _GREEK),
        ("ΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_CAPITALS),
        ("≤≥≠≈∞√∑∈∂→←~", _SIGNS),
    ]
    for character, name in zip(characters, names.split(), strict=True)
}
_MATHS |= {"−": "-", "<": "<", ">": ">", "|": "|"}
_MATHS |= {chr(0x2080 + digit): f"_{digit}" for digit in range(10)}

_COMMANDS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"${maths}$" for character, maths in _MATHS.items()},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)),
    # LaTeX's default font encoding lacks these letters.
    **{c: rf"{{\fontencoding{{T1}}\selectfont {c}}}" for c in "«»„ÐðÞþĐđŊŋĄąĘęĮįŲų"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    '"': r'\texttt{"}',
    "`": r"\textasciigrave{}",
}
_LATIN = {*map(chr, [*range(0x20, 0x7F), *range(0xA0, 0x17F)]), *"–—‘’“”…•€‰†ȘșȚț"} - {*"ĦħĸĿŀŉŦŧ"}
_LONGEST_WORD = 45  # characters; a longer one might not fit on a line
_SOURCE_WIDTH = 100


def escape(text: str) -> str:
    """LaTeX for ``text`` inside a paragraph or a table cell. Line breaks become spaces."""
    line = " ".join(unicodedata.normalize("NFC", text).split())
    # Quotation marks in prose become typographic ones. Those inside a call, as in Q("x"), do not.
    line = re.sub(r'(?<!\S)"([^"]*)"(?![\w)\]])', r"“\1”", line)
    line = re.sub(r"(?<!\S)'([^']*)'(?![\w)\]])", r"‘\1’", line)
    source, run = "", 0
    for piece in unbreakable(line, _LONGEST_WORD):
        # TeX breaks lines only at spaces, so a very long word needs places to break.
        run = len(piece) if piece.startswith(" ") else run + len(piece)
        if source and not piece.startswith(" ") and run > _LONGEST_WORD // 2:
            source, run = source + r"\allowbreak ", len(piece)
        source += _characters(piece)
    source = re.sub(r"(?<=-)(?=-)|(?<=,)(?=,)|(?<=')(?=')", "{}", source)  # no ligatures
    source = re.sub(r"\bp (=|\$<\$) (?=\d)", r"p~\1~", source)
    # After \\ or \item, a leading bracket or star would be taken for an option.
    return "{}" + source if source.startswith(("[", "*")) else source


def filled(source: str) -> str:
    """Break a paragraph's source into lines that fit an editor."""
    return textwrap.fill(source, _SOURCE_WIDTH, break_long_words=False, break_on_hyphens=False)


def verbatim(code: str) -> str:
    r"""Python source that is safe in a verbatim environment.

    Characters that pdflatex lacks, and any ``\end{verbatim}``, can only be in string literals or
    comments. They are written with Python's own escapes, so the code still runs.
    """
    safe = (c if c == "\n" or c.isascii() & c.isprintable() else _python_escape(c) for c in code)
    return "".join(safe).replace(r"\end{verbatim}", r"\end\x7bverbatim}")


def _python_escape(character: str) -> str:
    plain = character in _LATIN and character not in _COMMANDS
    return character if plain else character.encode("unicode_escape").decode()


def _characters(text: str) -> str:
    parts = []
    for known, group in groupby(text, lambda c: c in _COMMANDS or c in _LATIN):
        run = list(group)
        if known:
            parts += [_COMMANDS.get(c, c) for c in run]
        else:
            printable = "".join(c for c in run if c.isprintable())
            points = " ".join(f"[U+{ord(c):04X}]" for c in run)
            parts.append(rf"\regcvchar{{{printable}}}{{{points}}}")
    return "".join(parts)
