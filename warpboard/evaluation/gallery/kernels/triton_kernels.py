"""The functions of portable.cu, in Triton."""

import types

import triton
import triton.language as tl


@triton.jit
def map_kernel(x, y, n, factor, OPERATION: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + i, i < n)
    if OPERATION == "relu":
        value = tl.maximum(value, 0.0)
    if OPERATION == "log":
        value = tl.log(value)
    tl.store(y + i, value * factor, i < n)


@triton.jit
def row_kernel(x, y, extra, other, width, OPERATION: tl.constexpr, BLOCK: tl.constexpr):
    row, j = tl.program_id(0), tl.arange(0, BLOCK)
    inside = j < width
    value = tl.load(x + row * width + j, inside, 0.0)
    if OPERATION == "mean":
        tl.store(y + row, tl.sum(value) / width)
    if OPERATION == "mean_square":
        tl.atomic_add(y, tl.sum(value * value) / (width * tl.num_programs(0)))
    if OPERATION == "extremes":
        top, place = tl.max(tl.where(inside, value, -float("inf")), 0, return_indices=True)
        tl.store(y + row, top)
        tl.store(extra + row, place)
    if OPERATION == "softmax":
        value = tl.where(inside, value, -float("inf"))
        value = tl.exp(value - tl.max(value))
        tl.store(y + row * width + j, value / tl.sum(value), inside)
    if OPERATION == "normalise":
        value = tl.where(inside, value - tl.sum(value) / width, 0.0)
        value *= tl.rsqrt(tl.sum(value * value) / width + 1e-5)
        tl.store(y + row * width + j, value, inside)
    if OPERATION == "affine":
        value = value * tl.load(extra + j, inside) + tl.load(other + j, inside)
        tl.store(y + row * width + j, value, inside)


@triton.jit
def lookup_kernel(table, rows, kept, fill, y, width, BLOCK: tl.constexpr):
    i, j = tl.program_id(0), tl.arange(0, BLOCK)
    value = tl.load(table + tl.load(rows + i) * width + j, j < width)
    tl.store(y + i * width + j, tl.where(tl.load(kept + i), value, fill), j < width)


@triton.jit
def linear_kernel(x, weight, bias, y, height, width, BLOCK: tl.constexpr):
    row, j = tl.program_id(0), tl.arange(0, BLOCK)
    left = tl.load(x + row * width + j, j < width, 0.0)
    for k in range(height):
        right = tl.load(weight + k * width + j, j < width, 0.0)
        tl.store(y + row * height + k, tl.sum(left * right) + tl.load(bias + k))


def over_elements(operation, x, y, factor=1.0):
    map_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), factor, operation)
    return y


def over_rows(operation, x, y, extra=None, other=None):
    block = triton.next_power_of_2(x.size(1))
    warps = 16 if block > 4096 else 4
    row_kernel[(len(x),)](x, y, extra, other, x.size(1), operation, block, num_warps=warps)
    return y


def lookup(table, rows, kept, fill, y):
    block = triton.next_power_of_2(y.size(1))
    lookup_kernel[(len(y),)](table, rows, kept, fill, y, y.size(1), block)
    return y


def linear(x, weight, bias, y):
    block = triton.next_power_of_2(x.size(1))
    linear_kernel[(len(x),)](x, weight, bias, y, y.size(1), x.size(1), block)
    return y


def load_kernels():
    return types.SimpleNamespace(
        relu=lambda x, y: over_elements("relu", x, y),
        logarithm=lambda x, y: over_elements("log", x, y),
        scale=lambda x, factor, y: over_elements("scale", x, y, factor),
        affine=lambda x, gain, shift, y: over_rows("affine", x, y, gain, shift),
        softmax=lambda x, y: over_rows("softmax", x, y),
        row_mean=lambda x, y: over_rows("mean", x, y),
        add_mean_square=lambda x, y: over_rows("mean_square", x, y),
        extremes=lambda x, places, y: over_rows("extremes", x, y, places),
        normalise=lambda x, y: over_rows("normalise", x, y),
        lookup=lookup,
        linear=linear,
    )
