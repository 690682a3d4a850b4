"""The trace of `vmap`. Its tensors describe the first example.

A storage's base has the batch as its first axis, and its state is what to add to an address to get
that of the same element in the base.
"""

from __future__ import annotations

from strida._core.dtype import uint8
from strida._core.primitive import assign, copyto
from strida._core.rule import BatchedCall
from strida._core.spec import ELEMENT_VIEW, WEAK_SPECS, make_spec
from strida._core.tensor import Tensor, dense, tensor_at
from strida._core.thread import thread
from strida._core.trace import Trace, alias_over, detached_tensor, fills_storage, flat_base, promote
from strida._native import alias_storage
from strida._ops.copying import copied
from strida._ops.creation import empty

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.primitive import Params, Primitive
    from strida._core.rule import Write
    from strida._core.spec import Spec
    from strida._native import Storage


def _example_of(spec: Spec) -> Spec:
    return make_spec("vmap", spec.dtype, spec.shape[1:], spec.strides[1:], spec.flags)


class BatchTrace(Trace):
    """Runs each primitive once for all examples."""

    def __init__(self, name: str, size: int, *, draws_per_example: bool = True):
        super().__init__(name)
        self.size = size
        self.draws_per_example = draws_per_example

    def track(self, batch: Tensor) -> Tensor:
        """Hides the first axis of a tensor."""
        batch = dense(batch)
        example = tensor_at(_example_of(batch._spec), batch._storage, batch._address)
        example._storage = alias_over(example, self, batch, 0)
        return example

    def unwrap(self, x: Tensor) -> Tensor:
        """A view of all examples, along a new first axis."""
        spec, base = x._spec, x._storage._base
        shape, strides = (self.size, *spec.shape), (base._spec.strides[0], *spec.strides)
        batch = make_spec(self.name, spec.dtype, shape, strides, spec.flags & ~ELEMENT_VIEW)
        return tensor_at(batch, base._storage, x._address + x._storage._state)

    def batch_of(self, x: Tensor) -> Tensor:
        """`unwrap`, for which a tensor that is not batched is repeated in a read-only view."""
        x = dense(x)
        return self.unwrap(x) if self.owns(x) else x.expand((self.size, *x.shape))

    def _call(
        self, primitive: Primitive, operands: Sequence[Any], params: Params, out: Tensor | None
    ) -> Tensor:
        call = BatchedCall()
        call.result = primitive.plan_for(operands, params, out).result
        call.primitive, call.params, call.size = primitive, params, self.size
        call.examples = [
            x._spec if isinstance(x, Tensor) else WEAK_SPECS[type(x)] for x in operands
        ]
        call.batched = [self.owns(x) for x in operands]
        call.operands = inner = self.unwrapped(operands)
        call.out = None if out is None else self.unwrap(out)
        if operands[0] is out:
            inner[0] = call.out
        return primitive.rule.batch(call)

    def compute(self, primitive: Primitive, operands: Sequence[Any], params: Params) -> Tensor:
        """The results of all examples, each compact, as a new tensor is."""
        batch = self._call(primitive, operands, params, None)
        is_tidy = batch._spec.is_compact and _example_of(batch._spec).is_compact
        return self.track(batch if is_tidy else copied(batch))

    def write(
        self,
        primitive: Primitive,
        rule: Write,
        operands: Sequence[Any],
        params: Params,
        out: Tensor,
    ) -> None:
        """Writes each example's values, first giving each its own copy of a shared target."""
        storage = out._storage
        if storage._trace is not self:
            if storage._has_detached:
                raise RuntimeError(
                    f"{primitive.name}: under vmap, a tensor that shares memory with a detach(), "
                    "or with a view made under no_grad, cannot take values that differ between "
                    "examples; write to a copy()"
                )
            line = flat_base(storage, out)
            if primitive is copyto and fills_storage(out):
                batch = empty((self.size, *line.shape), line.dtype, device=line.device)
            elif line.nbytes < storage.nbytes and storage._trace is None:
                # Narrower views reach bytes beyond the line. Rows are padded to stay in step.
                line = flat_base(storage, line.view(uint8))
                batch = empty((self.size, -(-line.size // 16) * 16), uint8, device=line.device)
                assign(batch[:, : line.size], line)
            else:
                batch = copied(line.expand((self.size, *line.shape)))
            promote(primitive.name, out)
            storage._trace, storage._base = self, batch
            storage._state = batch._address - line._address
        self._call(primitive, operands, params, out)

    def read(self, name: str, x: Tensor, exported: bool) -> Tensor:
        """There is no one value to read."""
        raise RuntimeError(
            f"{name}: under vmap each example has values of its own, so they can neither be read "
            "in Python nor decide a shape; use where, or return the tensor"
        )

    def detached(self, storage: Storage, keeps_tangents: bool) -> Storage:
        """The same batch, of constants."""
        base = detached_tensor(storage._base, keeps_tangents)
        return alias_storage(storage, storage._address, storage.nbytes, self, base, storage._state)

    def releases(self) -> bool:
        """A tensor that was written has no one value either, unless an error undoes the writes."""
        return self.has_failed


def for_each_example(x: Tensor) -> Tensor:
    """`x`, batched by every `vmap` that this thread is inside of, so that a rule sees the call."""
    for trace in thread.traces:
        if isinstance(trace, BatchTrace) and trace.draws_per_example and not trace.owns(x):
            x = trace.track(trace.batch_of(x))
    return x
