"""Drawing a call: a sound or plausible one, with up to three changes."""

import functools

import numpy as np

from fuzz import Target, between, pick
from fuzz.arguments import Array, Fresh, arrays_in, convert
from fuzz.calls import Call
from fuzz.examples import EXAMPLES
from fuzz.mutations import mutated
from fuzz.subjects import all_subjects
from fuzz.transformed import TRANSFORMS
from fuzz.values import any_array, awkward, plausible
from support.views import KINDS

_MAX_SIZE = 500  # of the operands of a row's case
_CASES = 80
_MORE_CASES = {"Tensor.__getitem__": 2000, "Tensor.__setitem__": 2000}


def _sound_calls(subject):
    """Each as (args, kwargs, the arguments for the result)."""
    calls = [(args, {}, later) for args, later in EXAMPLES.get(subject.name, ())]
    return calls or [
        (list(case.args), case.kwargs, [])
        for case in subject.cases
        if all(array.size <= _MAX_SIZE for array in case.arrays())
    ]


def _plausible_call(rng, subject):
    model, args, kwargs = any_array(rng), [], {}
    for parameter in subject.parameters:
        if parameter.kind == parameter.VAR_POSITIONAL:
            args += [plausible(rng, parameter, model.values) for _ in range(between(rng, 0, 2))]
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
            value = plausible(rng, parameter, model.values)
            if parameter.kind == parameter.KEYWORD_ONLY:
                kwargs[parameter.name] = value
            else:
                args.append(model if isinstance(value, Array) and not args else value)
    return args, kwargs, [model]


def _change(rng, subject, args, kwargs, later):
    given, arrays = subject.named(args, kwargs), arrays_in((args, kwargs, later))
    unused = [
        parameter
        for parameter in subject.parameters
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in given
    ]
    places = [(x, at) for x in (args, later) for at in range(len(x))] + [
        (kwargs, k) for k in kwargs
    ]
    if unused and (not places or rng.random() < 0.45):
        parameter = pick(rng, unused)
        model = pick(rng, arrays) if arrays else None
        value = plausible(
            rng, parameter, (any_array(rng) if not model or model.is_vast else model).values
        )
        kwargs[parameter.name] = mutated(rng, value) if rng.random() < 0.5 else value
    elif places:
        holder, at = pick(rng, places)
        is_shared = arrays and rng.random() < 0.05
        holder[at] = pick(rng, arrays) if is_shared else mutated(rng, holder[at])
    else:
        args.append(awkward(rng))


def _disown_functions(subject, args, kwargs):
    """Gives each callback a frame, or what a built-in one raises would seem to be strida's."""
    for number, parameter in enumerate(subject.parameters):
        if str(parameter.annotation).startswith(("Callable", "Function")):
            holder, at = (args, number) if number < len(args) else (kwargs, parameter.name)
            if (holder is args or at in kwargs) and callable(function := holder[at]):
                framed = lambda *args, function=function, **kwargs: function(*args, **kwargs)  # noqa: E731
                holder[at] = Fresh(function.__name__, lambda framed=framed: framed)


def _target(subject):
    sound_calls = functools.cache(lambda: _sound_calls(subject))

    def draw(rng):
        def wrap(leaf):
            return Array(leaf, pick(rng, KINDS)) if isinstance(leaf, np.ndarray) else leaf

        if sound_calls() and rng.random() < 0.8:
            args, kwargs, later = convert(pick(rng, sound_calls()), wrap)
        else:
            args, kwargs, later = _plausible_call(rng, subject)
        later = later if subject.name in EXAMPLES else []
        original = list(args), dict(kwargs)
        for _ in range(pick(rng, (1, 1, 1, 2, 2, 3) if sound_calls() else (0, 1, 1, 2, 3))):
            _change(rng, subject, args, kwargs, later)
        _disown_functions(subject, args, kwargs)
        return Call(
            subject, args, kwargs, original, later, pick(rng, TRANSFORMS), between(rng, 0, 59)
        )

    return Target(subject.name, draw, _MORE_CASES.get(subject.name, _CASES))


def targets():
    return [_target(subject) for subject in all_subjects()]
