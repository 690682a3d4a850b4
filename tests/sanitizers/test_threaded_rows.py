"""Every large case of the table on several threads. test_table.py does so 27 times over, which
takes too long under ThreadSanitizer."""

import pytest

from support.arrays import bits
from support.machine import using_threads
from table import all_rows

ROWS = [row for row in all_rows() if any(True for _ in row.large(row.rng()))]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_three_threads_agree_with_one(row):
    for case in row.large(row.rng()):
        found = []
        for threads in (1, 3):
            with using_threads(threads):
                found.append([bits(result) for result in row.run(case)])
        assert found[0] == found[1], case
