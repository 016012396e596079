"""The Python code that gives a result again, written from the call's recorded arguments.

A value that cannot be written out, such as an array of weights, becomes a name, and a comment
says what that name must hold.
"""

from __future__ import annotations

import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from regcv.formula.frames import column_labels
from regcv.formula.scope import BUILT_IN
from regcv.splits import FoldLabels
from regcv.splits.given import GivenSplits
from regcv.validate.job import Call, Job
from regcv.validate.validation import Validation

_WIDTH = 76
_MOST_WRITTEN = 100  # values of a list or dict


def code_for(validation: Validation, nested: bool) -> str:
    """The code for one model, or for the nested validation of one."""
    job, script = validation.job, Script([validation.job])
    assert job.call is not None  # every public call records itself
    code = script.call(job.call)
    if "models" in job.call.arguments:
        return script.text(code) + "\n# This model is among result.results."
    if nested:
        outer = validation.run.splits.scheme
        code += f".nested({script.value('outer', outer) if outer else ''})"
    return script.text(code)


class Script:
    """Writes calls, and gathers the comments and constants that must come before them."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._with_dot = {job.formula.text: job for job in jobs if job.formula.has_dot}
        self._meanings = {"data": "the data, as passed"}
        self._constants: dict[str, str] = {}
        for program in (p for job in jobs for p in job.formula.programs.values()):
            for name, value in program.scope.items():
                if name in BUILT_IN and BUILT_IN[name] is value:
                    continue
                if code := _literal(value):
                    self._constants[name] = code
                else:
                    self._meanings[name] = "the variable that the formula reads"

    def text(self, expression: str) -> str:
        lines = ["import regcv", ""]
        lines += [f"# {name}: {meaning}" for name, meaning in self._meanings.items()]
        lines += [f"{name} = {code}" for name, code in self._constants.items()]
        return "\n".join([*lines, f"result = {expression}"])

    def call(self, call: Call, data: str = "data") -> str:
        """A public call. Its first argument is the formula or the models, and then the data."""
        arguments = dict(call.arguments)
        first = "models" if "models" in arguments else "formula"
        written = [self._model(arguments.pop(first)), data]
        written += [f"{name}={self.value(name, value)}" for name, value in arguments.items()]
        return _bracketed(f"regcv.{call.function}(", written, ")")

    def value(self, name: str, value: Any) -> str:
        """Code for the value of the argument ``name``, or a name that stands for it."""
        if isinstance(value, FoldLabels):
            return self.value(name, value.labels)
        if isinstance(value, GivenSplits):
            return self.value(name, value.source)
        if is_dataclass(value) and type(value).__module__.startswith("regcv."):  # such as KFold
            options = [
                f"{f.name}=" * bool(i or f.kw_only) + self.value(f.name, getattr(value, f.name))
                for i, f in enumerate(fields(value))
                if f.default is MISSING or _literal(getattr(value, f.name)) != _literal(f.default)
            ]
            return f"regcv.{type(value).__name__}({', '.join(options)})"
        if name == "alphas" and isinstance(value, np.ndarray):  # other arrays hold a value a row
            value = value.tolist()
        return _literal(value) or self._placeholder(name, value)

    def _placeholder(self, name: str, value: object) -> str:
        meaning = f"the {type(value).__name__} that was passed as {name}"
        while self._meanings.setdefault(name, meaning) != meaning:
            name += "_"
        return name

    def _data_for(self, formula: str) -> str:
        """The data of a result that entered a comparison, cut to what its dot stood for."""
        job = self._with_dot.get(formula)
        if job is None or len(job.frame.columns) == len(column_labels(job.table)):
            return "data"
        return f"data[{self.value('columns', list(job.frame.columns))}]"

    def _model(self, model: Any) -> str:
        """A formula, an earlier call, or a list or dict of these."""
        if isinstance(model, str):
            pieces = textwrap.wrap(
                model, _WIDTH - 12, expand_tabs=False, replace_whitespace=False,
                drop_whitespace=False, break_on_hyphens=False, break_long_words=False,
            )  # fmt: skip
            return "\n".join(str(_literal(piece)) for piece in pieces)
        if isinstance(model, Call):
            return self.call(model, self._data_for(model.arguments.get("formula", "")))
        if isinstance(model, Mapping):
            keys = [_literal(key) or _literal(str(key)) for key in model]
            entries = zip(keys, map(self._model, model.values()), strict=True)
            return _bracketed("{", [f"{key}: {code}" for key, code in entries], "}")
        if isinstance(model, list | tuple):
            return _bracketed("[", [self._model(item) for item in model], "]")
        name = f"model_{sum(name.startswith('model_') for name in self._meanings) + 1}"
        self._meanings[name] = "the fitted model that was passed in this place"
        return name


def _literal(value: object) -> str | None:
    """Code for a plain value, or for a short list or dict of them. None for anything else."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        plain = value.isprintable() and '"' not in value
        return json.dumps(value, ensure_ascii=False) if plain else repr(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
        return repr(value)
    if isinstance(value, list | tuple) and len(value) <= _MOST_WRITTEN:
        items = [_literal(item) for item in value]
        brackets = "[]" if isinstance(value, list) else ("(", "," * (len(items) == 1) + ")")
        return None if None in items else brackets[0] + ", ".join(map(str, items)) + brackets[1]
    if isinstance(value, dict) and _literal(list(value.items())):
        pairs = (f"{_literal(key)}: {_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return None


def _bracketed(opening: str, items: list[str], closing: str) -> str:
    """The items on one line if that is short, and otherwise one to a line."""
    line = f"{opening}{', '.join(items)}{closing}"
    if len(line) <= _WIDTH - 12 and "\n" not in line:
        return line
    body = textwrap.indent("".join(f"{item},\n" for item in items), "    ")
    return f"{opening}\n{body}{closing}"
