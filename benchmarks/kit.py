"""What a kit saves on simulated network storage, beside a squashfs image and a copy to local disk.

It needs root, FUSE's headers and mksquashfs. Run it on an idle machine.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE

from interleaving import ENVIRONMENT, TOOL, paired_ratio, rounds

MIRROR = Path(__file__).parents[1] / "fixtures" / "libraries" / "slow_mirror.c"
# The exit is no part of a start.
LEAVE = "\nimport os, sys\nsys.stdout.flush()\nos._exit(0)"
# Each has its packages, and its program.
STACKS = {
    "torch": ("torch==2.13.0 numpy", "import torch\nprint(torch.relu(torch.arange(4.0) - 1))"),
    "analysis": (
        "pandas scikit-learn seaborn",
        "import pandas, seaborn, sklearn.ensemble\nprint(pandas.Series([1, 2]).sum())",
    ),
    "service": (
        "fastapi sqlalchemy boto3 openai",
        "import boto3, fastapi, openai, sqlalchemy.orm\nprint(fastapi.FastAPI().title)",
    ),
    "transformers": (
        "torch==2.13.0 transformers scikit-learn pandas pillow",
        "from transformers import pipeline\n"
        "name = 'distilbert/distilbert-base-uncased-finetuned-sst-2-english'\n"
        "print(pipeline('sentiment-analysis', model=name)('A quick start')[0]['label'])",
    ),
    "embeddings": (
        "torch==2.13.0 sentence-transformers",
        "from sentence_transformers import SentenceTransformer\n"
        "model = SentenceTransformer('sentence-transformers/all-MiniLM-L6-v2')\n"
        "print(model.encode('A quick start').shape)",
    ),
}
PARTS = ("slow", "together", "others", "warm", "lazy")
TOGETHER = 8

# The seconds, and the requests that were served.
Cost = tuple[float, int]


class Stack:
    """Its folder is what the slow mount mirrors, so the kit and the image are behind it too."""

    def __init__(self, name: str, home: Path, scratch: Path) -> None:
        packages, program = STACKS[name]
        self.home, self.scratch, self._program = home / name, scratch, program + LEAVE
        self.variables = dict(ENVIRONMENT)
        if not (self.home / "venv").exists():
            _call(sys.executable, "-m", "venv", self.home / "venv")
            _call(self.home / "venv/bin/pip", "install", "--quiet", *packages.split())
        self.start(self.home / "venv")  # This fetches any model.
        self.variables["HF_HUB_OFFLINE"] = "1"

    def make_kit(self, name: str, *options: str) -> dict[str, object]:
        python, began = self.home / "venv/bin/python", time.perf_counter()
        words = ["kit", "-o", str(self.home / name), "--json", "-", *options, f"--python={python}"]
        made = _call(*TOOL, *words, "-c", self._program, env=self.variables, cwd=self.scratch)
        return {**json.loads(made), "seconds": round(time.perf_counter() - began)}

    def start(self, venv: Path, kit: Path | None = None, count: int = 1) -> None:
        variables = self.variables | ({"PYTHONPATH": str(kit)} if kit else {})
        command = [str(venv / "bin/python"), "-c", self._program]
        processes = [
            subprocess.Popen(command, cwd=self.scratch, env=variables, stdout=DEVNULL, stderr=PIPE)
            for _ in range(count)
        ]
        for process in processes:
            said = process.communicate()[1]
            if process.returncode or b"importdiag:" in said:
                sys.exit(said.decode())

    def warm(self, kit: str | None) -> Cost:
        began = time.perf_counter()
        self.start(self.home / "venv", self.home / kit if kit else None)
        return time.perf_counter() - began, 0

    def cold(self, delay_us: int, way: Callable[[Path], object]) -> Cost:
        mount = self.scratch / "mount"
        mount.mkdir(exist_ok=True)
        variables = {"MIRRORED": str(self.home), "DELAY_US": str(delay_us), "CACHED": "1"}
        command = [str(self.scratch / "mirror"), "-f", "-o", "ro,max_threads=64", str(mount)]
        with subprocess.Popen(command, env=variables, stdout=PIPE, stderr=DEVNULL) as server:
            while f" {mount} " not in Path("/proc/self/mounts").read_text():
                if server.poll() is not None:
                    sys.exit("FUSE cannot be mounted here")
                time.sleep(0.01)
            with _unmounting(mount):
                began = time.perf_counter()
                way(mount)
                seconds = time.perf_counter() - began
            served = int(server.communicate()[0])
        shutil.rmtree(self.scratch / "venv", ignore_errors=True)
        return seconds, served

    def from_mount(self, kit: str | None, count: int, mount: Path) -> None:
        """A kit with a whole path is on the local disk."""
        self.start(mount / "venv", mount / kit if kit else None, count)

    def from_image(self, mount: Path) -> None:
        (inside := self.scratch / "image").mkdir(exist_ok=True)
        _call("mount", "-o", "loop,ro", mount / "venv.squashfs", inside)
        with _unmounting(inside):
            self.start(inside)

    def from_copy(self, mount: Path) -> None:
        _call("tar", "-xf", mount / "venv.tar", "-C", self.scratch)
        self.start(self.scratch / "venv")

    def make_archives(self) -> dict[str, object]:
        figures: dict[str, object] = {}
        for name, command in {
            "venv.squashfs": [
                "mksquashfs",
                "venv",
                "venv.squashfs",
                "-noappend",
                "-comp",
                "zstd",
                "-Xcompression-level",
                "3",
            ],
            "venv.tar": ["tar", "-cf", "venv.tar", "venv"],
        }.items():
            began = time.perf_counter()
            _call(*command, cwd=self.home)
            size = (self.home / name).stat().st_size
            figures[name] = {"seconds": round(time.perf_counter() - began), "mb": size >> 20}
        return figures


def _call(*words: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None) -> bytes:
    done = subprocess.run(words, env=env, cwd=cwd, capture_output=True)
    if done.returncode:
        sys.exit(os.fsdecode(done.stderr))
    return done.stdout


@contextmanager
def _unmounting(mount: Path) -> Iterator[None]:
    try:
        yield
    finally:
        _call("umount", "--lazy", mount)


def compare(ways: dict[str, Callable[[], Cost]], count: int) -> dict[str, object]:
    results = rounds(ways, count)
    plain = [seconds for seconds, _ in results["plain"]]
    figures: dict[str, object] = {}
    for name, costs in results.items():
        seconds, served = zip(*costs, strict=True)
        figures[name] = {
            "seconds": round(median(seconds), 2),
            "requests": round(median(served)),
            **paired_ratio(seconds, plain),
        }
    return figures


def measure(stack: Stack, parts: Sequence[str], count: int) -> Iterator[tuple[str, object]]:
    def cold_ways(delay_us: int, processes: int = 1) -> dict[str, Callable[[], Cost]]:
        kits = {"plain": None, "kit": "kit", "local kit": str(stack.home / "kit")}
        ways = {name: partial(stack.from_mount, kit, processes) for name, kit in kits.items()}
        return {name: partial(stack.cold, delay_us, way) for name, way in ways.items()}

    yield "kit", stack.make_kit("kit")
    if "slow" in parts:
        yield "0.2 ms", compare(cold_ways(200), count)
    ways = cold_ways(1000)
    if "others" in parts:
        yield "archives", stack.make_archives()
        ways["squashfs"] = partial(stack.cold, 1000, stack.from_image)
        ways["copy"] = partial(stack.cold, 1000, stack.from_copy)
    if {"slow", "others"} & {*parts}:
        yield "1 ms", compare(ways, count)
    if "together" in parts:
        yield f"1 ms, {TOGETHER} processes", compare(cold_ways(1000, TOGETHER), count)
    kits: dict[str, str | None] = {"plain": None, "kit": "kit"}
    if "lazy" in parts:
        yield "lazy kit", stack.make_kit("lazy", "--lazy")
        kits["lazy"] = "lazy"
    if {"warm", "lazy"} & {*parts}:
        yield (
            "warm",
            compare({name: partial(stack.warm, it) for name, it in kits.items()}, 3 * count),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stacks", nargs="*", default=list(STACKS), help=", ".join(STACKS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=5, help="warm starts get three times as many")
    parser.add_argument(
        "--home", type=Path, default=Path("build/bench/kit"), help="for the environments"
    )
    parser.add_argument("--output", type=Path, default=Path("kit.json"))
    options = parser.parse_args()
    figures: dict[str, dict[str, object]] = {name: {} for name in options.stacks}
    with tempfile.TemporaryDirectory() as scratch:
        _call("cc", "-O2", MIRROR, "-o", f"{scratch}/mirror", "-lfuse3")
        for name in options.stacks:
            stack = Stack(name, options.home.resolve(), Path(scratch))
            for part, result in measure(stack, options.parts, options.rounds):
                figures[name][part] = result
                print(name, part, json.dumps(result), flush=True)
    options.output.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
