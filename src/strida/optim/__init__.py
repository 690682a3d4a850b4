"""Optimisers, with fused updates."""

from strida.optim._clipping import clip_grad_norm
from strida.optim._methods import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "clip_grad_norm"]

SGD.__module__ = Adam.__module__ = AdamW.__module__ = clip_grad_norm.__module__ = __name__
