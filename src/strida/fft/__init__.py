"""Discrete Fourier transforms, with NumPy's conventions."""

from strida._interop.naming import adopt as _adopt
from strida.fft._frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from strida.fft._one_axis import fft, hfft, ifft, ihfft, irfft, rfft
from strida.fft._several_axes import fft2, fftn, ifft2, ifftn, irfft2, irfftn, rfft2, rfftn

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
_adopt(globals())
