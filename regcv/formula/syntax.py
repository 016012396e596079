"""Translating the Python code of one factor into a `Program`, without looking at any row."""

import ast
from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import partial
from typing import Any

from regcv.errors import RegcvError
from regcv.formula.program import Program
from regcv.formula.resolver import Resolver, call_of, called_name
from regcv.formula.scope import BUILT_IN
from regcv.formula.table import Derived
from regcv.formula.values import C

_HANDLES_MISSING = frozenset(
    ["isna", "isnull", "notna", "notnull", "isnan", "isfinite", "nan_to_num", "fmax", "fmin"]
) | {"fillna", "ffill", "bfill", "interpolate", "combine_first"}
# Functions and methods whose result jumps at some value, so that the last digit matters.
_THRESHOLDS = frozenset(
    ["between", "eq", "ne", "gt", "ge", "lt", "le", "cut", "digitize", "searchsorted", "sign"]
) | {"floor", "ceil", "trunc", "round", "rint", "around", "heaviside", "equal", "not_equal"}
_THRESHOLDS |= {"greater", "greater_equal", "less", "less_equal"}
_MAKES_LABELS = ("astype", "isin", "map", "replace", "apply")
_BIT_OPERATORS = (ast.BitAnd, ast.BitOr, ast.RShift)
# these read a column as float64; keep float32; keep float32 and integers
_READERS = ("_column", "_single", "_exact")


def translate(
    code: str, columns: Collection[Hashable], scope: Mapping[str, Any], time: Hashable | None = None
) -> Program:
    """Translate the text of one expression into a `Program`, which can evaluate it on data.

    `time` names the variable that `lag()` and `lead()` use by default.
    """
    try:
        tree = ast.parse(code, mode="eval").body
    except SyntaxError as error:
        raise RegcvError(f"{code!r} is not a column or a Python expression: {error.msg}.") from None
    _refuse_r_syntax(code, tree)
    if any(c is not tree and isinstance(c.func, ast.Name) for c in _calls(tree, ["offset"])):
        raise RegcvError(f"In {code}, offset() must come outermost, as in offset(2 * x).")
    inner = partial(translate, columns=columns, scope=scope, time=time)
    names = Resolver(tree, columns, scope, time, inner)
    tree = names.visit(tree)
    variables = tuple(names.variables)
    elementwise = all(names.is_elementwise(node) for node in ast.walk(tree))

    handled = {i for call in _calls(tree, _HANDLES_MISSING) for i in _reads(call)}
    shifted = {i for call in _calls(tree, {"shift"}) for i in _reads(call)}
    required = tuple(v for i, v in enumerate(variables) if i not in handled | shifted)
    groupers = tuple(variables[i] for i in _groupers(tree))
    _keep_dtypes(tree, names)
    _guard_operands(tree, handled)

    splitter, outer, single = _Splitter(names), None, False
    if splitter.learns(tree):
        single = names.is_stateful(tree)
        outer = ast.unparse(splitter.visit(tree))
        single &= splitter.transforms == 1
    inputs = (ast.unparse(tree),) if outer is None else tuple(splitter.inputs)
    time = time if any(isinstance(variable, Derived) for variable in variables) else None
    return Program(
        variables,
        required,
        names.captured,
        inputs,
        outer,
        elementwise,
        single,
        groupers,
        time,
        code,
    )


class _Splitter(ast.NodeTransformer):
    """Splits an expression into its learned transforms and the `inputs` that they are given.

    For example, `center(np.log(x))` has the input `np.log(x)`, which is the same in every split.
    """

    def __init__(self, names: Resolver) -> None:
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
                return call_of("_input", ast.Constant(len(self.inputs) - 1))
        if not isinstance(node, ast.Call):
            return self.generic_visit(node)
        stateful = self._names.is_stateful(node)
        if isinstance(node.func, ast.Attribute):
            self.generic_visit(node.func)
        node.args = [self.visit(arg) for arg in node.args]  # type: ignore[misc]
        for keyword in node.keywords:
            self.generic_visit(keyword)
        if stateful:
            node.func = call_of("_learn", ast.Constant(self.transforms), node.func)
            self.transforms += 1
        return node


def _keep_dtypes(tree: ast.expr, names: Resolver) -> None:
    """Mark the columns whose own dtype matters. The others are read as float64.

    Arithmetic in float64 cannot overflow or lose digits. But integers that become labels or
    positions must stay integers, and a float32 that meets a threshold must stay a float32.
    """

    def read_as(reader: str, node: ast.AST, *, through: tuple[type, ...] | None = None) -> None:
        """Read the columns under `node` with `reader`, going only `through` these operators."""
        if isinstance(node, ast.Call) and (now := called_name(node)) in _READERS:
            node.func = ast.Name(max(reader, str(now), key=_READERS.index), ast.Load())
        elif through is None or (isinstance(node, ast.BinOp) and isinstance(node.op, through)):
            for child in ast.iter_child_nodes(node):
                read_as(reader, child, through=through)

    read_as("_exact", tree, through=())
    for node in ast.walk(tree):
        name = called_name(node)
        if isinstance(node, ast.Call) and (names.callee(node) is C or name == "Categorical"):
            for argument in node.args[:1]:
                read_as("_exact", argument)
        elif isinstance(node, ast.Subscript):
            read_as("_exact", node.slice)
        elif isinstance(node, ast.Attribute) and node.attr in _MAKES_LABELS:
            powers = any(isinstance(part, ast.Pow) for part in ast.walk(node))
            overflows = powers or node.attr == "apply"
            read_as("_single" if overflows else "_exact", node.value)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, _BIT_OPERATORS):
            read_as("_exact", node, through=_BIT_OPERATORS)
        elif isinstance(node, ast.Compare):
            read_as("_single", node)
            for operand in (node.left, *node.comparators):
                read_as("_exact", operand, through=())
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
            read_as("_single", node)
        elif isinstance(node, ast.Call):
            users_own = isinstance(node.func, ast.Name) and name not in BUILT_IN
            if name in _THRESHOLDS or (users_own and name in names.captured):
                read_as("_single", node)


def _guard_operands(tree: ast.expr, handled: set[int]) -> None:
    """Wrap operands so that sums count booleans as 0 and 1, and comparisons note missing values.

    A comparison is left alone if it reads one of the `handled` variables, whose missing values the
    code treats itself.
    """
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Compare) and not handled & _reads(node):
            node.left = call_of("_compared", node.left)
            node.comparators = [call_of("_compared", other) for other in node.comparators]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            node.left, node.right = call_of("_added", node.left), call_of("_added", node.right)


def _groupers(tree: ast.expr) -> list[int]:
    """The numbers of the variables that occur only as arguments of groupby()."""
    grouping = {
        read
        for call in _calls(tree, ["groupby"])
        for argument in (*call.args, *call.keywords)
        for read in _calls(argument, _READERS)
    }
    others = {i for read in _calls(tree, _READERS) if read not in grouping for i in _reads(read)}
    return sorted(_reads(tree) - others)


def _refuse_r_syntax(code: str, tree: ast.expr) -> None:
    """Refuse ^ and |, which would run in Python but not mean what they do in R."""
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


def _calls(tree: ast.AST, names: Collection[str]) -> Iterator[ast.Call]:
    """The calls under a node of the functions or methods that have one of these names."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and called_name(node) in names:
            yield node


def _reads(tree: ast.AST) -> set[int]:
    """Return the indices of the variables that the code under a node reads."""
    return {ast.literal_eval(call.args[0]) for call in _calls(tree, _READERS)}
