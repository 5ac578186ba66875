"""The functions of portable.cu, given a language's `launch(kernel, tensors, count, width, number)`.

A kernel gets flat tensors, and makes `count` results: elements, or rows of `width`.
"""

import types

import torch


def run(kernel, tensors, count, width=1, number=1.0):
    flat = [tensor.detach().as_strided([tensor.numel()], [1]) for tensor in tensors]
    launch(kernel, flat, count, width, number)  # noqa: F821
    return tensors[-1]


def load_kernels():
    def elements(name):
        return lambda x, y, *more: run(name, (x, y, *more), x.numel(), x.size(-1))

    def rows(name):
        return lambda x, y, *more: run(name, (x, y, *more), *x.shape)

    return types.SimpleNamespace(
        **{name: elements(name) for name in ("relu", "logarithm", "affine")},
        **{name: rows(name) for name in ("softmax", "normalise", "row_mean", "extremes")},
        add_mean_square=lambda x, y: run("add_mean_square", (x, y), 1, x.numel()),
        scale=lambda x, factor, y: run("scale", (x, y), x.numel(), number=factor),
        lookup=lambda table, rows, kept, fill, y: run(
            "lookup", (table, rows, kept.view(torch.uint8), y), y.numel(), y.size(1), fill
        ),
        linear=lambda x, weight, bias, y: run("linear", (x, weight, bias, y), y.numel(), x.size(1)),
    )
