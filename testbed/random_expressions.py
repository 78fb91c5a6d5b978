"""Random expressions, and what Python makes of them."""

import ast
import math
import operator

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Not: operator.not_,
    ast.And: lambda *values: all(values),
    ast.Or: lambda *values: any(values),
}
_FUNCTIONS = {"log": math.log, "sqrt": math.sqrt, "floor": math.floor}
_FUNCTIONS |= {"abs": abs, "min": min, "max": max}


def random_expression(random, depth=3):
    def inner():
        return random_expression(random, depth - 1)

    match random.randrange(8) if depth else 0:
        case 0:
            return random.choice(["a", "b", "c", "a", "b", "2", "0.5", "1e2"])
        case 1 | 2 | 3:
            return f"{inner()} {random.choice('+-*/%')} {inner()}"
        case 4:
            test = random.choice(["<", "<=", ">", ">=", "==", "!=", "and", "or"])
            return f"({inner()} {test} {inner()})"
        case 5:
            return f"({random.choice(['-', 'not '])}{inner()})"
        case 6:
            return f"{random.choice(['min', 'max'])}({inner()}, {inner()})"
    return f"{random.choice(['log', 'sqrt', 'floor', 'abs'])}({inner()})"


def reference_value(text, event):
    """By Python's own grammar; NaN if any part is missing or has no value."""

    def value(node):
        match node:
            case ast.Constant(number):
                return float(number)
            case ast.Name(name):
                return float(event[name])
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                found = _OPERATORS[type(op)](value(left), value(right))
            case ast.UnaryOp(op, operand):
                found = _OPERATORS[type(op)](value(operand))
            case ast.BoolOp(op, operands):
                found = _OPERATORS[type(op)](*map(value, operands))
            case ast.Call(ast.Name(name), arguments):
                found = _FUNCTIONS[name](*map(value, arguments))
        if not math.isfinite(found):
            raise OverflowError
        return float(found)

    try:
        return value(ast.parse(text, mode="eval").body)
    except (TypeError, ValueError, ArithmeticError):
        return math.nan
