"""One call of a public function, and all that is asked of its outcome."""

from dataclasses import dataclass

import numpy as np

import strida as sd
from fuzz import Disagreement, Fault, Outcome, comparison
from fuzz.arguments import Operands, arrays_in, for_reference
from fuzz.differences import (
    has_known_dtypes,
    has_known_values,
    is_comparable,
    is_endless,
    is_stable,
)
from fuzz.refusals import attempt
from fuzz.transformed import Trial
from fuzz.worker import ask
from strida._core.cache import clear_caches
from support.arrays import bits

# With one of these, a function may write to its first operand.
_IN_PLACE_OPTIONS = {"inplace", "overwrite_input", "copy"}


@dataclass
class Call:
    subject: object
    args: list
    kwargs: dict
    sound: tuple  # the arguments that these were derived from
    later: list  # arguments for a result that is callable
    transform: object  # under which the call is made once more
    chosen: int  # the operand that the transform is given, modulo their number

    def __str__(self):
        listed = [*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.kwargs.items())]
        then = f", then called on {self.later}" if self.later else ""
        return f"{self.subject.name}({', '.join(listed)}){then}"

    def check(self, settings):
        if is_endless(self.subject.name, self.subject.named(self.args, self.kwargs)):
            raise Disagreement("a call that is not made, since it would not end")
        clear_caches()
        result = self._run(settings)
        self._run_sound(settings)
        if (first := self._digest(result)) != (second := self._digest(self._run(settings))):
            detail = f"{first!r:.200}, then {second!r:.200}"
            raise Fault(f"{self.subject.name}: another outcome once plans are cached", detail)
        if isinstance(result, Exception):
            if settings.disagreements and self._expectations():
                raise Disagreement(f"only strida refuses it ({_gist(result)})", repr(result))
            return Outcome.REFUSED
        self._use(result, settings)
        self._transform(result, settings)
        return Outcome.RIGHT if self._compare(result, settings) else Outcome.TAKEN

    def _run(self, settings):
        operands = Operands()
        args, kwargs = operands.of((self.args, self.kwargs))
        sd.random.seed(0)
        result = attempt(settings, self.subject.function, *args, **kwargs)
        writable = () if isinstance(result, Exception) else self._writable()
        operands.check_memory(self.subject.name, writable)
        return result

    def _run_sound(self, settings):
        """Plans the call that this one resembles, which a cache may then take it for."""
        args, kwargs = Operands().of(self.sound)
        attempt(settings, self.subject.function, *args, **kwargs)

    def _writable(self):
        named = self.subject.named(self.args, self.kwargs)
        if self.subject.writes or _IN_PLACE_OPTIONS & named.keys():
            return arrays_in((self.args, self.kwargs))
        return arrays_in(named.get("out"))

    def _digest(self, result):
        if isinstance(result, Exception):
            return type(result).__name__
        return [
            (np.shape(x), self.subject.is_repeatable and comparison.has_values(x) and _bits(x))
            for x in comparison.parts(result)
        ]

    def _expectations(self):
        """The results of those references that take the call."""
        found = {}
        for reference in self.subject.references:
            args, kwargs = for_reference((self.args, self.kwargs))
            if not isinstance(expected := ask(reference, *args, **kwargs), Exception):
                found[reference] = expected
        return found

    def _compare(self, result, settings):
        """Raises if a reference has another result. Gives whether one had the same values."""
        subject = self.subject
        named = subject.named(self.args, self.kwargs)
        if not subject.references or not is_comparable(subject.name, named):
            return False
        if subject.has_odd_flag(named):
            return False
        if subject.observed:
            args, kwargs = Operands().of((self.args, self.kwargs))
            if isinstance(result := ask(subject.observed, *args, **kwargs), Exception):
                return False
        arrays = arrays_in((self.args, self.kwargs))
        dtypes = [array.values.dtype for array in arrays]
        known = {
            "with_dtypes": has_known_dtypes(subject.name, named),
            "with_values": has_known_values(subject.name, named),
        }
        differences = {
            reference: comparison.difference(result, expected, dtypes, **known)
            for reference, expected in self._expectations().items()
        }
        # A row's reference checks nothing, so it can only convict a call like those of its row.
        has_judge = subject.numpys in differences or subject.is_like_its_rows(named)
        if differences and has_judge and all(differences.values()):
            difference = next(iter(differences.values()))
            raise Fault(f"{subject.name}: a wrong result ({difference[:5]})", difference)
        if not differences and settings.disagreements:
            args, kwargs = for_reference((self.args, self.kwargs))
            error = ask(subject.references[0], *args, **kwargs)
            detail = f"{error!r:.200} {result!r:.200}"
            raise Disagreement(f"only strida takes it ({_gist(error)})", detail)
        return known["with_values"] and not all(differences.values())

    def _use(self, result, settings):
        """What was accepted must also work: a layer runs, a tensor prints and has gradients."""
        if self.later and callable(result):
            result = attempt(settings, result, *Operands().of(self.later))
        for part in comparison.parts(result)[:3]:
            if isinstance(part, sd.Tensor) and part.size <= comparison.MAX_SIZE:
                if part.size < 9:
                    attempt(settings, repr, part)
                if part.requires_grad:
                    attempt(settings, part.backward, sd.ones_like(part), retain_graph=True)

    def _transform(self, result, settings):
        arrays = arrays_in((self.args, self.kwargs))
        if not arrays or self._writable() or not self.subject.is_pure:
            return
        chosen = arrays[self.chosen % len(arrays)]
        operand = Operands().of(chosen)
        if not isinstance(operand, sd.Tensor) or any(array.is_vast for array in arrays):
            return

        def function(x):
            operands = Operands()
            operands.made[chosen] = x
            args, kwargs = operands.of((self.args, self.kwargs))
            return comparison.tensors(self.subject.function(*args, **kwargs))

        name, dtypes = self.subject.name, [array.values.dtype for array in arrays]
        with_values = is_stable(name, self.subject.named(self.args, self.kwargs))
        trial = Trial(name, function, operand, dtypes, with_values)
        trial.check(self.transform, comparison.tensors(result), settings)


def _gist(error):
    """What errors of one kind have in common."""
    return "".join(filter(str.isalpha, str(error)))[:24]


def _bits(part):
    return bits(comparison.values_of(part)) if isinstance(part, sd.Tensor) else repr(part)
