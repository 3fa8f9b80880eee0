"""Fails if a test skipped itself for a reason that this machine does not give: skips.py JUNIT_FILE."""

import os
import platform
import sys
from xml.etree import ElementTree

# What a test says when it skips, and whether that can be so after .ci/run has installed all that it can.
EXCUSES = {
    "TILESMITH_TEST_DATA is not set": "TILESMITH_TEST_DATA" not in os.environ,
    "slurmd needs root": os.geteuid() != 0,
    "the host is not x86-64": platform.machine() != "x86_64",
}


def unexpected_skips(junit_file: str) -> list[str]:
    found = []
    for case in ElementTree.parse(junit_file).iter("testcase"):
        output = case.findtext("system-out", "")
        excused = any(holds and excuse in output for excuse, holds in EXCUSES.items())
        if case.get("status") in ("notrun", "disabled") and not excused:
            found.append(f"{case.get('name')} did not run:\n{output}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(unexpected_skips(sys.argv[1])) or 0)
