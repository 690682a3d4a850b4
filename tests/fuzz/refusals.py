"""Telling a clear exception from one that leaks out of strida's workings."""

import dis
import re
import time
import traceback
from pathlib import Path

import strida as sd
from fuzz import Fault

_PACKAGE = str(Path(sd.__file__).parent)
_FITTING = (
    TypeError,
    ValueError,
    LookupError,
    ArithmeticError,
    RuntimeError,
    BufferError,
    OSError,
)
_NAMES_AN_OPERATION = re.compile(r"[\w.]+: ")
# Python's own words, where NumPy has the same and they give the cause.
_NAMES_THE_CAUSE = re.compile(
    r".* cannot be interpreted as an integer|slice (step cannot be zero|indices must be integers)"
    r"|.*\(\) (got|takes|missing) |\[Errno|embedded null|(Python )?int too large to convert"
    r"|The truth value of an|cannot convert float|(float|int)\(\) argument .* not 'complex'"
    r"|ufunc '(not_)?equal' not supported"
)
# Of the time that a case may take. Memory that fills bit by bit before a refusal shows as time.
_SHARE_FOR_A_REFUSAL = 1 / 8


def check_refusal(error):
    """Raises unless `error` is of a fitting class, and was worded for the caller."""
    if isinstance(error, MemoryError):
        return
    *_, last = _links(error.__traceback__)
    code = last.tb_frame.f_code
    if not code.co_filename.startswith(_PACKAGE) and not _is_in_library(code):
        return  # a callback's own, or Python's about a call that fits no signature
    if code.co_filename.endswith("numpy_dispatch.py") and isinstance(
        error, (TypeError, ValueError)
    ):
        return  # NumPy's, which was asked first and has taken the call back
    message = str(error)
    is_deliberate = (
        code.co_filename.startswith(_PACKAGE)
        and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )
    is_clear = (
        is_deliberate or _NAMES_AN_OPERATION.match(message) or _NAMES_THE_CAUSE.match(message)
    )
    is_fitting = isinstance(error, _FITTING) and not isinstance(error, RecursionError)
    is_standard = message.startswith("from_dlpack: ")  # the Array API asks for an AttributeError
    if not is_clear or not (is_fitting or is_standard):
        raise Fault(f"an unclear {type(error).__name__} {_place(error)}", message) from error


def _links(link):
    while link:
        yield link
        link = link.tb_next


def _is_in_library(code):
    """Whether code is of neither strida nor its tests, as that of the standard library is."""
    return not code.co_filename.startswith(str(Path(__file__).parents[1]))


def _place(error):
    frames = traceback.extract_tb(error.__traceback__)
    frame = [frames[0], *(frame for frame in frames if frame.filename.startswith(_PACKAGE))][-1]
    return f"at {frame.filename.removeprefix(_PACKAGE + '/')}:{frame.lineno}"


def attempt(settings, function, /, *args, **kwargs):
    """The result of a call, or its exception if that is clear and came quickly."""
    start = time.process_time()
    try:
        return function(*args, **kwargs)
    except Exception as error:
        seconds = time.process_time() - start
        if seconds > settings.seconds * _SHARE_FOR_A_REFUSAL:
            detail = f"{error!r} after {seconds:.1f} s"
            raise Fault(f"a slow refusal {_place(error)}", detail) from error
        check_refusal(error)
        return error
