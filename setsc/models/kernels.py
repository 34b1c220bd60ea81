"""Triton kernels for the steps between matrix products. fused.py launches them."""

import os

import triton
import triton.language as tl

_INTERPRETED = tl.constexpr(os.environ.get("TRITON_INTERPRET") == "1")


@triton.jit
def _dot(a: tl.tensor, b: tl.tensor, sums: tl.tensor) -> tl.tensor:
    if _INTERPRETED:  # The interpreter would multiply a bfloat16's bits as an integer.
        a, b = a.to(tl.float32), b.to(tl.float32)
    return tl.dot(a, b, sums, input_precision="ieee")  # The default cuts float32 to ten bits.


@triton.jit
def _store(
    out: tl.tensor, scales: tl.tensor, row: tl.tensor, columns: tl.tensor, y: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """Given `scales`, the row is stored in 8 bits."""
    if scales is not None:
        scale = tl.maximum(tl.max(tl.abs(y)), 1e-12) / 448.0  # the largest e4m3 number
        tl.store(scales + row, scale)
        y = y * (1.0 / scale)
    tl.store(out + row * WIDTH + columns, y.to(out.dtype.element_ty), columns < WIDTH)


@triton.jit
def add_norm(
    x: tl.tensor, delta: tl.tensor, weight: tl.tensor, out: tl.tensor, scales: tl.tensor,
    eps: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    live = columns < WIDTH
    y = tl.load(x + row * WIDTH + columns, live, other=0.0)
    if delta is not None:
        more = tl.load(delta + row * WIDTH + columns, live, other=0.0)
        y = (y.to(tl.float32) + more.to(tl.float32)).to(y.dtype)
        tl.store(x + row * WIDTH + columns, y, live)
    y = y.to(tl.float32)
    y *= tl.rsqrt(tl.sum(y * y) / WIDTH + eps)
    y *= tl.load(weight + columns, live, other=0.0).to(tl.float32)
    _store(out, scales, row, columns, y, WIDTH)


@triton.jit
def gated(
    x: tl.tensor, out: tl.tensor, scales: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live = columns < WIDTH
    gate = tl.load(x + row * 2 * WIDTH + columns, live, other=0.0).to(tl.float32)
    up = tl.load(x + (row * 2 + 1) * WIDTH + columns, live, other=0.0).to(tl.float32)
    _store(out, scales, row, columns, gate * tl.sigmoid(gate) * up, WIDTH)


@triton.jit
def narrow(
    x: tl.tensor, out: tl.tensor, scales: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    y = tl.load(x + row * WIDTH + columns, columns < WIDTH, other=0.0).to(tl.float32)
    _store(out, scales, row, columns, y, WIDTH)


@triton.jit
def rotate(
    x: tl.tensor, cos: tl.tensor, sin: tl.tensor, norms: tl.tensor, eps: tl.tensor,
    stride: tl.tensor, HEADS: tl.constexpr, HALF: tl.constexpr, HEAD_BLOCK: tl.constexpr,
    HALF_BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    heads = tl.arange(0, HEAD_BLOCK)[:, None]
    pairs = tl.arange(0, HALF_BLOCK)[None, :]
    live = (heads < HEADS) & (pairs < HALF)
    within = heads * 2 * HALF + pairs
    at = x + row * stride + within
    c = tl.load(cos + row * HALF + pairs, pairs < HALF)
    s = tl.load(sin + row * HALF + pairs, pairs < HALF)
    a = tl.load(at, live, other=0.0).to(tl.float32)
    b = tl.load(at + HALF, live, other=0.0).to(tl.float32)
    if norms is not None:
        scale = tl.rsqrt(tl.sum(a * a + b * b, 1) / (2 * HALF) + eps)[:, None]
        a *= scale * tl.load(norms + within, live).to(tl.float32)
        b *= scale * tl.load(norms + within + HALF, live).to(tl.float32)
    tl.store(at, (a * c - b * s).to(x.dtype.element_ty), live)
    tl.store(at + HALF, (b * c + a * s).to(x.dtype.element_ty), live)


@triton.jit
def add_layer_norm(
    x: tl.tensor, delta: tl.tensor, weight: tl.tensor, bias: tl.tensor, eps: tl.tensor,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    columns = tl.arange(0, BLOCK)
    live = columns < WIDTH
    at = tl.program_id(0).to(tl.int64) * WIDTH + columns
    y = tl.load(x + at, live, other=0.0).to(tl.float32)
    y += tl.load(delta + at, live, other=0.0).to(tl.float32)
    y = tl.where(live, y - tl.sum(y) / WIDTH, 0.0)
    y *= tl.rsqrt(tl.sum(y * y) / WIDTH + eps)
    y *= tl.load(weight + columns, live).to(tl.float32)
    y += tl.load(bias + columns, live).to(tl.float32)
    tl.store(delta + at, y.to(delta.dtype.element_ty), live)


@triton.jit(do_not_specialize=["queries", "keys", "reach", "width"])
def attend(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, ranges: tl.tensor,
    queries: tl.tensor, keys: tl.tensor, q_stride: tl.tensor, k_stride: tl.tensor, scale: tl.tensor,
    by_query: tl.tensor, by_key: tl.tensor, buckets: tl.tensor, query_positions: tl.tensor,
    key_positions: tl.tensor, reach: tl.tensor, width: tl.tensor,
    HEADS: tl.constexpr, GROUP: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr,
) -> None:  # fmt: skip
    """Flash attention for M queries of one head, which meet their keys N at a time.

    Each query sees two ranges of keys, its parent's and its own. That one form serves full, causal
    and read-once attention, and the last layer's few queries.
    """
    head = tl.program_id(1).to(tl.int64)
    i = tl.program_id(0) * M + tl.arange(0, M)
    live = i < queries
    d = tl.arange(0, BLOCK)[None, :]
    real = live[:, None] & (d < SIZE)
    asked = tl.load(q + i[:, None].to(tl.int64) * q_stride + head * SIZE + d, real, other=0.0)
    best = tl.full([M], -1e30, tl.float32)
    total = tl.zeros([M], tl.float32)
    mixed = tl.zeros([M, BLOCK], tl.float32)
    if by_query is not None:
        here = tl.load(query_positions + i, live, other=0)
    for part in tl.static_range(2):
        low = tl.load(ranges + i * 4 + 2 * part, live, other=0)
        high = tl.load(ranges + i * 4 + 2 * part + 1, live, other=0)
        stop = tl.max(high)
        for start in range(tl.min(tl.where(high > low, low, stop)), stop, N):
            j = start + tl.arange(0, N)
            at = j[:, None].to(tl.int64) * k_stride + head // GROUP * SIZE + d
            loaded = (j[:, None] < stop) & (d < SIZE)
            seen = (j[None, :] >= low[:, None]) & (j[None, :] < high[:, None])
            scores = _dot(asked, tl.trans(tl.load(k + at, loaded, other=0.0)), None)
            if by_query is not None:
                there = tl.load(key_positions + j, j < stop, other=0)
                bucket = tl.load(buckets + reach + here[:, None] - there[None, :], seen, other=0)
                first = by_query + head * queries * width + (i[:, None] * width + bucket)
                second = by_key + head * keys * width + (j[None, :] * width + bucket)
                scores += tl.load(first, seen, other=0.0).to(tl.float32)
                scores += tl.load(second, seen, other=0.0).to(tl.float32)
            scores = tl.where(seen, scores * (scale * 1.4426950408889634), -float("inf"))  # log2(e)
            new_best = tl.maximum(best, tl.max(scores, 1))
            weights = tl.exp2(scores - new_best[:, None])
            fade = tl.exp2(best - new_best)
            total = total * fade + tl.sum(weights, 1)
            values = tl.load(v + at, loaded, other=0.0)
            mixed = _dot(weights.to(values.dtype), values, mixed * fade[:, None])
            best = new_best
    mixed /= tl.where(live, total, 1.0)[:, None]
    to = out + (i[:, None].to(tl.int64) * HEADS + head) * SIZE + d
    tl.store(to, mixed.to(out.dtype.element_ty), real)
