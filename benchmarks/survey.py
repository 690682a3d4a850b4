"""Times every public function against NumPy, in several dtypes and layouts, and checks the results.

pip install numpy scipy
python benchmarks/survey.py [REGEX] [--variants REGEX] [--all] [--cpu-time]

A ratio is NumPy's time over strida's. By default only the cases under 1x are printed.
"""

import argparse
import ast
import itertools
import pickle
import re
import sys
import tempfile
import time
import timeit
import warnings
from dataclasses import dataclass
from io import BytesIO
from statistics import geometric_mean

import numpy as np
import survey_cases
from scipy import special
from survey_inputs import VARIANTS, Inputs

import strida as sd

GROUPS = "ELEMENTWISE REDUCTIONS INDEXING ORDER BUILDING PRODUCTS CONVERSIONS UNCHECKED OVERHEAD"

BRIEF = 20e-6  # if both libraries take less, the time is that of the call and not of the work
TOLERANCES = {2: 5e-2, 4: 2e-3, 8: 1e-8}  # by the bytes of a float; NumPy adds long runs in order

_CHOICE = re.compile(r"\{([^}]*)\}")
_UFUNC_CALL = re.compile(r"^xp\.(\w+)\([xpq](?:, [pq])?\)$")


@dataclass(frozen=True)
class Case:
    """A statement in both spellings."""

    group: str
    ours: str
    theirs: str

    @property
    def names(self):
        """The variables that either spelling uses."""
        nodes = ast.walk(ast.parse(f"{self.ours}\n{self.theirs}"))
        return {node.id for node in nodes if isinstance(node, ast.Name)}


def expand(line):
    """The statements of a line. Equal braces take the same word, and others every combination."""
    choices = list(dict.fromkeys(_CHOICE.findall(line)))
    for words in itertools.product(*(choice.split(" ") for choice in choices)):
        statement = line
        for choice, word in zip(choices, words, strict=True):
            statement = statement.replace(f"{{{choice}}}", word)
        yield statement


def all_cases():
    """Every case: those of the ufuncs that need no special input, and then the listed ones."""
    listed = list(_listed_cases())
    called = {getattr(sd, name) for case in listed for name in _UFUNC_CALL.findall(case.ours)}
    for name in sd.__all__:
        theirs = getattr(np, name, None)
        if (
            isinstance(theirs, np.ufunc)
            and not theirs.signature
            and getattr(sd, name) not in called
        ):
            called.add(getattr(sd, name))
            statement = f"xp.{name}({'x' if theirs.nin == 1 else 'x, y'})"
            yield Case("ELEMENTWISE", statement, statement)
    yield from listed


def _listed_cases():
    for group in GROUPS.split():
        for line in getattr(survey_cases, group).strip().splitlines():
            ours, _, theirs = line.partition(" <> ")
            for pair in zip(expand(ours), itertools.cycle(expand(theirs or ours))):
                yield Case(group, *pair)


def variants_of(case, inputs):
    """The variants in which a case is a different job."""
    variants = VARIANTS[:1] if case.group == "OVERHEAD" else VARIANTS
    return [variant for variant in variants if inputs.matters(variant, case.names)]


