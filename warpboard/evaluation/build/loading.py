"""What `load_inline` does after its build. This runs in the candidate's process."""

import importlib.machinery
import importlib.util
from pathlib import Path
from types import ModuleType

from warpboard.evaluation.build.extension import Extension

_libraries: dict[str, list[Path]] = {}


def load_library(extension: Extension, module: str, library: Path) -> ModuleType | str:
    import torch  # the library finds torch's own by their being loaded already

    if not extension.is_python_module:
        torch.ops.load_library(str(library))
        return str(library)
    # pybind11 remembers modules by name, and Python looks for PyInit_ by the name's last part.
    namesakes = _libraries.setdefault(module, [])
    if library not in namesakes:
        namesakes.append(library)
    version = namesakes.index(library)
    name = f"v{version}.{module}" if version else module
    loader = importlib.machinery.ExtensionFileLoader(name, str(library))
    spec = importlib.machinery.ModuleSpec(name, loader, origin=str(library))
    spec.has_location = True
    loaded = importlib.util.module_from_spec(spec)
    loader.exec_module(loaded)
    return loaded
