"""Whether real packages print, warn and import the same with a kit as without."""

from __future__ import annotations

import argparse
import difflib
import subprocess
import sys
import tempfile

from interleaving import ENVIRONMENT, TOOL

# Its last line says how many cache files it opened, which tells whether the kit was used.
PROGRAM = """
import sys
opened = []
sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
import {module}
for name, module in list(sys.modules.items()):
    spec = vars(module).get("__spec__") if type(module) is type(sys) else None
    print(name, spec and (spec.origin, spec.cached, type(spec.loader)))
print(sys.path, [getattr(it, "__name__", type(it)) for it in sys.meta_path])
print(sum(path.endswith(".pyc") for path in opened))
"""


def observed(python: str, program: str, kit: str | None) -> tuple[list[str], int]:
    variables = ENVIRONMENT | {"PYTHONHASHSEED": "0"} | ({"PYTHONPATH": kit} if kit else {})
    command = [python, "-W", "always", "-c", program]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    *printed, caches = done.stdout.splitlines()
    return [*printed, *done.stderr.splitlines()], int(caches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has the packages")
    parser.add_argument("modules", nargs="+")
    options, different = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as kit:
        for module in options.modules:
            program = PROGRAM.format(module=module)
            # So short a budget leaves no time for the timed pairs.
            words = ["kit", "-o", kit, "--budget", "0.001", "--python", options.python]
            subprocess.run(
                [*TOOL, *words, "-c", program], env=ENVIRONMENT, capture_output=True, check=True
            )
            plain, before = observed(options.python, program, None)
            with_kit, after = observed(options.python, program, kit)
            changes = list(difflib.unified_diff(plain, with_kit, n=0, lineterm=""))
            different += bool(changes)
            verdict = "differs" if changes else "same"
            print(
                f"{module}: {verdict}; {before} cache files, then {after}",
                *changes[2:8],
                sep="\n  ",
                flush=True,
            )
    sys.exit(bool(different))


if __name__ == "__main__":
    main()
