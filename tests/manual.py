"""The code blocks of the manual. As a script, this redraws the pictures that they make."""

import contextlib
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import chordwalk as cw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# The environment's own programs, such as chordwalk and cmake, even if it is not activated.
PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

_FILE_NAME = re.compile(r"# (\w+\.\w+)\n")
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    """(language, code) for each block of a page in one of these languages, in order."""
    found = _FENCE.findall(page.read_text(encoding="utf-8"))
    return [(language, code) for language, code in found if language in languages]


def prose(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))


def programs():
    """Each C++ block by a name for it. A block without a main is the body of one."""
    sources = {}
    for page in PAGES:
        for number, (_, code) in enumerate(blocks(page, "cpp")):
            if "int main(" not in code:
                includes, _, body = code.partition("\n\n")
                simulator = "double simulate(auto&&...) { static int n = 0; return ++n % 7; }"
                code = f"{includes}\n{simulator}\nint main() {{\n{body}}}\n"
            sources[f"{page.stem}_{number}"] = code
    return sources


def run_page(page, folder):
    """Follow a page from top to bottom, in an empty folder."""
    names = {"__name__": "__main__"}
    with contextlib.chdir(folder):
        for language, code in blocks(page, "python", "sh", "toml"):
            if file := _FILE_NAME.match(code):
                Path(file[1]).write_text(code, encoding="utf-8")
            elif language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif language == "sh" and page.name != "README.md":  # Those install, and run the tests.
                subprocess.run(["sh", "-ec", code], env=os.environ | {"PATH": PATH}, check=True)


def redraw():
    images = ROOT / "docs" / "images"
    with tempfile.TemporaryDirectory() as folder:
        for page in ROOT.glob("docs/tutorial-*.md"):
            run_page(page, folder)
        cw.study(ROOT / "examples/driver_assistance/study.toml", Path(folder, "study"))
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars"]
        for name, results, height, scale in (
            ("report", "results", 720, 1),
            ("study", "study", 950, 0.7),
        ):
            shot = [f"--window-size=1000,{height}", f"--force-device-scale-factor={scale}"]
            shot.append(f"--screenshot={name}.png")
            subprocess.run([*browser, *shot, f"{results}/report.html"], cwd=folder, check=True)
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, images)


if __name__ == "__main__":
    redraw()
