"""Usage: count_tests.py FOLDER

Adds up the reports of GoogleTest, pytest and the hardware suite. Fails if no test ran, if one
failed or, in CI, was skipped. A check that only a GPU can run is counted apart.
"""

import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

HARDWARE_ONLY = "hardware-only"


def main(folder: Path) -> int:
    tests = [
        test
        for report in folder.rglob("*.json")
        for suite in json.loads(report.read_text())["testsuites"]
        for test in suite["testsuite"]
    ]
    failed = sum("failures" in test for test in tests)
    skipped = sum(test["result"] != "COMPLETED" for test in tests)
    cases = [
        {HARDWARE_ONLY if part.get("type") == HARDWARE_ONLY else part.tag for part in case}
        for report in folder.rglob("*.xml")
        for case in ElementTree.parse(report).iter("testcase")
    ]
    failed += sum(bool(case & {"failure", "error"}) for case in cases)
    skipped += sum("skipped" in case for case in cases)
    need_gpu = sum(HARDWARE_ONLY in case for case in cases)
    passed = len(tests) + len(cases) - failed - skipped - need_gpu
    if need_gpu:
        print(f"Left for a GPU: {need_gpu}")
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 0 if passed and not failed and not (skipped and os.environ.get("CI")) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
