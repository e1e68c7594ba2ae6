"""Rewrites a function that builds a list with `append`, so that no object changes in it.

    found = []                         for word in line.split():
    for word in line.split():    ->        yield word
        found.append(word)             found = <all that was yielded>
    return found                       return found

Nothing else may use the list until its last `append`, so no other name can see it grow.
"""

import ast
from copy import deepcopy


class Gather(ast.stmt):
    """Assigns to the variable `name` a list of all that was yielded."""

    name: str


def without_appends(body: list[ast.stmt]) -> list[ast.stmt]:
    """The body of a function that does not yield, rewritten if it builds one list in this way."""
    for first, statement in enumerate(body):
        match statement:
            case ast.Assign([ast.Name(name)], ast.List([])):
                rest = deepcopy(body[first + 1 :])
                appends = [_appends(each, name) for each in rest]
                count = max((n + 1 for n, found in enumerate(appends) if found), default=0)
                uses = (node for each in rest[:count] for node in ast.walk(each))
                named = sum(isinstance(node, ast.Name) and node.id == name for node in uses)
                if not count or named != sum(map(len, appends)):
                    continue
                for node, item in (pair for found in appends for pair in found):
                    node.value = ast.Yield(item)
                gather = ast.copy_location(Gather(), statement)
                gather.name = name
                return [*body[: first + 1], *rest[:count], gather, *rest[count:]]
    return body


def _appends(statement: ast.stmt, name: str) -> list[tuple[ast.Expr, ast.expr]]:
    found = []
    for node in ast.walk(statement):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(holder), "append"), [item], [])):
                # A comprehension cannot hold a statement, so the name is the function's own.
                found += [(node, item)] * (holder == name)
    return found
