"""Many rows times a triangular matrix, and the part of that which missing values leave."""

import math

import numpy as np

from stream_maha.kernels import Bools, Floats, Ints, inlined, kernel, kernel_with

TILE = 64  # rows that are multiplied together


@inlined
def _four(weights: Floats, row: int, start: int) -> tuple[float, float, float, float]:
    return weights[row, start], weights[row, start + 1], weights[row, start + 2], weights[row, start + 3]


@kernel_with(fastmath={"contract"})
def multiply(
    values: Floats, row_step: int, column_step: int, mean: Floats, weights: Floats, out: Floats, work: Floats
) -> bool:
    """out = (rows − mean)·weightsᵀ, for upper triangular weights that are padded to a multiple of 4.

    Faster than BLAS on narrow rows: it makes one pass, skips the zeros and wakes no threads.
    Centring comes first, since rows·factor − mean·factor would lose the digits that an offset takes.
    """
    rows, width = out.shape
    z, tile, check = work[: 4 * TILE], work[4 * TILE :], 0.0
    for start in range(0, rows if width else 0, TILE):
        count = min(TILE, rows - start)
        for j in range(width):
            first, centre, target = start * row_step + j * column_step, mean[j], tile[j * TILE :]
            for r in range(count):
                target[r] = values[np.uint64(first + r * row_step)] - centre
        for j in range(0, width, 4):
            for r in range(4 * TILE):
                z[r] = 0.0
            for i in range(j, width, 4):  # four inputs by four outputs, so the weights stay in registers
                a, b, c, d = (
                    _four(weights, j, i),
                    _four(weights, j + 1, i),
                    _four(weights, j + 2, i),
                    _four(weights, j + 3, i),
                )
                x = tile[i * TILE :]
                for r in range(TILE):
                    p, q, u, v = x[r], x[TILE + r], x[2 * TILE + r], x[3 * TILE + r]
                    z[r] = z[r] + a[0] * p + a[1] * q + a[2] * u + a[3] * v
                    z[TILE + r] = z[TILE + r] + b[0] * p + b[1] * q + b[2] * u + b[3] * v
                    z[2 * TILE + r] = z[2 * TILE + r] + c[0] * p + c[1] * q + c[2] * u + c[3] * v
                    z[3 * TILE + r] = z[3 * TILE + r] + d[0] * p + d[1] * q + d[2] * u + d[3] * v
            for r in range(min(4, width - j) * TILE):  # no later output needs these inputs
                tile[np.uint64(j * TILE + r)] = z[r]
        for r in range(count):
            row = out[start + r]
            for j in range(width):
                row[j] = tile[np.uint64(j * TILE + r)]
            check += row[0]  # the first output depends on every input
    return math.isfinite(check)


@kernel
def project(whitened: Floats, missing: Bools, order: Ints, factor: Floats, basis: Floats) -> None:
    """Take from each row what its missing inputs could explain. `order` groups rows by their gaps."""
    width, previous, rank = len(factor), -1, 0
    for row in order:
        changed = previous < 0
        for j in range(width):
            changed |= missing[row, j] != missing[previous, j]
        if changed:
            rank = 0
            for j in range(width):
                if missing[row, j]:
                    _extend(basis, rank, factor[j])
                    rank += 1
        _remove(basis, rank, whitened[row])
        previous = row


@kernel
def _extend(basis: Floats, rank: int, vector: Floats) -> None:
    """Gram–Schmidt."""
    new, norm = basis[rank], 0.0
    for j in range(len(new)):
        new[j] = vector[j]
    _remove(basis, rank, new)
    for value in new:
        norm += value * value
    for j in range(len(new)):
        new[j] /= math.sqrt(norm)


@kernel
def _remove(basis: Floats, rank: int, vector: Floats) -> None:
    for k in range(rank):
        along = 0.0
        for j in range(len(vector)):
            along += basis[k, j] * vector[j]
        for j in range(len(vector)):
            vector[j] -= along * basis[k, j]
