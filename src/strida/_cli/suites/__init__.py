"""The suites, and the choice of cases from them. A new suite is a module here, listed in SUITES."""

from dataclasses import replace
from fnmatch import fnmatchcase

from strida._cli import CommandError
from strida._cli.case import Suite
from strida._cli.suites import costs, derivatives, index, jit, linalg, matmul, nn, small, stream

SUITES = tuple(
    module.SUITE for module in (small, stream, matmul, index, nn, linalg, jit, derivatives, costs)
)


def _matching(term: str) -> set[str]:
    names = [suite.name for suite in SUITES]
    glob = f"{term}/*" if term in names else f"*{term}*"
    found = {case.name for suite in SUITES for case in suite.cases if fnmatchcase(case.name, glob)}
    if not found:
        raise CommandError(
            f"no case matches {term!r}; the suites are {', '.join(names)}, "
            "and --list shows their cases"
        )
    return found


def select(pattern: str) -> list[Suite]:
    """The suites, cut down to the cases that the pattern names and those they are held against."""
    terms = [term.strip() for term in pattern.split(",") if term.strip()] or ["*"]
    names = set().union(*map(_matching, terms))
    for suite in SUITES:
        names |= {case.budget.case for case in suite.cases if case.budget and case.name in names}
    chosen = (replace(s, cases=[case for case in s.cases if case.name in names]) for s in SUITES)
    return [suite for suite in chosen if suite.cases]
