"""A program with one planted cost of each main kind, for the tests of recordings."""

# In the order in which they note their times.
PLANTED = ("code", "sleep", "extension init", "constructor", "link", "walk", "child")
SYMBOLS_TO_RELOCATE = 150_000


def write_sample_program(stage, tree):
    """Gives the words that measure it."""
    stage.write("outer.py", "import inner")
    stage.write("inner.py", "import burner, stopwatch\nwith stopwatch.timed():\n burner.burn(0.3)")
    stage.write("naps.py", "import stopwatch, time\nwith stopwatch.timed():\n time.sleep(0.3)")
    stage.write("child.py", "import time\ntime.sleep(0.3)")
    stage.compile("slow_init.c", output="slow_init.so")
    stage.compile("registry.c")
    stage.compile("walkers.c")
    links = build_slow_links(stage)
    stage.write(
        "app.py",
        f"""
        import ctypes, subprocess, sys, stopwatch
        import outer
        import naps
        import slow_init
        ctypes.CDLL("./libregistry.so")
        with stopwatch.timed():
            [ctypes.CDLL(path) for path in {links}]
        ctypes.CDLL("./libwalkers.so").with_nftw(b"{tree}")
        with stopwatch.timed():
            subprocess.run([sys.executable, "-c", "import child", "--key", "hunter2"])
        """,
    )
    return ("app",)


def build_slow_links(stage):
    """Gives the paths of libraries that take long to relocate, and run nothing."""
    names = [f"a_rather_long_function_name_{number}" for number in range(SYMBOLS_TO_RELOCATE)]
    definition = ".globl {0}\n.size {0}, 1\n{0}: .byte 0\n"
    stage.write("many.s", "".join(map(definition.format, names)))
    stage.write("uses.s", ".data\n" + "".join(f".quad {name}\n" for name in names))
    stack = "-Wl,-z,noexecstack"
    stage.compile("many.s", stack)
    library = stage.compile("uses.s", stack, "-L.", "-lmany", "-Wl,-rpath,$ORIGIN")
    copies = [f"./libuses{copy}.so" for copy in range(5)]
    for copy in copies:
        (stage.folder / copy).write_bytes(library.read_bytes())
    return copies


def plant_tree(root):
    """1,640 folders and 49,640 entries."""
    for number in range(1600):
        folder = root / f"group{number % 40}" / f"item{number}"
        folder.mkdir(parents=True)
        for index in range(30):
            (folder / f"{index}.dat").touch()
    return root
