"""`load` on damaged files, against NumPy and the safetensors package."""

import functools
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors

import strida as sd
from fuzz import Disagreement, Fault, Outcome, Target, formats, pick
from fuzz.damage import damaged
from fuzz.refusals import attempt
from fuzz.worker import ask
from support.arrays import to_numpy


class Trickle(io.RawIOBase):
    """Like a pipe: it cannot seek, and gives fewer bytes than were asked for."""

    def __init__(self, data):
        self.file = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.file.readinto(memoryview(buffer)[:37])


def from_path(data, **options):
    path = Path("case")
    path.unlink(missing_ok=True)  # the last one may still be mapped
    path.write_bytes(data)
    return sd.load(path, **options)


WAYS = {
    "from memory": lambda data: sd.load(io.BytesIO(data)),
    "from a stream": lambda data: sd.load(Trickle(data)),
    "from a path": from_path,
    "mapped": functools.partial(from_path, mmap=True),
}


def load_with_numpy(data):
    loaded = np.load(io.BytesIO(data))
    if isinstance(loaded, np.ndarray):
        return loaded
    # By the members' whole names, since NumPy takes the key "a.npy" for the key "a".
    return {name.removesuffix(".npy"): loaded[name] for name in loaded.zip.namelist()}


def load_with_safetensors(data):
    return {
        key: np.frombuffer(x["data"], formats.SAFETENSORS_CODES[x["dtype"]]).reshape(x["shape"])
        for key, x in safetensors.deserialize(data)
    }


def content(loaded):
    """What was loaded, in a form that compares bit for bit."""
    if isinstance(loaded, dict):
        return {key: content(value) for key, value in loaded.items()}
    array = to_numpy(loaded)
    native = array if array.dtype.isnative else array.byteswap()
    return array.dtype.name, array.shape, native.tobytes()


@dataclass
class FileCase:
    format: str
    reference: object
    data: bytes
    original: object  # what the file held before it was damaged
    is_sound: bool
    way: str

    def __str__(self):
        return f"load, {self.way}: {self.data!r}"

    def check(self, settings):
        loaded = attempt(settings, WAYS[self.way], self.data)
        if isinstance(loaded, Exception):
            self.check_refusal(loaded, settings)
            return Outcome.REFUSED
        expected = self.original if self.is_sound else ask(self.reference, self.data)
        if not isinstance(expected, Exception):
            if content(loaded) != content(expected):
                raise Fault(f"{self.format}: a wrong result", f"{loaded}, not {expected}")
        elif content(loaded) == content(self.original):
            raise Disagreement(f"{self.format}: only strida loads it, and rightly", repr(expected))
        elif not (self.way == "mapped" and "Bad CRC" in str(expected)):  # as documented
            raise Fault(f"{self.format}: a bad file loads", f"{expected!r}, but {loaded}")
        return Outcome.TAKEN if isinstance(expected, Exception) else Outcome.RIGHT

    def check_refusal(self, error, settings):
        if self.is_sound:
            raise Fault(f"{self.format}: a sound file is refused", repr(error)) from error
        if not isinstance(error, ValueError) or not str(error).startswith("load: "):
            raise Fault(f"{self.format}: {type(error).__name__}", str(error)) from error
        if settings.disagreements and not isinstance(ask(self.reference, self.data), Exception):
            cause = "".join(filter(str.isalpha, str(error).split(": ")[-1]))[:12]
            raise Disagreement(f"{self.format}: only strida refuses it ({cause})", str(error))


def target(write, reference):
    def draw(rng):
        lies, changes = pick(rng, [(False, 0), *[(True, 0), (False, 1)] * 4, (True, 1), (False, 3)])
        data, original = write(rng, lies)
        for _ in range(changes):
            data = damaged(rng, data, formats.TOKENS)
        is_sound = not lies and not changes
        return FileCase(write.__name__, reference, data, original, is_sound, pick(rng, list(WAYS)))

    return Target(write.__name__, draw, 10_000)


TARGETS = [
    target(formats.npy, load_with_numpy),
    target(formats.npz, load_with_numpy),
    target(formats.safetensors, load_with_safetensors),
]
