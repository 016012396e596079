"""The algebra of formulas: text in, terms out.

The grammar and the order of terms are patsy's. Its own parser recurses once per `+` and spends
half a millisecond a name, so it cannot read the thousands of terms that `.` stands for. Here a term
is a tuple of factor codes, and a sum is a loop.

    sum      product (("+" | "-") product)*
    product  cross (("*" | "/") cross)*
    cross    power (":" power)*
    power    atom ("**" integer)*        the integer may be in brackets
    atom     "(" sum ")" | "0" | "1" | "." | Python code
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from regcv.errors import RegcvError

MAX_TERMS = 500_000

Term = tuple[str, ...]

QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_PIECES = re.compile(QUOTED + r"""|[^"'()\[\]{}~+\-*/:]+|\*\*|//|.""", re.DOTALL)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e\d+)?")
_OPERATORS = frozenset(["~", "+", "-", "*", "/", ":", "**", "(", ")"])
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def tokenize(text: str) -> list[str]:
    """Split a formula into its operators and the pieces of Python code between them."""
    tokens: list[str] = []
    code, depth = "", 0
    for piece in _PIECES.findall(text.replace("\n", " ")):
        if depth == 0 and piece in _OPERATORS and not (code and piece == "("):
            if code:
                tokens.append(code.rstrip())
            tokens.append(piece)
            code = ""
        else:
            code = code + piece if code else piece.lstrip()
            depth += _DEPTH.get(piece, 0)
    if depth:
        raise RegcvError(f"The brackets in {code[:80]!r} do not match.")
    return [*tokens, code.rstrip()] if code else tokens


@dataclass(slots=True)
class Terms:
    """An ordered set of terms. Keys are sorted, so that a:b and b:a are one term."""

    members: dict[Term, Term]
    intercept: bool | None = None  # None until a 0 or a 1 decides it

    def add(self, terms: Iterable[Term]) -> None:
        for term in terms:
            self.members.setdefault(term if len(term) == 1 else tuple(sorted(term)), term)

    def combine(self, sign: str, other: "Terms") -> None:
        """Add or subtract other terms, as `sign` says."""
        # As in patsy, a -1 in brackets with other terms does not remove the intercept, so x + (z -
        # 1) keeps it. The exception is a formula that starts with (z - 1).
        opening = sign == "+" and not self.members and self.intercept is None
        if other.intercept or (other.intercept is False and (opening or not other.members)):
            self.intercept = other.intercept == (sign == "+")
        for key, term in other.members.items():
            if sign == "+":
                self.members.setdefault(key, term)
            else:
                self.members.pop(key, None)


