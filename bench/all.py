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


def updated(page: str, printed: str) -> str:
    fresh = {table["title"]: table["rows"] for table in TABLE.finditer(printed)}

    def replacement(table: re.Match[str]) -> str:
        return f"### {table['title']}\n\n{table['prose']}{fresh.pop(table['title'], table['rows'])}"

    page = TABLE.sub(replacement, page)
    for title in fresh:
        print(f"{PAGE.name} has no heading {title!r}.", file=sys.stderr)
    return page


def main() -> None:
    named = re.findall(r"bench/(\w+)\.py", PAGE.read_text(encoding="utf-8"))
    for topic in sys.argv[1:] or dict.fromkeys(name for name in named if name != "all"):
        printed = subprocess.check_output([sys.executable, FOLDER / f"{topic}.py"], text=True)
        print(printed)
        PAGE.write_text(updated(PAGE.read_text(encoding="utf-8"), printed), encoding="utf-8")


if __name__ == "__main__":
    main()
