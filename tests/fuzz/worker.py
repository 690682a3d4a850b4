"""Running cases in a forked process, under caps on CPU time and memory. This needs Linux."""

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import resource
import signal
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

from fuzz import Disagreement, Fault, Outcome

_FORKING = multiprocessing.get_context("fork")
_REFERENCE_SECONDS = 0.5

# The parent reads these when a worker has died.
_position = _FORKING.RawValue(ctypes.c_long)
_in_reference = _FORKING.RawValue(ctypes.c_bool)
tally = _FORKING.RawArray(ctypes.c_long, len(Outcome))  # of the cases so far


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    seconds: float = 4
    megabytes: int = 512
    disagreements: bool = False


@dataclass(frozen=True)
class Finding:
    target: str
    number: int
    case: str
    kind: str
    detail: str
    traceback: str
    is_fault: bool = True


def ask(reference, /, *args, **kwargs):
    """What a reference gives or raises. If it hangs or crashes, the case goes unjudged."""
    left, _ = signal.setitimer(signal.ITIMER_PROF, _REFERENCE_SECONDS)
    _in_reference.value = True
    try:
        return reference(*args, **kwargs)
    except Exception as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)
        _in_reference.value = False


def _cap_memory(megabytes):
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + (megabytes << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _work(jobs, settings, folder, pipe):
    os.chdir(folder)  # any string may be taken for a path
    log = os.open(".log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    for stream in (1, 2):  # NumPy's LAPACK prints its complaints
        os.dup2(log, stream)
    faulthandler.enable(log)
    faulthandler.register(signal.SIGPROF, log, chain=True)  # which then ends the process
    warnings.simplefilter("ignore")
    _cap_memory(settings.megabytes)
    while _position.value < len(jobs):
        target, number = jobs[_position.value]
        os.ftruncate(log, 0)
        signal.setitimer(signal.ITIMER_PROF, settings.seconds)
        case = target.case(settings.seed, number)
        try:
            tally[case.check(settings)] += 1
        except Fault as fault:
            is_fault = not isinstance(fault, Disagreement)
            if is_fault or settings.disagreements:
                story = "".join(traceback.format_exception(fault.__cause__ or fault))
                about = str(case), fault.kind, fault.detail, story
                pipe.send(Finding(target.name, number, *about, is_fault))
        _position.value += 1


def _cause_of_death(status, settings):
    if status == -signal.SIGPROF:
        return f"more than {settings.seconds:g} s of CPU time"
    return f"a crash by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"


def run(jobs, settings):
    """The findings of each (target, number). A worker that dies is followed by another."""
    _position.value = 0
    while _position.value < len(jobs):
        _in_reference.value = False
        with tempfile.TemporaryDirectory() as folder:
            receiver, sender = _FORKING.Pipe(duplex=False)
            worker = _FORKING.Process(target=_work, args=(jobs, settings, folder, sender))
            worker.daemon = True
            worker.start()
            sender.close()
            with receiver, contextlib.suppress(EOFError):
                while True:
                    yield receiver.recv()
            worker.join()
            log = Path(folder, ".log").read_text(errors="replace")
        if _position.value < len(jobs) and not _in_reference.value:
            target, number = jobs[_position.value]
            kind = f"{target.name}: {_cause_of_death(worker.exitcode, settings)}"
            case = str(target.case(settings.seed, number))
            lines = log.strip().splitlines() or [""]
            detail = lines[-1] if worker.exitcode > 0 else next(iter(_frames(lines)), "")
            yield Finding(target.name, number, case, kind, detail, log)
        _position.value += 1


def _frames(lines):
    return [line.strip() for line in lines if line.startswith("  File")]
