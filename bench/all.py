"""Run the benchmarks, and put their tables in docs/performance.md. `all.py gibbs` runs one.

A printed table replaces the one under the heading of the same words. The prose is left alone.
"""

import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "performance.md"
TABLE = re.compile(r"^### (?P<title>.+)\n\n(?P<prose>(?:(?![|#]).*\n)*)(?P<rows>(?:\|.*\n)+)", re.M)


def put_on_page(printed: str) -> list[str]:
    """Returns the titles of the tables that the page has no heading for."""
    fresh = {table["title"]: table["rows"] for table in TABLE.finditer(printed)}

    def replacement(table: re.Match[str]) -> str:
        return f"### {table['title']}\n\n{table['prose']}{fresh.pop(table['title'], table['rows'])}"

    PAGE.write_text(TABLE.sub(replacement, PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    return list(fresh)


def main() -> None:
    named = re.findall(r"`python bench/(\w+)\.py`", PAGE.read_text(encoding="utf-8"))
    faults = []
    for topic in sys.argv[1:] or dict.fromkeys(name for name in named if name != "all"):
        name, *arguments = topic.split()
        command = [sys.executable, FOLDER / f"{name}.py", *arguments]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        print(done.stdout, flush=True)
        faults += [f"The page has no heading {title!r}." for title in put_on_page(done.stdout)]
        if done.returncode:
            faults.append(f"{name}.py failed.")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
