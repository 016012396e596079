"""What the Python code of one factor reads, and how it is to be run.

A factor such as `bs(np.log(x), df=5)` has two parts. Its *inputs* (`np.log(x)`) learn nothing, so
they are evaluated once and decide which rows are missing. The *outer* code (`bs(·, df=5)`) holds
the stateful transforms, and runs again for each training set. Both are rewritten to call hooks:

    _column(i)     variable i, with numbers as float64
    _exact(i)      the same with integers kept, where they are labels or positions
    _compared(v)   an operand of a comparison, whose missing values would pass for False
    _added(v)      an operand of + or -, where numpy would take booleans as logic
    _input(j)      input j
    _learn(k, f)   stateful transform number k
"""

import ast
import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from regcv.errors import RegcvError
from regcv.formula.naming import no_such_column
from regcv.formula.scope import Captured, look_up, own_version
from regcv.formula.values import C

_HANDLES_MISSING = frozenset(
    ["isna", "isnull", "notna", "notnull", "isnan", "isfinite", "nan_to_num", "fmax", "fmin"]
) | {"fillna", "ffill", "bfill", "interpolate", "combine_first"}
_ELEMENTWISE = (C, patsy.builtins.I, abs, np.where, np.clip, np.round)
_LABEL_OPERATORS = (ast.Add, ast.Sub, ast.FloorDiv, ast.Mod)
_BIT_OPERATORS = (ast.BitAnd, ast.BitOr, ast.RShift)
_ONE_VARIABLE = re.compile(r"_exact\(0\)|C\(_exact\(0\)(, .*)?\)")
_HOOKS = ("_column", "_exact", "_compared", "_added", "_input", "_learn")


@dataclass(frozen=True)
class Program:
    """One factor's code, ready to run."""

    variables: tuple[Hashable, ...]  # the columns it reads
    required: tuple[Hashable, ...]  # those whose missing values make the row missing
    scope: Captured  # every other name it uses
    inputs: tuple[str, ...] = ("_exact(0)",)
    outer: str | None = None  # None where nothing is learned
    elementwise: bool = True  # known to read no row but its own; False means "not known"
    single_call: bool = False  # the outer code is one transform and nothing more

    @property
    def is_column(self) -> bool:
        """Whether the code gives one variable as it is, perhaps inside C()."""
        return self.outer is None and bool(_ONE_VARIABLE.fullmatch(self.inputs[0]))


def translate(code: str, columns: Collection[Hashable], scope: Mapping[str, Any]) -> Program:
    try:
        tree = ast.parse(code, mode="eval").body
    except SyntaxError as error:
        raise RegcvError(f"{code!r} is not a column or a Python expression: {error.msg}.") from None
    _refuse_r_syntax(code, tree)
    if any(
        call is not tree and isinstance(call.func, ast.Name) for call in _calls(tree, ["offset"])
    ):
        raise RegcvError(f"In {code}, offset() must come outermost, as in offset(2 * x).")
    names = _Resolver(tree, columns, scope)
    tree = names.visit(tree)
    variables = tuple(names.variables)
    elementwise = all(names.is_elementwise(node) for node in ast.walk(tree))

    handled = {i for call in _calls(tree, _HANDLES_MISSING) for i in _reads(call)}
    shifted = {i for call in _calls(tree, {"shift"}) for i in _reads(call)}
    required = tuple(v for i, v in enumerate(variables) if i not in handled | shifted)
    _keep_integers(tree, names)
    _guard_operands(tree, handled)

    splitter = _Splitter(names)
    if not splitter.learns(tree):
        inputs = (ast.unparse(tree),)
        return Program(variables, required, names.captured, inputs, None, elementwise)
    single = names.is_stateful(tree)
    outer = ast.unparse(splitter.visit(tree))
    single &= splitter.transforms == 1
    inputs_ = tuple(splitter.inputs)
    return Program(variables, required, names.captured, inputs_, outer, elementwise, single)


