"""Formulas over a robot's channels, such as `max(bump) > 0.5`: cumulants, stopping conditions and rewards.

A formula is parsed, never executed. All of a set become one program for a small stack machine, so that thousands cost
microseconds.
"""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from critter.robot import limits
from critter.robot.errors import CritterError, suggest
from critter.robot.kernels import inlined, kernel
from critter.robot.spec import Spec

(_NUMBER, _READ, _EARLIER, _SECONDS, _END, _ABS, _SQRT, _EXP, _LOG, _SIN, _COS, _NOT) = range(12)
(_ADD, _SUB, _MUL, _DIV, _POW, _MIN, _MAX, _LESS, _AT_MOST, _EQUAL, _AND, _OR, _WRAP) = range(12, 25)
_OF_ONE = {"abs": _ABS, "sqrt": _SQRT, "exp": _EXP, "log": _LOG, "sin": _SIN, "cos": _COS}
_OF_MANY = {"min": _MIN, "max": _MAX, "sum": _ADD, "mean": _ADD}
_OF_TIME = "change", "rate"
_OPERATORS: dict[type, tuple[int, ...]] = {
    ast.Add: (_ADD,),
    ast.Sub: (_SUB,),
    ast.Mult: (_MUL,),
    ast.Div: (_DIV,),
    ast.Pow: (_POW,),
    ast.And: (_AND,),
    ast.Or: (_OR,),
    ast.Lt: (_LESS,),
    ast.LtE: (_AT_MOST,),
    ast.Gt: (_AT_MOST, _NOT),
    ast.GtE: (_LESS, _NOT),
    ast.Eq: (_EQUAL,),
    ast.NotEq: (_EQUAL, _NOT),
}
_Code = Iterator[tuple[int, float]]


class Formulas:
    """A name is a channel, `action.NAME`, or a kind of channel, which alone means the largest of that kind.

    There are `+ - * / **`, comparisons, `and`, `or`, `not`; `abs`, `sqrt`, `exp`, `log`, `sin`, `cos`; `min`, `max`,
    `sum`, `mean`, which take kinds too; and `change(x)` and `rate(x)`, since the earlier readings. True is 1. A result
    that depends on a missing reading, or is not finite, is NaN.
    """

    def __init__(self, texts: Sequence[str | float], spec: Spec) -> None:
        self._spec = spec
        self._columns = {channel.name: i for i, channel in enumerate(spec.channels)}
        self._columns |= {f"action.{a.name}": len(spec.channels) + i for i, a in enumerate(spec.actions)}
        programs = {text: self._compile(str(text)) for text in dict.fromkeys(texts)}
        places = {text: i for i, text in enumerate(programs)}
        self._places = np.array([places[text] for text in texts], int)
        code = np.array([step for program in programs.values() for step in program]).reshape(-1, 2)
        self._program = code[:, 0].astype(np.int64), code[:, 1].copy(), len(programs)
        self._reads = [sorted({int(i) for op, i in programs[text] if op in (_READ, _EARLIER)}) for text in texts]
        self(np.zeros(len(spec.channels)), spec.action())  # compiles the kernel

    @classmethod
    def of_action(cls, parts: Mapping[str, float | str], spec: Spec) -> "Formulas":
        """One for each action. One that is not named is zero or, if it is a joint's goal, stays as it is."""
        for name in parts:
            spec.action_index(name)
        return cls([parts.get(a.name, f"action.{a.name}" if spec.holds else 0) for a in spec.actions], spec)

    def channels(self, i: int) -> list[int]:
        """Those that a formula reads."""
        return [column for column in self._reads[i] if column < len(self._spec.channels)]

    def __call__(
        self, values: np.ndarray, action: np.ndarray, earlier: np.ndarray | None = None, seconds: float = 1.0
    ) -> np.ndarray:
        """A result for each formula, or a row of them for each row of `values` and `action`.

        `earlier` is the readings of `seconds` before the first row. Each later row is as long after the last.
        """
        rows = np.concatenate([values, action], axis=-1, dtype=float).reshape(-1, len(self._columns))
        before = rows[:1].copy()
        before[:, : len(self._spec.channels)] = np.nan if earlier is None else earlier
        results = _evaluate(*self._program, np.concatenate([before, rows]), float(seconds))[:, self._places]
        return results if np.ndim(values) > 1 else results[0]

    def _compile(self, text: str) -> list[tuple[int, float]]:
        try:
            if len(text) > limits.FORMULA_LETTERS:
                raise CritterError(f"It is over the limit of {limits.FORMULA_LETTERS} letters.")
            return [*self._code(ast.parse(text.strip(), mode="eval").body, _READ), (_END, 0)]
        except (SyntaxError, ValueError, OverflowError, RecursionError):
            raise CritterError(f"Cannot read the formula '{text:.80}'. One is like: light_0 - 2 * abs(gyro).") from None
        except CritterError as error:
            raise CritterError(f"In the formula '{text:.80}': {error}") from None

    def _code(self, node: ast.expr, read: int) -> _Code:
        match node:
            case ast.Constant(int() | float() as number):
                yield _NUMBER, float(number)
            case ast.Name() | ast.Attribute():
                yield from self._fold(self._terms([node], read), _MAX)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                yield from (*self._code(operand, read), (_NUMBER, -1 if type(sign) is ast.USub else 1), (_MUL, 0))
            case ast.UnaryOp(ast.Not(), operand):
                yield from (*self._code(operand, read), (_NOT, 0))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
                type(operator) in _OPERATORS
            ):
                yield from (*self._code(left, read), *self._code(right, read))
                yield from ((op, 0) for op in _OPERATORS[type(operator)])
            case ast.Compare(left, [_, _, *_] as operators, rights):
                links = zip([left, *rights], operators, rights, strict=False)
                yield from self._code(ast.BoolOp(ast.And(), [ast.Compare(a, [op], [b]) for a, op, b in links]), read)
            case ast.BoolOp(operator, operands):
                yield from self._fold([self._code(each, read) for each in operands], _OPERATORS[type(operator)][0])
            case ast.Call(ast.Name(name), [_, *_] as arguments, []):
                yield from self._call(name, arguments, read)
            case _:
                raise CritterError(f"'{ast.unparse(node):.40}' is not something that a formula can have.")

    def _call(self, name: str, arguments: list[ast.expr], read: int) -> _Code:
        if name in _OF_MANY:
            terms = self._terms(arguments, read)
            yield from self._fold(terms, _OF_MANY[name])
            yield from [(_NUMBER, len(terms)), (_DIV, 0)] * (name == "mean")
        elif name not in (*_OF_ONE, *_OF_TIME):
            raise CritterError(f"There is no function '{name}'. {suggest(name, (*_OF_ONE, *_OF_MANY, *_OF_TIME))}")
        elif len(arguments) != 1:
            raise CritterError(f"'{name}' takes one argument.")
        elif name in _OF_ONE:
            yield from (*self._code(arguments[0], read), (_OF_ONE[name], 0))
        elif read == _EARLIER:
            raise CritterError("'change' and 'rate' cannot be inside one another.")
        else:
            yield from (*self._code(arguments[0], read), *self._code(arguments[0], _EARLIER), (_SUB, 0))
            yield from [(_SECONDS, 0), (_DIV, 0)] * (name == "rate")

    def _terms(self, nodes: Sequence[ast.expr], read: int) -> list[_Code]:
        """The code of each, where a kind stands for all of its channels."""
        terms: list[_Code] = []
        for node in nodes:
            if not isinstance(node, ast.Name | ast.Attribute):
                terms.append(self._code(node, read))
                continue
            name, spec = ast.unparse(node), self._spec
            if not (columns := [self._columns[name]] if name in self._columns else spec.of_kind(name)):
                known = [*self._columns, *dict.fromkeys(channel.kind for channel in spec.channels if channel.kind)]
                raise CritterError(
                    f"'{spec.name}' has no channel, or kind of channel, '{name}'. {suggest(name, known)}"
                )
            terms += [self._read(column, read) for column in columns]
        return terms

    def _read(self, column: int, read: int) -> _Code:
        """The earlier reading of a channel that wraps is taken the short way round from the present one."""
        yield read, column
        if read == _EARLIER and column < len(channels := self._spec.channels) and channels[column].wraps:
            span = channels[column].high - channels[column].low
            yield from ((_READ, column), (_SUB, 0), (_NUMBER, span), (_WRAP, 0), (_READ, column), (_ADD, 0))

    @staticmethod
    def _fold(terms: Sequence[_Code], op: int) -> _Code:
        yield from terms[0]
        for term in terms[1:]:
            yield from (*term, (op, 0))


