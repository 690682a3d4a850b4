"""Feeds strida's parsers and public functions random input, and judges what comes of it.

The targets are npy, npz, safetensors, subscripts (of einsum), and each public function, class and
method by its name, such as sum, nn.conv2d and Tensor.reshape. The exit status is 1 if any case gave
neither a right result nor a clear exception.
"""

import argparse
import fnmatch
import math
import os
import re
import shlex
import sys

# Idle threads that spin would count against the CPU time of a case.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ.setdefault("STRIDA_NUM_THREADS", "2")

from fuzz import Outcome, drawing, files, subscripts
from fuzz.worker import Settings, run, tally


def parse_options():
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="another seed gives other cases (default: 0)")
    add("--budget", type=float, default=1, help="scales the number of cases (default: 1)")
    add("--target", nargs="+", default=["*"], help="names, or patterns such as 'nn.*'")
    add("--case", type=int, help="run only the case with this number, and show any traceback")
    add("--seconds", type=float, default=4, help="CPU time that a case may take (default: 4)")
    add("--megabytes", type=int, default=512, help="memory that a case may take (default: 512)")
    add(
        "--disagreements",
        action="store_true",
        help="also list input that only one of strida and its reference takes",
    )
    options = parser.parse_args()
    targets = [*files.TARGETS, *subscripts.TARGETS, *drawing.targets()]
    for pattern in options.target:
        if not fnmatch.filter([target.name for target in targets], pattern):
            parser.error(f"no target matches {pattern!r}")
    return options, [t for t in targets if any(fnmatch.fnmatch(t.name, p) for p in options.target)]


def show(findings, options):
    """The shortest case of one kind, and the command that runs it again."""
    finding = min(findings, key=lambda finding: len(finding.case))
    names = list(dict.fromkeys(finding.target for finding in findings))
    flags = f"--seed {options.seed} --target {finding.target} --case {finding.number}"
    for cap in ("seconds", "megabytes"):
        if getattr(options, cap) != getattr(Settings, cap):
            flags += f" --{cap} {getattr(options, cap)}"
    flags += "" if finding.is_fault else " --disagreements"
    print(f"\n{'FAULT' if finding.is_fault else 'note'}: {finding.kind}")
    for text in (finding.case, finding.detail):
        print(f"  {re.sub('0{30,}', '00...0', ' '.join(text.splitlines())):.500}")
    if len(findings) > 1:
        print(f"  {len(findings)} cases, in {' '.join(names):.200}")
    print(f"  make fuzz FUZZ_FLAGS={shlex.quote(flags)}")
    if options.case is not None:
        print(finding.traceback)


def main():
    options, targets = parse_options()
    jobs = [(t, n) for t in targets for n in range(math.ceil(t.count * options.budget))]
    if options.case is not None:
        jobs = [(target, options.case) for target in targets]
    print(f"{len(jobs):,} cases of {len(targets)} targets, with seed {options.seed}", flush=True)
    settings = Settings(options.seed, options.seconds, options.megabytes, options.disagreements)
    kinds = {}
    for finding in run(jobs, settings):
        kinds.setdefault(finding.kind, []).append(finding)
    for findings in kinds.values():
        show(findings, options)
    faults = sum(findings[0].is_fault for findings in kinds.values())
    print(
        f"\n{tally[Outcome.REFUSED]:,} refused clearly, {tally[Outcome.RIGHT]:,} agree with a "
        f"reference, and {tally[Outcome.TAKEN]:,} ran with none to judge their values"
    )
    print(f"{faults} kinds of fault")
    return 1 if faults else 0


sys.exit(main())
