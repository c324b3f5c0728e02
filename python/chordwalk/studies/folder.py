"""A study's output folder."""

import json
from pathlib import Path

from chordwalk.errors import InvalidFile, listing
from chordwalk.files import check_writable, replacing
from chordwalk.formats.output import write_table
from chordwalk.pages.sections import write_page
from chordwalk.studies.result import Study

JOURNAL = "journal.sqlite"
RUNS = "runs.csv"
SEARCH_RUNS = "search_runs.csv"
SUMMARY = "summary.json"
PAGE = "report.html"
_RESULTS = (RUNS, SEARCH_RUNS, SUMMARY, PAGE)


def prepare(folder: Path) -> Path:
    """Make the folder, and give the path of its journal. Files of others are never replaced."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidFile(f"Cannot make the folder {folder}: {error.strerror}.") from None
    taken = [name for name in _RESULTS if check_writable(folder / name).exists()]
    if not check_writable(folder / JOURNAL).exists() and taken:
        raise InvalidFile(
            f"{folder} holds {listing(taken)} but no journal, and the study would replace that. "
            "Choose another folder, or empty this one."
        )
    return folder / JOURNAL


def write(study: Study) -> None:
    """Write the results, all of which can be made again from the journal."""
    write_table(study.runs, study.folder / RUNS)
    if study.search_runs is None:
        (study.folder / SEARCH_RUNS).unlink(missing_ok=True)
    else:
        write_table(study.search_runs, study.folder / SEARCH_RUNS)
    with replacing(study.folder / SUMMARY) as scratch:
        scratch.write_text(json.dumps(study.to_dict(), indent=2) + "\n", encoding="utf-8")
    write_page(study.page(), study.folder / PAGE)
