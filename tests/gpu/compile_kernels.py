"""Compile the kernels for a GPU that need not be present, and print their sizes: compile_kernels.py CAPABILITY

This is a script because a process in which Triton's simulator is enabled cannot compile.
"""

import json
import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from firth.training.gpu.kernels import config
from firth.training.gpu.kernels.minibatch import DeviceJob, train_minibatches
from firth.training.gpu.kernels.weights import DeviceWeights, apply_deltas
from firth.training.gpu.kernels.windows import build_window_masks

STRIDE = 112  # of the default vector_size
RADII = {"skipgram": 5, "cbow": 5, "positional": 14}  # the largest defaults
WEIGHTS = DeviceWeights("*fp32", "*i32", "*i32", "*fp32")
JOB = DeviceJob("*i32", "*i32", "*i32", "*fp32")


def compile_kernel(kernel, argument_types, constants, options, capability):
    """`constants` are the values of the parameters that follow those of `argument_types`."""
    signature = dict(zip(kernel.arg_names, [*argument_types, *["constexpr"] * len(constants)], strict=True))
    constexprs = dict(zip(kernel.arg_names[len(argument_types) :], constants, strict=True))
    source = ASTSource(kernel, signature, constexprs, list_alignments(argument_types))
    return triton.compile(source, GPUTarget("cuda", capability, 32), options)


def list_alignments(argument_types, path=()):
    """Declare every pointer aligned to 16 bytes, as a launch with PyTorch's tensors does."""
    attributes = {}
    for index, argument_type in enumerate(argument_types):
        if isinstance(argument_type, tuple):
            attributes |= list_alignments(argument_type, (*path, index))
        elif argument_type.startswith("*"):
            attributes[*path, index] = [["tt.divisibility", 16]]
    return attributes


def compile_kernels(capability):
    compiled = {}
    for architecture, radius in RADII.items():
        shape = config.compute_kernel_shape(architecture, STRIDE, radius)
        types = [WEIGHTS, JOB, "*i32", "fp32", "i32", "i32", "i32", "i32"]
        constants = [shape, config.KERNELS[architecture]]
        compiled[architecture] = compile_kernel(train_minibatches, types, constants, config.TRAIN_OPTIONS, capability)
    types = [WEIGHTS, "*i32", "fp32", "fp32"]
    constants = [shape, *config.compute_apply_block(shape)]
    compiled["apply_deltas"] = compile_kernel(apply_deltas, types, constants, config.COMPILER_OPTIONS, capability)
    types = ["*i32", "*i32", "*i32", "i32", "i32", "fp32"]
    compiled["build_window_masks"] = compile_kernel(build_window_masks, types, [5], config.COMPILER_OPTIONS, capability)
    return compiled


if __name__ == "__main__":
    kernels = compile_kernels(int(sys.argv[1]))
    print(json.dumps({name: len(kernel.asm["cubin"]) for name, kernel in kernels.items()}))
