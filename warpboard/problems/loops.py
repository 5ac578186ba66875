"""Whether a reference walks through its data in Python, which any kernel beats a thousandfold."""

import ast

from warpboard.problems.text import parse

_NOT_THE_REFERENCE = {"get_inputs", "get_init_inputs", "get_cost", "__init__"}
_READS_VALUES = {"item", "tolist"}


def loops_over_data(source: str) -> bool:
    """True for a loop whose length comes from an input; a loop over layers is not one."""
    tree = parse(source)
    return tree is not None and any(map(_loops, _reference_functions(tree)))


def _reference_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    """Every `forward`, and the functions that those use."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    reached = [function for function in functions if function.name == "forward"]
    for function in reached:  # grows as it goes
        used = (_names(function) | _attributes(function)) - _NOT_THE_REFERENCE
        reached += [other for other in functions if other.name in used and other not in reached]
    return reached


def _loops(function: ast.FunctionDef) -> bool:
    arguments = {argument.arg for argument in function.args.args} - {"self"}
    data = set(arguments)
    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and _names(node.value) & data:
            data |= {name for target in node.targets for name in _names(target)} - {"self"}
    for node in ast.walk(function):
        if isinstance(node, ast.For | ast.While) and _attributes(node) & _READS_VALUES:
            return True
        if isinstance(node, ast.For | ast.comprehension):
            counts = "range" in _names(node.iter) or _attributes(node.iter) & {"unbind", "tolist"}
            walks = isinstance(node.iter, ast.Name | ast.Call) and _names(node.iter) & arguments
            if walks or (counts and _names(node.iter) & data):
                return True
    return False


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _attributes(tree: ast.AST) -> set[str]:
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
