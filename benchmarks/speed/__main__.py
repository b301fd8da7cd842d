"""Every speed figure, beside its target and PocketSphinx on the same audio.

    python -m benchmarks.speed [SECTION...] [--write]

It needs Linux, two cores with nothing else to do, the corpora, and the `bench` extra.
"""

import argparse
import os
import platform
import re
import sys
from pathlib import Path

from benchmarks.report import DOCS, markdown_table, replace_section
from benchmarks.speed import offline as speed_offline
from benchmarks.speed import server as speed_server
from benchmarks.speed.rig import DRIVER_CORE, pin

PAGE = DOCS / "speed.md"
HEADER = ("What", "Measured", "Target")
SECTIONS = {
    section.__name__: section
    for section in (
        speed_offline.file,
        speed_offline.library,
        speed_offline.second_look,
        speed_offline.vocabulary,
        speed_server.streams,
        speed_server.formats,
        speed_server.lag,
        speed_server.memory,
        speed_server.startup,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--write", action="store_true", help="update those rows of docs/speed.md")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    cores = len(os.sched_getaffinity(0))
    pin(DRIVER_CORE)
    rows = {}
    for name in args.sections or SECTIONS:
        for figure in SECTIONS[name]():
            rows[figure.what] = figure.cells()
            print(*figure.cells(), sep=" | ", file=sys.stderr, flush=True)
    print(markdown_table(HEADER, rows.values()))
    if args.write:
        _write(rows, cores)


def _write(rows: dict[str, tuple[str, ...]], cores: int) -> None:
    """Replace the rows that were measured, and keep the others."""
    section = PAGE.read_text(encoding="utf-8").partition("<!-- speed -->")[2].partition("<!--")[0]
    old = re.findall(r"^\| (.*) \| (.*) \| (.*) \|$", section, re.MULTILINE)[2:]
    table = markdown_table(HEADER, ({row[0]: row for row in old} | rows).values())
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    machine = (
        f"{cores} cores of {processor or platform.machine()}, Python {platform.python_version()}"
    )
    replace_section(PAGE, "speed", f"{table}\n\nMeasured on {machine}.")


if __name__ == "__main__":
    main()
