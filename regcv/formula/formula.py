"""A formula, parsed against the data's column names and the caller's scope."""

import ast
import re
from collections import ChainMap
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from tokenize import TokenError
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like
from patsy.tokens import normalize_token_spacing

from regcv.errors import RegcvError
from regcv.formula.lags import Lag
from regcv.formula.naming import INTERCEPT, is_bare, spell
from regcv.formula.program import Program
from regcv.formula.syntax import translate
from regcv.formula.table import stored
from regcv.formula.terms import QUOTED, Parser, Term, Terms, tokenize

_SAVED_INDEX = "Unnamed: 0"
GIVEN_TIME = "rolling_time"  # the name of a time that Rolling was given as one value a row
_OFFSET = re.compile(r"offset\s*\(")


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """The response, terms and offsets of a model.

    Each factor is known by its code, such as `np.log(x)`, and is in `columns` or in `programs`.
    """

    text: str
    response: str
    terms: tuple[Term, ...]  # without the intercept and the offsets
    intercept: bool
    columns: dict[str, Hashable]  # the factors that merely name a column, with that column
    programs: dict[str, Program]  # the factors that are code
    notes: tuple[str, ...]
    offsets: tuple[str, ...] = ()  # the factors whose coefficient is fixed at 1
    has_dot: bool = False
    time: Hashable | None = None  # the variable that lag() and lead() use unless they name one

    @classmethod
    def parse(
        cls,
        text: str,
        columns: Iterable[Hashable],
        scope: Mapping[str, Any],
        reserved: Collection[Hashable] = (),
        *,
        index: Iterable[Hashable] = (),
        time: Any = None,
    ) -> "Formula":
        """Parse `text` for data with these `columns` and `index` levels.

        A name that is neither is looked up in `scope`, the caller's variables. A `.` stands for
        the columns that are not in the response, in an offset or in `reserved`. `time` is what
        `Rolling` was given, which `lag()` and `lead()` use unless they name another.
        """
        if not isinstance(text, str):
            raise RegcvError(f'formula must be text such as "y ~ x", not {type(text).__name__}.')
        if is_list_like(time) and not isinstance(time, tuple):
            scope, time = ChainMap({GIVEN_TIME: time}, scope), GIVEN_TIME  # type: ignore[arg-type]
        names = columns.tolist() if isinstance(columns, pd.Index) else columns
        factors = _Factors(names, scope, time)
        factors.add_index_levels(index)
        unquoted = _unquoted_columns(text, factors.known)
        try:
            if "#" in re.sub(QUOTED, "", text):
                raise RegcvError("A formula cannot hold a # comment.")
            tokens = tokenize(text)
            if tokens.count("~") != 1 or tokens[0] == "~":
                raise RegcvError('A formula needs a response, one ~ and terms, as in "y ~ x".')
            middle = tokens.index("~")
            response = factors.response(tokens[:middle])
            factors.outside_dot.update(reserved)
            offsets = factors.offsets(tokens[middle + 1 :])
            right = Parser(tokens[middle + 1 :], factors.of).parse()
            _remove_offsets(right, offsets)
        except RegcvError as error:
            hints = [f" For the column {name!r} write {spell(name)}." for name in unquoted]
            raise RegcvError(f"{error}{''.join(hints[:3])}") from None
        terms = tuple(right.members.values())
        used = {code for term in terms for code in term} | {response, *offsets}
        notes = [
            f"{name} in the formula is not read as the column {name!r}. For that column write "
            f"{spell(name)}."
            for name in unquoted
        ]
        if "." in tokens and factors.codes.get(_SAVED_INDEX) in used:
            notes.append(
                f"The dot includes {_SAVED_INDEX!r}, which is usually the row number of a CSV "
                "file. Read the file with index_col=0."
            )
        return cls(
            text,
            response,
            terms,
            right.intercept is not False,
            {code: name for name, code in factors.codes.items() if code in used},
            {code: program for code, program in factors.programs.items() if code in used},
            tuple(notes),
            offsets,
            "." in tokens,
            time,
        )

    def translate(
        self, code: str, columns: Collection[Hashable], scope: Mapping[str, Any]
    ) -> Program:
        """Translate a factor's code again, with further names counting as columns."""
        return translate(code, columns, scope, self.time)

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The columns and index levels that the formula reads."""
        read = [name for program in self.programs.values() for name in program.variables]
        return stored([*self.columns.values(), *read])

    @property
    def logged(self) -> str | None:
        """The text inside the brackets if the response is `np.log(...)`, and otherwise None."""
        if self.response not in self.programs:
            return None
        call = ast.parse(self.response, mode="eval").body
        if not isinstance(call, ast.Call) or len(call.args) != 1 or call.keywords:
            return None
        if ast.unparse(call.func) not in ("np.log", "numpy.log"):
            return None
        return ast.get_source_segment(self.response, call.args[0])

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"


class _Factors:
    """Collects the variables and expressions that the parser meets in a formula.

    Each is identified by its text, called its code. A column keeps one code however it is written,
    so `x` and `Q("x")` are the same.
    """

    def __init__(
        self, columns: Iterable[Hashable], scope: Mapping[str, Any], time: Hashable | None
    ) -> None:
        self.known = dict.fromkeys(columns)
        self.codes: dict[Hashable, str] = {}  # of the columns that are factors as they stand
        self.programs: dict[str, Program] = {}
        self.outside_dot: set[Hashable] = set()
        self._scope, self._time = scope, time

    def add_index_levels(self, names: Iterable[Hashable]) -> None:
        """Let the formula name these index levels, without making them part of the dot."""
        levels = [name for name in names if name not in self.known]
        self.known.update(dict.fromkeys(levels))
        self.outside_dot.update(levels)

    def offsets(self, tokens: list[str]) -> tuple[str, ...]:
        """Return the text of each offset() among the tokens, and exclude its columns from `.`."""
        codes = dict.fromkeys(code for t in tokens if _OFFSET.match(t) for code in self.of(t))
        for code in codes:
            if self.programs[code].outer is not None:
                raise RegcvError(
                    f"{code} holds a transform that is learned from the data, but an offset must "
                    "be the same in every split. Write its numbers out, as in offset(x - 3.2)."
                )
            self.outside_dot.update(stored(self.programs[code].variables))
        return tuple(codes)

    def response(self, tokens: list[str]) -> str:
        """Return the text of the response, and exclude the columns that it uses from `.`."""
        while tokens[0] == "(" and tokens[-1] == ")" and len(tokens) == 3:
            tokens = tokens[1:-1]
        if len(tokens) != 1 or tokens[0] == ".":
            raise RegcvError(
                f"The response must be one column or expression. For arithmetic write "
                f"I({' '.join(tokens)})."
            )
        code, *others = self.of(tokens[0])
        if others:
            raise RegcvError(f"The response must be one column, but {tokens[0]} gives several.")
        if code not in self.programs:
            self.outside_dot.update(self.codes)
            return code
        self.outside_dot.update(stored(self.programs[code].variables))
        # In frame["y"] or np.log(frame.y), the y is taken to be the data's column of that name.
        for text, value in self.programs[code].scope.items():
            if not text.isidentifier() and hasattr(value, "__array__"):
                self.outside_dot.add(getattr(value, "name", None))
                for node in ast.walk(ast.parse(text)):
                    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                        self.outside_dot.add(node.attr)
                    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                        self.outside_dot.add(node.value)
        return code

    def of(self, atom: str) -> list[str]:
        """Return the text of each variable in a token: several for `.` or a range of lags."""
        if atom == ".":
            names = [name for name in self.known if name not in self.outside_dot]
            return [self.codes.setdefault(name, spell(name)) for name in names]
        if atom in self.known and is_bare(atom):
            return [self.codes.setdefault(atom, atom)]
        if atom == INTERCEPT:
            raise RegcvError(f"{INTERCEPT} is the name of the constant, which is written 1.")
        code = normalized(atom)
        if code not in self.programs:
            program = translate(code, self.known, self._scope, self._time)
            if program.inputs == ("_exact(0)",) and program.outer is None:
                (variable,) = program.variables
                if not isinstance(variable, Lag):
                    return [self.codes.setdefault(variable, code)]
                if isinstance(variable.periods, tuple):
                    return [c for k in variable.periods for c in self.of(_with_k(code, abs(k)))]
            self.programs[code] = program
        return [code]


def _with_k(code: str, k: int) -> str:
    """Return the text of a lag() or lead() call with its range of periods replaced by `k`."""
    call = ast.parse(code, mode="eval").body
    assert isinstance(call, ast.Call)
    old = next((keyword.value for keyword in call.keywords if keyword.arg == "k"), None)
    old, text = old or call.args[1], code.encode()  # a node's offsets count bytes
    return f"{text[: old.col_offset].decode()}{k}{text[old.end_col_offset :].decode()}"


def _remove_offsets(terms: Terms, offsets: tuple[str, ...]) -> None:
    """Take the offsets out of the terms. Each must have been added as a term of its own."""
    for code in offsets:
        if not terms.members.pop((code,), None) or any(code in term for term in terms.members):
            raise RegcvError(
                f"{code} can only be added, as a term of its own. Arithmetic goes inside it, as "
                "in offset(-x) or offset(a * b)."
            )


@lru_cache(maxsize=1024)
def normalized(code: str) -> str:
    """Code with the spacing that patsy gives it in the names of columns."""
    try:
        return str(normalize_token_spacing(code.strip()))
    except (TokenError, SyntaxError, AssertionError):
        return code


def _unquoted_columns(text: str, columns: Iterable[Hashable]) -> list[str]:
    """The columns whose names need Q() but appear in the text without it."""
    bare = re.sub(QUOTED, '""', text)
    odd = (
        n for n in columns if isinstance(n, str) and not is_bare(n) and n == n.strip() and n in bare
    )
    return [
        name
        for name in odd
        if name not in ("", "0", "1", ".")
        and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", bare)
        and not (name.isdecimal() and not re.search(rf"[~+]\s*{name}\s*($|\+)", bare))
    ]