class Variables:
    """The variables of statements in one variant. Both libraries read the same memory."""

    def __init__(self, inputs, variant, folder):
        self.inputs, self.variant, self.arrays = inputs, variant, {}
        floats = np.linspace(0, 1, inputs.numbers["n"] // 10)
        self.common = inputs.numbers | {
            "dtype": variant.partition("/")[0],
            "floats": floats.tolist(),
            "integers": list(range(floats.size)),
            "nested": floats.reshape(-1, 2).tolist(),
            "path": f"{folder}/saved.npy",
            "BytesIO": BytesIO,
            "np": np,
            "pickle": pickle,
            "special": special,
            "tricks": np.lib.stride_tricks,
        }

    def namespace(self, xp, names, widened=False):
        """What a statement with these names runs in."""
        namespace = self.common | {"xp": xp, "rng": xp.random.default_rng(0)}
        for name in names & self.inputs.recipes.keys():
            if name not in self.arrays or name in "wW":
                self.arrays[name] = self.inputs.variable(name, self.variant)
            values = self.arrays[name]
            if widened and values.dtype == self.common["dtype"]:
                values = values.astype(np.result_type(values, float))
            namespace[name] = list(xp.asarray(values)) if name == "lines" else xp.asarray(values)
        return namespace


def result_of(statement, namespace):
    """Runs a statement once."""
    *first, last = statement.split("; ")
    exec("\n".join(first), namespace)
    run = eval if isinstance(ast.parse(last).body[0], ast.Expr) else exec
    result = run(last, namespace)
    return namespace.get("w", namespace.get("W")) if result is None else result


def difference(ours, theirs, tolerance, values=True):
    """How two results differ by more than rounding, if they do."""
    if isinstance(theirs, (tuple, list)) and isinstance(theirs[0], (np.ndarray, np.generic)):
        pairs = zip(ours, theirs, strict=True)
        return next(filter(None, (difference(*pair, tolerance, values) for pair in pairs)), None)
    if not isinstance(theirs, (np.ndarray, np.generic)):
        return None if ours == theirs else "the values differ"
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype} {ours.shape} against {theirs.dtype} {theirs.shape}"
    if not values or np.array_equal(ours, theirs):
        return None
    if theirs.dtype.kind in "fc":
        # A sample, since comparing with a tolerance takes longer than most cases.
        ours, theirs = (x.flat[:: x.size // 5000 * 2 + 1] + np.float64(0) for x in (ours, theirs))
        typical = np.abs(theirs[np.isfinite(theirs)]).sum() / theirs.size
        wrong = ~np.isclose(ours, theirs, tolerance, tolerance * typical + 1e-30, equal_nan=True)
    else:
        wrong = ours != theirs
    return f"{ours[wrong][0]} against {theirs[wrong][0]}" if wrong.any() else None


def check(case, variables):
    """Runs a case in both libraries. Gives their namespaces, and what is wrong if anything is.

    There are no namespaces if NumPy does not take this dtype.
    """
    spaces = [variables.namespace(xp, case.names) for xp in (sd, np)]
    try:
        theirs = result_of(case.theirs, spaces[1])
    except (TypeError, ValueError, OverflowError, np.linalg.LinAlgError):
        return None, None
    try:
        ours = result_of(case.ours, spaces[0])
    except Exception as error:
        return None, f"{type(error).__name__}: {error}"
    dtypes = [np.dtype(variables.common["dtype"]), getattr(theirs, "dtype", np.dtype(float))]
    narrowest = min((np.finfo(d).bits // 8 for d in dtypes if d.kind in "fc"), default=8)
    tolerance = TOLERANCES[narrowest]
    fault = difference(ours, theirs, tolerance, case.group != "UNCHECKED")
    if fault and dtypes[0].itemsize <= 2 and isinstance(ours, sd.Tensor):
        # NumPy rounds or wraps at each step in these dtypes, so it is asked again in float64.
        wide = result_of(case.theirs, variables.namespace(np, case.names, widened=True))
        fault = difference(ours, np.asarray(wide).astype(dtypes[1]), tolerance)
    is_known = any(re.search(known, f"{case.ours} {dtypes[0]}") for known in survey_cases.DIFFERENT)
    return spaces, None if is_known else fault


def best_time(statement, namespace, clock, patience):
    """The shortest time of a call, among samples that take about `patience` seconds in all."""
    timer = timeit.Timer(statement, timer=clock, setup=_as_locals(namespace), globals=namespace)
    best = spent = timer.timeit(1)
    number = 1 + int(2e-4 / max(best, 1e-6))
    while spent < patience:
        sample = timer.timeit(number)
        best, spent = min(best, sample / number), spent + sample
    return best


def _as_locals(namespace):
    """`w += p` makes `w` a local variable of the timed function."""
    return "w = globals()['w']" if "w" in namespace else "pass"


def measure(case, spaces, clock):
    """strida's time and NumPy's. A loss is measured again, for longer."""
    times = [float("inf")] * 2
    for patience in (0.002, 0.02):
        if times[0] > times[1] and case.group == "PRODUCTS":
            time.sleep(0.2)  # until the threads of NumPy's OpenBLAS stop spinning
        for side, statement in enumerate((case.ours, case.theirs)):
            times[side] = min(times[side], best_time(statement, spaces[side], clock, patience))
        if times[0] < times[1]:
            break
    return times


def show(label, ours, theirs):
    """Prints a case's line."""
    print(f"{theirs / ours:7.2f}x {ours * 1e6:11.1f} {theirs * 1e6:11.1f}  {label}", flush=True)


def summarize(title, rows):
    """Prints the mean of some cases, and those that are more than twice as slow as NumPy."""
    if not rows:
        return
    ratios = [theirs / ours for _, ours, theirs in rows]
    print(
        f"\n{title}: {len(rows)} cases, geometric mean {geometric_mean(ratios):.2f}x, "
        f"{sum(r < 1 for r in ratios)} under 1x, {sum(r < 0.5 for r in ratios)} under 0.5x"
    )
    for ratio, row in sorted(zip(ratios, rows, strict=True)):
        if ratio < 0.5:
            show(*row)


def survey(options, folder):
    """Checks and times the chosen cases. Gives the number of wrong ones."""
    inputs, work, calls, faults = Inputs(options.side), [], [], 0
    cases = [
        case for case in all_cases() if re.search(options.pattern, f"{case.group} {case.ours}")
    ]
    clock = time.process_time if options.cpu_time else time.perf_counter
    print(f"{'ratio':>8} {'strida, us':>11} {'numpy, us':>11}")
    for variant in (variant for variant in VARIANTS if re.search(options.variants, variant)):
        variables = Variables(inputs, variant, folder)
        for case in (case for case in cases if variant in variants_of(case, inputs)):
            label = f"{case.ours}  [{variant}]"
            spaces, fault = check(case, variables)
            if fault:
                faults += 1
                print(f"{'WRONG':>32}  {label}: {fault}", flush=True)
            elif spaces:
                ours, theirs = measure(case, spaces, clock)
                is_call = case.group == "OVERHEAD" or max(ours, theirs) < BRIEF
                (calls if is_call else work).append((label, ours, theirs))
                if options.all or ours > theirs:
                    show(label, ours, theirs)
    summarize("Call overhead", calls)
    summarize("Work", work)
    return faults


def main():
    """The exit status is 1 if a result differed."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="", help="found in a group or a statement")
    parser.add_argument("--variants", default="", metavar="REGEX", help=", ".join(VARIANTS))
    parser.add_argument("--side", type=int, default=1000, help="the rows and columns of a matrix")
    parser.add_argument("--all", action="store_true", help="print the wins too")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    bytearray(31 << 20)  # after which glibc reuses blocks, as it does in a long-running program
    with tempfile.TemporaryDirectory() as folder:
        return int(survey(options, folder) > 0)


if __name__ == "__main__":
    sys.exit(main())
