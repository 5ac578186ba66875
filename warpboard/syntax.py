"""`ast.parse`, safe beside other threads."""

import ast
import gc
import threading

_LOCK = threading.Lock()


def parse(source: str, filename: str = "<unknown>") -> ast.Module:
    """Python 3.11 fails with a SystemError if a second parse starts while a tree is being made.

    Only a garbage collection can let other code run at that moment, so none may happen.
    """
    with _LOCK:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source, filename)
        finally:
            if collecting:
                gc.enable()
