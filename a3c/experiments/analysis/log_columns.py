"""The test rows of metrics.jsonl as compact columns, for logs of any length."""

import json
import math
import re
from array import array
from pathlib import Path

import numpy as np

FIELDS = ("steps", "seconds", "reward_mean", "success_rate", "test_episodes")
_STEPS = re.compile(rb'"steps": ?(\d+)[,}]')


def read_tests(path: Path) -> dict[str, np.ndarray]:
    """Read `FIELDS` of each test. Of a train row, only the steps are parsed.

    As in `RunFolder.read_rows`, a broken line is skipped, and where a resumed run repeated some
    steps the later rows count.

    Returns:
        An array [tests] for each field, with NaN where a row lacks the field.
    """
    table, width, trained = array("d"), len(FIELDS), 0

    def drop_tests_after(steps: float) -> None:
        while table and table[-width] > steps:
            del table[-width:]

    with open(path, "rb") as file:
        for line in file:
            if b'"test"' not in line:
                if found := _STEPS.search(line):
                    if (steps := int(found[1])) < trained:
                        drop_tests_after(steps)
                    trained = steps
            elif test := _parse_test(line):
                drop_tests_after(test[0] - 1)
                table.extend(test)
    return dict(zip(FIELDS, np.frombuffer(table).reshape(-1, width).T, strict=True))


def _parse_test(line: bytes) -> list[float] | None:
    try:
        row = json.loads(line)
        test = [float(row.get(name, math.nan)) for name in FIELDS]
    except (ValueError, TypeError, AttributeError):
        return None
    return test if row.get("kind") == "test" and math.isfinite(sum(test[:3])) else None
