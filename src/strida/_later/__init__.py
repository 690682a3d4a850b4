"""The families that load when one of them is first used, which halves the time of the import."""

from strida._interop.dlpack import *
from strida._later import _methods as _methods
from strida._ops.arrange import *
from strida._ops.callables import *
from strida._ops.curves import *
from strida._ops.einsum import *
from strida._ops.facts import *
from strida._ops.gather import *
from strida._ops.grids import *
from strida._ops.histogram import *
from strida._ops.pad import *
from strida._ops.polyfit import *
from strida._ops.products import *
from strida._ops.quantization import *
from strida._ops.sampling import *
from strida._ops.scan import *
from strida._ops.search import *
from strida._ops.sets import *
from strida._ops.sort import *
from strida._ops.statistics import *
from strida._ops.user_kernel import *
from strida._transforms.custom import *
from strida._transforms.functional import *
from strida._transforms.jacobians import *
from strida._transforms.jit import *
from strida._transforms.mapping import *
from strida._transforms.pausing import *
from strida._transforms.remat import *
