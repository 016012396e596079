"""The Python code that reproduces a result.

Arguments at their defaults are left out, but for the seed. What cannot be written down, such as
an array of weights, becomes a name, and a comment says what the name must hold.
"""

from __future__ import annotations

import json
import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any

import numpy as np

from regcv.formula import Formula
from regcv.formula.scope import look_up
from regcv.results.display.view import Unavailable, attempt
from regcv.splits import FoldLabels, KFold, LeavePOut, Scheme
from regcv.splits.given import GivenSplits
from regcv.validate.job import Job, column_names

_WIDTH = 76
_MOST_WRITTEN = 100  # values of a list


def _literal(value: object) -> str | None:
    """Code for a plain value, or for a short list or dict of them."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        plain = value.isprintable() and '"' not in value
        return json.dumps(value, ensure_ascii=False) if plain else repr(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
        return repr(value)
    if isinstance(value, list | dict) and len(value) <= _MOST_WRITTEN:
        parts = [_literal(item) for item in value]
        if isinstance(value, list):
            return None if None in parts else f"[{', '.join(map(str, parts))}]"
        values = [_literal(item) for item in value.values()]
        items = ", ".join(f"{key}: {item}" for key, item in zip(parts, values, strict=True))
        return None if None in parts + values else f"{{{items}}}"
    return None


def _invocation(name: str, arguments: list[str], brackets: str = "()", taken: int = 9) -> str:
    """On one line if it fits beside the columns `taken`, and otherwise an argument a line."""
    line = f"{name}{brackets[0]}{', '.join(arguments)}{brackets[1]}"
    if len(line) <= _WIDTH - taken and "\n" not in line:
        return line
    body = textwrap.indent("".join(f"{argument},\n" for argument in arguments), "    ")
    return f"{name}{brackets[0]}\n{body}{brackets[1]}"


@dataclass
class Script:
    """Writes arguments, and gathers the lines that must come before the call."""

    needs: dict[str, str] = field(default_factory=lambda: {"data": "the data, as passed"})
    constants: dict[str, str] = field(default_factory=dict)

    def text(self, expression: str) -> str:
        lines = ["import regcv", ""]
        for name, meaning in self.needs.items():
            lines += [f"# {line}" for line in textwrap.wrap(f"{name}: {meaning}", _WIDTH - 2)]
        lines += [f"{name} = {code}" for name, code in self.constants.items()]
        return "\n".join([*lines, f"result = {expression}"])

    def placeholder(self, name: str, meaning: str) -> str:
        """A name that stands for nothing else in this script."""
        while self.needs.setdefault(name, meaning) != meaning:
            name += "_"
        return name

    def value(self, name: str, value: object) -> str:
        return _literal(value) or self.placeholder(name, f"the values passed as {name}")

    def formula(self, job: Job) -> str:
        programs = job.formula.programs.values()
        scope = {name: value for program in programs for name, value in program.scope.items()}
        for name, value in scope.items():
            if _is_known(name, value):
                continue
            if code := _literal(value):
                self.constants[name] = code
            else:
                self.needs[name] = "the variable that the formula reads"
        pieces = textwrap.wrap(
            _text(job, scope), _WIDTH - 12, expand_tabs=False, replace_whitespace=False,
            drop_whitespace=False, break_on_hyphens=False,
        )  # fmt: skip
        return "\n".join(str(_literal(piece)) for piece in pieces)

    def scheme(self, scheme: Scheme) -> str:
        if isinstance(scheme, FoldLabels):
            if isinstance(scheme.labels, str):
                return self.value("folds", scheme.labels)
            return self.placeholder("folds", "the fold labels, one a row")
        if isinstance(scheme, GivenSplits):
            if scheme.is_splitter:
                return self.placeholder("splitter", repr(scheme.source))
            return self.placeholder("splits", "the (train, test) positions")
        written: Any = scheme
        first, *others = fields(written)
        arguments = [self.value(first.name, getattr(scheme, first.name))] * (not first.kw_only)
        for option in [first, *others] if first.kw_only else others:
            code = self.value(option.name, getattr(scheme, option.name))
            if option.default is MISSING or code != _literal(option.default):
                arguments.append(f"{option.name}={code}")
        if isinstance(scheme, KFold) and len(arguments) == 1:
            return arguments[0]
        if scheme == LeavePOut(1):
            return '"loo"'
        return f"regcv.{type(scheme).__name__}({', '.join(arguments)})"

    def options(self, given: Mapping[str, tuple[object, object]]) -> list[str]:
        """Keywords for the (value, default) pairs that differ."""
        codes = {name: self.value(name, value) for name, (value, _) in given.items()}
        return [f"{n}={code}" for n, code in codes.items() if code != _literal(given[n][1])]

    def sharing(self, job: Job, cv: str) -> list[str]:
        """The arguments that ``compare`` takes too."""
        keys = self.options({"weights": (job.weights, None), "groups": (job.groups, None)})
        return [f"cv={cv}", *keys, f"seed={job.seed}"]

    def job(self, job: Job, taken: int = 9) -> str:
        method, tuning = job.method, job.method.tuning
        given: dict[str, tuple[object, object]] = {
            "absorb": (job.absorb[0] if job.absorb else None, None)
        }
        name = "ols"
        if tuning is not None:
            ratios, weights, alphas = list(tuning.l1_ratios), tuning.weights, tuning.alphas
            name = tuning.name.replace(" ", "_")
            if method.family.has_classes:
                given["penalty"] = (name, None)
            if name == "elastic_net":
                given["l1_ratio"] = (ratios if ratios[1:] else ratios[0], None)
            given |= {
                "alphas": (alphas if isinstance(alphas, int) else alphas.tolist(), 100),
                "rule": (tuning.selector.name, "min"),
                "unpenalized": (tuning.unpenalized, []),
                "penalty_weights": ({term: v for term, v in weights.items() if v}, {}),
                "standardize": (tuning.standardize, True),
                "post": (tuning.post, False),
                "adaptive": (tuning.adaptive, False),
            }
        if method.family.has_classes:
            name = "logit"
            given |= {
                "link": (method.family.name, "logit"),
                "positive": (method.positive, None),
                "threshold": (method.threshold, 0.5),
            }
        given["engine"] = (method.engine, "fast")
        data = "data"
        if job.keep is not None and not job.keep.all():
            data = f"data[{self.placeholder('common', 'True on the rows that all models can use')}]"
        shared = self.sharing(job, self.scheme(job.scheme))
        arguments = [self.formula(job), data, *shared, *self.options(given)]
        return _invocation(f"regcv.cv_{name}", arguments, taken=taken)

    def comparison(self, jobs: Mapping[Hashable, Job], cv: str) -> str:
        models = []
        for name, job in jobs.items():
            plain = job.method.name == "OLS" and job.method.engine == "fast" and not job.absorb
            key = f"{_literal(name) or _literal(str(name))}: "
            code = self.formula(job) if plain else self.job(replace(job, keep=None), 8 + len(key))
            models.append(key + code)
        shared = self.sharing(next(iter(jobs.values())), cv)
        return _invocation("regcv.compare", [_invocation("", models, "{}"), "data", *shared])


def _text(job: Job, scope: Mapping[str, Any]) -> str:
    """The formula, with its terms written out if its dot once stood for other columns."""
    formula, reserved = job.formula, column_names(job.weights, *job.keys().values())
    again = attempt(Formula.parse, formula.text, job.table.columns, scope, reserved)
    if isinstance(again, Unavailable) or again.terms == formula.terms:
        return formula.text
    terms = [str(int(formula.intercept)), *(":".join(term) for term in formula.terms)]
    return f"{formula.response} ~ {' + '.join(terms)}"


def _is_known(name: str, value: object) -> bool:
    """Whether a formula has this name without the caller's help."""
    try:
        return look_up(name, {}, called=False) is value
    except KeyError:
        return False
