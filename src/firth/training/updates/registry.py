"""Selection of the update kernel for a model. To add a kernel, write its module and list its class here."""

from firth.training.updates.base import KernelSpec, UpdateKernel
from firth.training.updates.cbow import Cbow
from firth.training.updates.cbow_shared import SharedCbow
from firth.training.updates.cbow_sliding import SharedSlidingCbow, SlidingCbow
from firth.training.updates.doc2vec import Doc2VecKernel
from firth.training.updates.positional import PositionalCbow
from firth.training.updates.skipgram import Skipgram
from firth.training.updates.skipgram_shared import SharedSkipgram
from firth.training.updates.skipgram_tree import TreeSkipgram
from firth.training.updates.spherical import SphericalKernel

# The first applicable kernel is selected, so specialized kernels precede general ones.
UPDATE_KERNELS: list[type[UpdateKernel]] = [
    SphericalKernel,
    Doc2VecKernel,
    SharedSkipgram,
    TreeSkipgram,
    Skipgram,
    SharedSlidingCbow,
    SlidingCbow,
    SharedCbow,
    Cbow,
    PositionalCbow,
]


def select_update_kernel(spec: KernelSpec) -> UpdateKernel:
    kernel_class = next(candidate for candidate in UPDATE_KERNELS if candidate.is_applicable(spec))
    return kernel_class(spec)
