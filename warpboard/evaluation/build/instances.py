"""The template kernels that the host half uses. A build runs this file as a script.

python instances.py write KERNEL... < demangled symbols of the host half
python instances.py check KERNEL... < those, an empty line, then the device half's
"""

import re
import sys
from collections.abc import Collection, Iterable


def instances(symbols: Iterable[str], kernels: Collection[str]) -> list[tuple[str, str]]:
    """From the lines of `nm -C`, each instance's name and parameter list."""
    found = []
    for line in symbols:
        symbol = re.fullmatch(r"[0-9a-f]+ [TtWw] void ((?:\w+::)*(\w+)<.*\))", line.strip())
        if symbol and symbol[2] in kernels:
            start = _last_group(symbol[1])
            found.append((symbol[1][:start], symbol[1][start:]))
    return found


def _last_group(text: str) -> int:
    depth = 0
    for index in reversed(range(len(text))):
        depth += (text[index] == ")") - (text[index] == "(")
        if depth == 0:
            return index
    return 0


def main(action: str, *kernels: str) -> None:
    host, _, device = sys.stdin.read().partition("\n\n")
    wanted = instances(host.splitlines(), kernels)
    if action == "write":
        # Unlike an explicit instantiation, taking an address is allowed however often it is done.
        for index, (name, parameters) in enumerate(wanted):
            print(f"void (*warpboard_instance_{index}){parameters} = &{name};")
    elif missing := set(wanted) - set(instances(device.splitlines(), kernels)):
        sys.exit(f"the device half lacks {missing}")


if __name__ == "__main__":
    main(*sys.argv[1:])
