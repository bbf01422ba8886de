"""For tests that a program does under the tool what it does alone."""

import subprocess

from stage import FIXTURES


def run_unchanged(stage, source, *options):
    """The program must succeed alone, or both runs could fail alike."""
    stage.write("app.py", source)
    plain = stage.plain("app.py")
    assert plain.returncode == 0, plain.stderr
    result = stage.run(*options, "--timeout", "120", "--", stage.python, "app.py", bytecode=False)
    printed = result.out[: len(plain.stdout)]
    assert (printed, result.err, result.report.exit_code) == (plain.stdout, plain.stderr, 0)
    result.printed = printed
    return result


def build_program(stage, name, source, *flags):
    """`source` is C, or the name of a file in fixtures/libraries. Returns whether it was built."""
    is_file = source.endswith(".c")
    path = FIXTURES / "libraries" / source if is_file else stage.write(f"{name}.c", source)
    command = ["cc", "-D_GNU_SOURCE", path, "-o", name, *flags]
    return not subprocess.run(command, cwd=stage.folder, capture_output=True).returncode