@inlined
def _of_one(op: int, a: float) -> float:
    if op == _ABS:
        return abs(a)
    if op == _NOT:
        return a if math.isnan(a) else 1.0 * (a == 0)
    if op == _SQRT:
        return np.sqrt(a)
    if op == _EXP:
        return np.exp(a)
    if op == _LOG:
        return np.log(a)
    return np.sin(a) if op == _SIN else np.cos(a)


@inlined
def _of_two(op: int, a: float, b: float) -> float:
    if math.isnan(a) or math.isnan(b):
        return math.nan
    if op in (_ADD, _SUB):
        return a + b if op == _ADD else a - b
    if op == _MUL:
        return a * b
    if op == _DIV:
        return a / b if b else math.nan
    if op == _WRAP:
        return a - b * np.rint(a / b)
    if op == _POW:
        return np.power(a, b)
    if op in (_MIN, _MAX):
        return min(a, b) if op == _MIN else max(a, b)
    if op in (_AND, _OR):
        return 1.0 * ((a != 0 and b != 0) if op == _AND else (a != 0 or b != 0))
    return 1.0 * ((a < b and op != _EQUAL) or (a == b and op != _LESS))


@kernel
def _evaluate(ops: np.ndarray, arguments: np.ndarray, count: int, rows: np.ndarray, seconds: float) -> np.ndarray:
    """The first row is only there to be earlier than the second."""
    results, stack = np.empty((len(rows) - 1, count)), np.empty(len(ops) + 1)
    for t in range(1, len(rows)):
        top = done = 0
        for k, op in enumerate(ops):
            if op < _END:
                top += 1
                if op in (_READ, _EARLIER):
                    stack[top] = rows[t - (op == _EARLIER), int(arguments[k])]
                else:
                    stack[top] = arguments[k] if op == _NUMBER else seconds
            elif op == _END:
                results[t - 1, done] = stack[top] if math.isfinite(stack[top]) else math.nan
                top, done = 0, done + 1
            elif op < _ADD:
                stack[top] = _of_one(op, stack[top])
            else:
                top -= 1
                stack[top] = _of_two(op, stack[top], stack[top + 1])
    return results
