"""Deciding what each name in a factor's code refers to: a column, a lag, or the caller's scope."""

import ast
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from regcv.errors import RegcvError
from regcv.formula.lags import MAX_LAGS, Argument, Calendar, Lag
from regcv.formula.naming import no_such_column, spell
from regcv.formula.program import Program
from regcv.formula.scope import Captured, look_up, own_version
from regcv.formula.values import C

_ELEMENTWISE = (C, patsy.builtins.I, abs, np.where, np.clip, np.round)
_LAG_PARAMETERS = ("x", "k", "time", "by")


class Resolver(ast.NodeTransformer):
    """Rewrites an expression's syntax tree so that each column and lag becomes `_column(i)`.

    Every other name is *captured*: its present value in the caller's scope is stored in `captured`.
    `time` names the default time variable of lag(), and `translate` turns the text of a lag's
    argument into a `Program`.
    """

    def __init__(
        self,
        tree: ast.expr,
        columns: Collection[Hashable],
        scope: Mapping[str, Any],
        time: Hashable | None,
        translate: Callable[[str], Program],
    ) -> None:
        self.variables: dict[Hashable, int] = {}
        self.captured = Captured()
        self._columns, self._scope, self._time, self._translate = columns, scope, time, translate
        self._local = _bound_names(tree)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            return self._part_of_an_object(node) or super().visit(node)
        return super().visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self._local else self._variable(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        # np.log(x) still works beside a column named np.
        if self._capture_if(node.value, ModuleType):
            return node
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Attribute):
            node.func = super().visit(node.func)
        elif not isinstance(node.func, ast.Name) or node.func.id in self._local:
            node.func = self.visit(node.func)
        elif node.func.id == "Q" and len(node.args) == 1:
            return self._variable(self._quoted(node.args[0]))
        elif node.func.id in ("lag", "lead") and not callable(self._scope.get(node.func.id)):
            return self._read(self._lag(node, 1 if node.func.id == "lag" else -1))
        else:
            try:
                self.captured[node.func.id] = look_up(node.func.id, self._scope, called=True)
            except KeyError:
                raise RegcvError(_no_such_function(node.func.id)) from None
        # C(g, Sum) still works beside a column named Sum.
        contrast = node.args[1:2] if self.callee(node) is C else []
        node.args = [
            arg if arg in contrast and self._capture_if(arg, type) else self.visit(arg)
            for arg in node.args
        ]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def callee(self, node: ast.AST) -> Any:
        """The function that a call names, or None if only running the code would tell."""
        return own_version(self._value(node.func)) if isinstance(node, ast.Call) else None

    def is_stateful(self, node: ast.AST) -> bool:
        """Whether this is a call of a transform that learns from the data."""
        return hasattr(self.callee(node), "__patsy_stateful_transform__")

    def is_elementwise(self, node: ast.AST) -> bool:
        """Whether this node, apart from its children, is known to work on each row separately."""
        if isinstance(node, ast.Name):  # a Series from elsewhere would be matched by its index
            return not isinstance(self._value(node), pd.Series | pd.DataFrame)
        if isinstance(node, ast.Attribute):
            value = self._value(node)
            return callable(value) or isinstance(value, ModuleType | float)
        if not isinstance(node, ast.Call):
            return not isinstance(node, ast.Subscript | ast.MatMult | ast.comprehension)
        callee = self.callee(node)
        return (
            called_name(node) == "_column"
            or getattr(callee, "__module__", None) == "patsy.contrasts"
            or self.is_stateful(node)
            or (isinstance(callee, np.ufunc) and callee.signature is None)
            or any(callee is known for known in _ELEMENTWISE)
        )

    def _value(self, node: ast.AST) -> Any:
        """The value of a captured name, or of a module's attribute; None for anything else."""
        if isinstance(node, ast.Attribute) and isinstance(self._value(node.value), ModuleType):
            return getattr(self._value(node.value), node.attr, None)
        return self.captured.get(node.id) if isinstance(node, ast.Name) else None

    def _read(self, variable: Hashable) -> ast.expr:
        number = self.variables.setdefault(variable, len(self.variables))
        return call_of("_column", ast.Constant(number))

    def _variable(self, name: Hashable) -> ast.expr:
        if name in self._columns:
            return self._read(name)
        try:
            self.captured[name] = look_up(str(name), self._scope, called=False)
        except KeyError:
            raise RegcvError(no_such_column(name, self._columns, in_formula=True)) from None
        if str(name).isidentifier():
            return ast.Name(str(name), ast.Load())
        return call_of("_outside", ast.Constant(str(name)))

    def _quoted(self, node: ast.expr) -> Any:
        """The column's name inside Q()."""
        if isinstance(node, ast.Name) and isinstance(self._scope.get(node.id), str | int):
            self.captured[node.id] = self._scope[node.id]
            return self._scope[node.id]
        try:
            name = ast.literal_eval(node)
            hash(name)
        except (TypeError, ValueError):
            raise RegcvError('Q() takes a column\'s name in quotes, as in Q("my x").') from None
        return name

    def _capture_if(self, node: ast.expr, kind: type) -> bool:
        """If `node` is a name whose value is of type `kind`, store that value and return True."""
        if not isinstance(node, ast.Name) or node.id in self._local:
            return False
        try:
            value = look_up(node.id, self._scope, called=False)
        except KeyError:
            return False
        # A column `time` wins over the module of that name, unless the module is numpy or pandas.
        hidden = kind is ModuleType and node.id in self._columns and node.id not in ("np", "pd")
        if hidden or not isinstance(value, kind):
            return False
        self.captured[node.id] = value
        return True

    def _part_of_an_object(self, node: ast.expr) -> ast.expr | None:
        """Store the value of code such as `frame["y"]` or `fit.resid`, and return a node reading
        it.

        Returns None for any other code. Storing the whole object would put all of its data into
        every pickled result.
        """
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript | ast.Call):
            root = root.func if isinstance(root, ast.Call) else root.value
        if not isinstance(root, ast.Name) or root.id in self._columns or root.id in self._local:
            return None
        text = ast.unparse(node)
        if text in self._scope:  # an earlier translation of this code captured it
            if text in self._columns:
                return self._read(text)
            value = self._scope[text]
        else:
            owner = self._scope.get(root.id)
            if owner is None or callable(owner) or isinstance(owner, ModuleType):
                return None
            if getattr(owner, "ndim", None) == 1 or isinstance(owner, list | tuple | str):
                return None
            value = None
            with suppress(Exception):  # it fails again, with a message, when the factor is run
                value = self._constant(node, {})
            if not (hasattr(value, "__array__") or np.isscalar(value)):
                return None
        self.captured[text] = look_up(text, {text: value}, called=False)
        return call_of("_outside", ast.Constant(text))

    def _constant(self, node: ast.expr, used: dict[str, Any]) -> Any:
        """Evaluate code that reads no column, adding the names that it needs to `used`."""
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        for name in names - _bound_names(node):
            if name in self._columns or name in self._local:
                raise ValueError(f"{name} is a column")
            used[name] = look_up(name, self._scope, called=False)
        return eval(ast.unparse(node), dict(used))

    def _lag(self, call: ast.Call, direction: int) -> Lag:
        """Read a call of lag(), or of lead() if `direction` is -1."""
        code = ast.unparse(call)
        given = dict(zip(_LAG_PARAMETERS, call.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        complete = len(given) == len(call.args) + len(call.keywords) and "x" in given
        if not complete or given.keys() - _LAG_PARAMETERS:
            raise RegcvError(f"{code} must be written as {called_name(call)}(x, k, time, by=None).")
        given = {name: node for name, node in given.items() if ast.unparse(node) != "None"}
        time = self._argument(given["time"]) if "time" in given else None
        if time is None and self._time is not None:
            time = self._argument(ast.parse(spell(self._time), mode="eval").body)
        by = given.get("by")
        units = [] if by is None else by.elts if isinstance(by, ast.List | ast.Tuple) else [by]
        calendar = Calendar(time, tuple(map(self._argument, units)))
        periods = self._periods(code, given.get("k", ast.Constant(1)), direction)
        return Lag(code, self._argument(given.get("x", ast.Constant(None))), periods, calendar)

    def _periods(self, code: str, node: ast.expr, direction: int) -> int | tuple[int, ...]:
        used: dict[str, Any] = {}
        try:
            k = self._constant(node, used)
            listed = [k] if isinstance(k, int | np.integer) else list(k[: MAX_LAGS + 1])
        except (ArithmeticError, KeyError, IndexError, TypeError, ValueError):
            listed = []
        whole = all(isinstance(j, int | np.integer) and 0 <= j < 2**31 for j in listed)
        if not 0 < len(listed) <= MAX_LAGS or not whole:
            raise RegcvError(
                f"In {code}, the number of periods must be a whole number from 0, or a range of "
                f"at most {MAX_LAGS:,} of them. lag() looks back in time and lead() forward."
            )
        self.captured.update(used)
        periods = tuple(direction * int(j) for j in listed)
        return periods[0] if isinstance(k, int | np.integer) else periods

    def _argument(self, node: ast.expr) -> Argument:
        """Translate lag()'s `x`, `time` or `by`, each an expression or a column's quoted name."""
        quoted = isinstance(node, ast.Constant) and isinstance(node.value, str)
        code = spell(ast.literal_eval(node)) if quoted else ast.unparse(node)
        program = self._translate(code)
        if program.outer is not None:
            raise RegcvError(
                f"{code} is learned on each training set, so it cannot be lagged. Put the lag "
                "inside it, as in center(lag(x, 1))."
            )
        self.captured.update(program.scope)
        return Argument(code, program)


def call_of(function: str, *args: ast.expr) -> ast.Call:
    """The syntax tree of a call of the function that has this name."""
    return ast.Call(ast.Name(function, ast.Load()), list(args), [])


def called_name(node: ast.AST) -> str | None:
    """The last name of what a call calls, such as "log" for `np.log(x)`; None for other nodes."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _bound_names(tree: ast.expr) -> set[str]:
    """The names that lambdas and comprehensions define inside the code."""
    return {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    }


def _no_such_function(name: str) -> str:
    if name == "cbind":
        return "cbind() is R's. For a share write I(s / (s + f)), and pass the trials as weights=."
    instead = {"factor": "C", "ns": "cr"}.get(name, f"np.{name}" if hasattr(np, name) else None)
    remedy = f"Did you mean {instead}()?" if instead else "Define or import it before the call."
    return f"The formula calls {name}(), which is not known. {remedy}"
