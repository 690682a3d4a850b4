"""Neural-network functions and layers, with PyTorch's arguments and `axis` for its `dim`.

Channels come first. A window's size, stride, padding or dilation is one integer, or one for each
spatial axis. `inplace` writes the result to the input. A layer's weights are float32 unless its
`dtype` says otherwise, and it casts floating input to their dtype.
"""

from strida._interop.naming import adopt as _adopt
from strida.nn._activations import *
from strida.nn._attention import *
from strida.nn._channel_norms import *
from strida.nn._containers import *
from strida.nn._conv_layers import *
from strida.nn._convolution import *
from strida.nn._cross_entropy import *
from strida.nn._dense_layers import *
from strida.nn._dropout import *
from strida.nn._embedding import *
from strida.nn._linear import *
from strida.nn._losses import *
from strida.nn._module import *
from strida.nn._norm_layers import *
from strida.nn._norms import *
from strida.nn._parameter import *
from strida.nn._patches import *
from strida.nn._pooling import *
from strida.nn._resizing import *
from strida.nn._softmax import *
from strida.nn._stateless_layers import *

__all__ = [name for name in dir() if not name.startswith("_")]
_adopt(globals())