class _Resolver(ast.NodeTransformer):
    """Turns each column into a hook, and captures every other name."""

    def __init__(self, tree: ast.expr, columns: Collection[Hashable], scope: Mapping[str, Any]):
        self.variables: dict[Hashable, int] = {}
        self.captured = Captured()
        self._columns, self._scope = columns, scope
        self._local = {
            node.arg if isinstance(node, ast.arg) else node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        }

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self._local else self._variable(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        # np.log(x) still works beside a column named np.
        if self._capture_if(node.value, ModuleType):
            return node
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if not isinstance(node.func, ast.Name) or node.func.id in self._local:
            node.func = self.visit(node.func)
        elif node.func.id == "Q" and len(node.args) == 1:
            return self._variable(self._quoted(node.args[0]))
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
        """The function that a call names, or None if only running it would tell."""
        return own_version(self._value(node.func)) if isinstance(node, ast.Call) else None

    def is_stateful(self, node: ast.AST) -> bool:
        return hasattr(self.callee(node), "__patsy_stateful_transform__")

    def is_elementwise(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):  # a Series from elsewhere would be matched by its index
            return not isinstance(self._value(node), pd.Series | pd.DataFrame)
        if isinstance(node, ast.Attribute):
            value = self._value(node)
            return callable(value) or isinstance(value, ModuleType | float)
        if not isinstance(node, ast.Call):
            return not isinstance(node, ast.Subscript | ast.MatMult | ast.comprehension)
        callee = self.callee(node)
        return (
            _hook(node) is not None
            or getattr(callee, "__module__", None) == "patsy.contrasts"
            or self.is_stateful(node)
            or (isinstance(callee, np.ufunc) and callee.signature is None)
            or any(callee is known for known in _ELEMENTWISE)
        )

    def _value(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute) and isinstance(self._value(node.value), ModuleType):
            return getattr(self._value(node.value), node.attr, None)
        return self.captured.get(node.id) if isinstance(node, ast.Name) else None

    def _variable(self, name: Hashable) -> ast.expr:
        if name in self._columns:
            index = self.variables.setdefault(name, len(self.variables))
            return _call("_column", ast.Constant(index))
        try:
            self.captured[name] = look_up(str(name), self._scope, called=False)
        except KeyError:
            raise RegcvError(no_such_column(name, self._columns, in_formula=True)) from None
        return ast.Name(str(name), ast.Load())

    def _quoted(self, node: ast.expr) -> Any:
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


class _Splitter(ast.NodeTransformer):
    """Takes the largest parts that read data and learn nothing out as inputs."""

    def __init__(self, names: _Resolver) -> None:
        self.inputs: list[str] = []
        self.transforms = 0
        self._names = names

    def learns(self, node: ast.AST) -> bool:
        return any(self._names.is_stateful(part) for part in ast.walk(node))

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr) and not self.learns(node):
            if not _reads(node):
                return node
            if not isinstance(node, ast.List | ast.Tuple | ast.Starred):
                self.inputs.append(ast.unparse(node))
                return _call("_input", ast.Constant(len(self.inputs) - 1))
        if not isinstance(node, ast.Call):
            return self.generic_visit(node)
        stateful = self._names.is_stateful(node)
        if isinstance(node.func, ast.Attribute):
            self.generic_visit(node.func)
        node.args = [self.visit(arg) for arg in node.args]  # type: ignore[misc]
        for keyword in node.keywords:
            self.generic_visit(keyword)
        if stateful:
            node.func = _call("_learn", ast.Constant(self.transforms), node.func)
            self.transforms += 1
        return node


def _keep_integers(tree: ast.expr, names: _Resolver) -> None:
    def keep(node: ast.AST, through: tuple[type, ...] = ()) -> None:
        if isinstance(node, ast.Call) and _hook(node) == "_column":
            node.func = ast.Name("_exact", ast.Load())
        elif isinstance(node, ast.BinOp) and isinstance(node.op, through):
            keep(node.left, through)
            keep(node.right, through)

    keep(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and names.callee(node) is C and node.args:
            keep(node.args[0], _LABEL_OPERATORS)
        elif isinstance(node, ast.Subscript):
            keep(node.slice, _LABEL_OPERATORS)
        elif isinstance(node, ast.Attribute) and node.attr in ("astype", "isin"):
            keep(node.value)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, _BIT_OPERATORS):
            keep(node, _BIT_OPERATORS)
        elif isinstance(node, ast.Compare):
            keep(node.left)


def _guard_operands(tree: ast.expr, handled: set[int]) -> None:
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Compare) and not handled & _reads(node):
            node.left = _call("_compared", node.left)
            node.comparators = [_call("_compared", other) for other in node.comparators]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            node.left, node.right = _call("_added", node.left), _call("_added", node.right)


def _refuse_r_syntax(code: str, tree: ast.expr) -> None:
    for node in ast.walk(tree):
        if not isinstance(node, ast.BinOp):
            continue
        if isinstance(node.op, ast.BitXor) and (
            node is tree or not isinstance(node.right, ast.Compare)
        ):
            power = ast.unparse(ast.BinOp(node.left, ast.Pow(), node.right)).replace(" ** ", "**")
            raise RegcvError(
                f"In {code}, ^ is Python's exclusive or. For a power write I({power})."
            )
        if isinstance(node.op, ast.BitOr) and node is tree:
            raise RegcvError(
                f"In {code}, | is Python's or. For fixed effects pass absorb=; for logic write "
                f"I({code})."
            )


def _no_such_function(name: str) -> str:
    instead = {"factor": "C", "ns": "cr"}.get(name, f"np.{name}" if hasattr(np, name) else None)
    remedy = f"Did you mean {instead}()?" if instead else "Define or import it before the call."
    return f"The formula calls {name}(), which is not known. {remedy}"


def _call(hook: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(hook, ast.Load()), list(args), [])


def _hook(node: ast.AST) -> str | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _HOOKS:
        return node.func.id
    return None


def _calls(tree: ast.AST, names: Collection[str]) -> Iterator[ast.Call]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            if name in names:
                yield node


def _reads(tree: ast.AST) -> set[int]:
    """The numbers of the variables under a node."""
    return {ast.literal_eval(call.args[0]) for call in _calls(tree, ("_column", "_exact"))}
