"""Adds up JUnit reports into one closing line. Usage: tally.py REPORT EXIT_STATUS [...]."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    skipped = case.find("skipped")
    if skipped is None:
        return "skipped" if case.get("status") == "disabled" else "passed"
    # CTest also reports a test that it could not start as skipped.
    if case.get("status") == "notrun" and not skipped.get("message", "").startswith("SKIP_"):
        return "failed"
    return "skipped"


def tally(report: Path, exit_status: int) -> Counter[str]:
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
    counts = Counter(map(outcome, cases))
    # A runner that crashed has failed, whatever it wrote down first.
    if exit_status != 0:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main(arguments: list[str]) -> int:
    total: Counter[str] = Counter()
    for report, exit_status in zip(arguments[::2], arguments[1::2], strict=True):
        total += tally(Path(report), int(exit_status))
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
