"""Layers that are one matrix."""

from __future__ import annotations

from strida._core.shapes import as_int
from strida._ops.sampling import randn
from strida.nn._embedding import embedding
from strida.nn._linear import linear
from strida.nn._module import Module
from strida.nn._parameter import Parameter
from strida.nn._weights import as_size, input_for, weight_and_bias, weight_dtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, TensorLike

__all__ = ["Embedding", "Linear"]


class Linear(Module):
    """`linear` with a `weight` of shape `(out_features, in_features)`, and a `bias`."""

    __module__ = "strida.nn"

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ):
        self.in_features = inputs = as_size(self, "in_features", in_features)
        self.out_features = outputs = as_size(self, "out_features", out_features)
        self.weight, self.bias = weight_and_bias(
            (outputs, inputs), outputs if bias else None, weight_dtype(self, dtype), device
        )

    def forward(self, x: TensorLike) -> Tensor:
        """`x @ weight.T + bias`."""
        return linear(input_for(self, x, self.weight), self.weight, self.bias)


class Embedding(Module):
    """A table of vectors, at first standard normal. Row `padding_idx` is zero and stays so."""

    __module__ = "strida.nn"

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ):
        self.num_embeddings = rows = as_size(self, "num_embeddings", num_embeddings)
        self.embedding_dim = as_size(self, "embedding_dim", embedding_dim)
        table = randn((rows, self.embedding_dim), weight_dtype(self, dtype), device=device)
        if padding_idx is not None:
            if not -rows <= (row := as_int("Embedding", padding_idx, "padding_idx")) < rows:
                raise ValueError(f"Embedding: padding_idx {row} is not among {rows} rows")
            table[padding_idx := row % rows] = 0
        self.padding_idx, self.weight = padding_idx, Parameter(table)

    def forward(self, indices: TensorLike) -> Tensor:
        """The rows with these numbers."""
        return embedding(indices, self.weight, self.padding_idx)