class Parser:
    """Reads one side of a formula. `factors` gives the factor codes that an atom stands for."""

    def __init__(self, tokens: list[str], factors: Callable[[str], list[str]]) -> None:
        self._ahead = ["", *reversed(tokens)]
        self._factors = factors

    def parse(self) -> Terms:
        terms = self._sum()
        if self._ahead[-1]:
            raise self._unexpected(self._ahead[-1])
        return terms

    def _sum(self) -> Terms:
        ahead = self._ahead
        total = Terms({})
        sign = "+"
        while True:
            if sign == "+" and ahead[-1].isidentifier() and ahead[-2] == "+":
                # A shortcut for a plain name, of which a formula may list thousands.
                term = (*self._factors(ahead.pop()),)
                total.members[term] = term
            else:
                total.combine(sign, self._product())
            if ahead[-1] not in ("+", "-"):
                return total
            sign = ahead.pop()

    def _product(self) -> Terms:
        left = self._cross()
        while self._ahead[-1] in ("*", "/"):
            operator, right = self._ahead.pop(), self._cross()
            if operator == "*":
                _refuse_square(left, right)
                crossed = _interact(left, right)
                left.add(right.members.values())
            else:
                outer = tuple(dict.fromkeys(f for term in left.members.values() for f in term))
                crossed = _interact(Terms({outer: outer}, left.intercept), right)
            left.add(crossed.members.values())
            left.intercept = None
        return left

    def _cross(self) -> Terms:
        left = self._power()
        while self._ahead[-1] == ":":
            self._ahead.pop()
            right = self._power()
            _refuse_square(left, right)
            left = _interact(left, right)
        return left

    def _power(self) -> Terms:
        dotted = self._ahead[-1] == "." or self._ahead[-2:] == [".", "("]
        base = self._atom()
        while self._ahead[-1] == "**":
            self._ahead.pop()
            power = self._exponent()
            if len(base.members) == 1 and power != "1" and not dotted:
                name = ":".join(*base.members.values())
                exponent = power if power and power not in _OPERATORS else "(...)"
                raise RegcvError(
                    f"In a formula ** crosses terms, so {name}**{exponent} is no power of {name}. "
                    f"Write I({name}**{exponent})."
                )
            if not power.isdecimal() or int(power) < 1:
                raise RegcvError(f"** needs a positive whole number, not {power!r}.")
            total, highest = Terms(dict(base.members)), base
            for _ in range(1, min(int(power), len(base.members))):
                highest = _interact(base, highest)
                total.add(highest.members.values())
            base = total
        return base

    def _exponent(self) -> str:
        depth = 0
        while self._ahead[-1] == "(":
            depth += bool(self._ahead.pop())
        power = self._ahead.pop() if self._ahead[-1] else ""
        for _ in range(depth):
            if self._ahead[-1] != ")":
                return "(...)"
            self._ahead.pop()
        return power

    def _atom(self) -> Terms:
        token = self._ahead.pop()
        if token == "(":
            inner = self._sum()
            if (closing := self._ahead.pop()) != ")":
                raise self._unexpected(closing)
            return inner
        if token == "+":
            return self._atom()
        if token == "-" and self._ahead[-1] in ("0", "1"):
            return Terms({}, self._ahead.pop() == "0")
        if not token or token in _OPERATORS:
            raise self._unexpected(token)
        if token in ("0", "1"):
            return Terms({}, token == "1")
        if _NUMBER.fullmatch(token):
            raise RegcvError(
                f"The number {token} is not a term. Arithmetic goes inside I(), as in I(x / 100)."
            )
        return Terms({(code,): (code,) for code in self._factors(token)})

    @staticmethod
    def _unexpected(token: str) -> RegcvError:
        if not token:
            return RegcvError("The formula ends too soon: a term or a closing bracket is missing.")
        hint = {
            "^": " Terms are crossed with **, as in (a + b)**2.",
            "-": " To change a sign write I(-x).",
        }.get(token[0], "")
        return RegcvError(f"The formula has {token!r} where it cannot stand.{hint}")


def _interact(left: Terms, right: Terms) -> Terms:
    """Every product of a term on the left with a term on the right."""
    if any(s.intercept or (s.intercept is False and not s.members) for s in (left, right)):
        raise RegcvError("0 and 1 cannot be crossed with a term. Arithmetic goes inside I().")
    shared = len(left.members.keys() & right.members.keys())  # their products come in equal pairs
    if len(left.members) * len(right.members) - shared * (shared - 1) // 2 > MAX_TERMS:
        raise RegcvError(
            f"Crossing {len(left.members):,} terms with {len(right.members):,} passes the limit "
            f"of {MAX_TERMS:,} terms. Cross fewer variables."
        )
    crossed = Terms({})
    crossed.add(
        tuple(dict.fromkeys(a + b)) for a in left.members.values() for b in right.members.values()
    )
    return crossed


def _refuse_square(left: Terms, right: Terms) -> None:
    """Refuse x*x and x:x, which users write for a square."""
    if len(left.members) == 1 and left.members.keys() == right.members.keys():
        name = ":".join(*left.members.values())
        raise RegcvError(f"{name} crossed with itself is just {name}. Write I({name}**2).")
