"""The code blocks of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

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
                simulator = "double simulate() { static int runs = 0; return ++runs % 7; }"
                code = f"{includes}\n{simulator}\nint main() {{\n{body}}}\n"
            sources[f"{page.stem}_{number}"] = code
    return sources
