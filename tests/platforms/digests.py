"""Records what the ordinary build gives for every row of the table, for test_rows.py.

PYTHONPATH=tests python -m platforms.digests
"""

import itertools
import json
import platform
import sys
from hashlib import blake2b
from pathlib import Path

from support.arrays import bits
from support.machine import ISAS, using_isa
from table import all_rows

RECORD = Path(__file__).parents[2] / "build" / "digests.json"


def arithmetic(isa):
    """Builds with the same arithmetic give the same bits."""
    return "unfused" if isa == "generic" and platform.machine() == "x86_64" else "fused"


def every_case(row):
    return itertools.chain(row.cases(row.rng()), row.large(row.rng()))


def digest(arrays):
    return blake2b(b"".join(map(bits, arrays)), digest_size=8).hexdigest()


def main():
    best = {arithmetic(isa): isa for isa in ISAS}
    if len(best) < 2:
        sys.exit("the bits to compare with come from an x86-64 with AVX2")
    record = {name: [] for name in ("inputs", *best)}
    for row in all_rows():
        cases = list(every_case(row))
        record["inputs"].append([digest(case.arrays()) for case in cases])
        for name, isa in best.items():
            with using_isa(isa):
                record[name].append([digest(row.run(case)) for case in cases])
    RECORD.write_text(json.dumps(record))


if __name__ == "__main__":
    main()
