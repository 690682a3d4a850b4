"""The command's end of a worker process."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from typing import Any

from strida._cli import CommandError

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class WorkerError(Exception):
    """A request raised, or the process died on it."""


class Worker:
    """One library in a process of its own, which is started again if a case kills it."""

    def __init__(self, library: str, threads: int | None):
        self.library = library
        self.threads = threads
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> str:
        """Starts the process and returns the library's version."""
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        if self.threads:
            environment |= dict.fromkeys(_THREAD_VARIABLES, str(self.threads))
        # In a session of its own, Ctrl-C reaches only the command, which then stops it.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "strida._cli.worker", self.library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        try:
            return str(self.ask("load", self.threads))
        except WorkerError as error:
            raise CommandError(f"cannot import {self.library}: {error}") from None

    def ask(self, method: str, *arguments: object) -> Any:
        """Calls a method of the worker's `Service`."""
        if self.process is None:
            self.start()
        assert self.process and self.process.stdin and self.process.stdout
        try:
            pickle.dump((method, *arguments), self.process.stdin)
            self.process.stdin.flush()
            error, value = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.process.wait()
            self.stop()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise WorkerError(f"the process died ({cause})") from None
        if error:
            raise WorkerError(error)
        return value

    def stop(self) -> None:
        """Ends the process and any that it started."""
        process, self.process = self.process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
