"""Made-up runs of programs whose source files really exist, so that they can be read."""

import textwrap
import time

from made_up_runs import MadeUpRun, screen_of
from stage import Result

from importdiag.measuring import analyse
from importdiag.model.recording import SearchPath


class MadeUpProject(MadeUpRun):
    """Its own files are in one folder, and its dependencies in an environment beside that."""

    def __init__(self, folder):
        self.root, self.site = folder / "project", folder / "venv/lib/python3.11/site-packages"
        path = SearchPath([str(self.root), str(self.site)])
        super().__init__(folder=str(self.root), search_path=path, python_version="3.11.7")

    def write(self, name, text="", folder=None):
        path = (folder or self.root) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return str(path)

    def install(self, package, text="", distribution=None, version="1.2"):
        name = f"{package}/__init__.py"
        self.write(
            f"{distribution or package}-{version}.dist-info/RECORD", f"{name},,\n", self.site
        )
        return self.write(name, text, self.site)

    def own_module(self, name, text="", **details):
        return self.importing(
            name, origin=self.write(f"{name.replace('.', '/')}.py", text), **details
        )

    def imports_heavy(self, package, ms=300, **details):
        """A dependency that is slow for no one reason."""
        with self.importing(package, origin=self.install(package), **details):
            for number in range(ms // 5):
                with self.importing(
                    f"{package}.m{number}", origin=f"{self.site}/{package}/m{number}.py"
                ):
                    self.computes(5)

    def analysed(self, status="ok", **facts):
        recording = self.recording(status, **facts)
        recording.launched = time.perf_counter_ns()
        report = analyse(recording).report
        return Result(report, recording, out=screen_of(report))
