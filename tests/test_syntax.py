import ast
import gc

from warpboard import syntax


def test_a_collection_that_parses_does_not_break_a_parse():
    def meddle(*_):
        ast.parse("x = [[1]]")

    gc.callbacks.append(meddle)
    try:
        tree = syntax.parse("x = [[1, 2]]\n" * 5000)
    finally:
        gc.callbacks.remove(meddle)
    assert len(tree.body) == 5000
    assert gc.isenabled()
