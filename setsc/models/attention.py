"""Fused attention over packed sequences."""

import torch
import torch.nn.functional as F
from torch import Tensor

from setsc.models.packing import Packed


def attend(q: Tensor, k: Tensor, v: Tensor, batch: Packed, causal: bool, at_slots: bool) -> Tensor:
    """Attention within each sequence, on [tokens, heads, size].

    With `at_slots`, q and the result have a row for each slot instead of each token.
    """
    mixed = torch.empty_like(q)
    each = batch.slots.shape[1]
    for run in batch.runs:
        keys, values = run.view(k), run.view(v)
        if run.prefix:
            keys, values = _after(k[run.prefix], keys), _after(v[run.prefix], values)
        rows = run.tokens
        if at_slots:
            rows = slice(run.sequences.start * each, run.sequences.stop * each)
        mask = None
        if causal and (at_slots or run.prefix):
            where = batch.positions[batch.slots[run.sequences] if at_slots else run.tokens]
            mask = torch.arange(keys.shape[2], device=q.device) <= where.view(run.count, 1, -1, 1)
        out = F.scaled_dot_product_attention(
            run.view(q, rows),
            keys,
            values,
            attn_mask=mask,
            is_causal=causal and mask is None,
            enable_gqa=q.shape[1] != k.shape[1],
        )
        run.view(mixed, rows).copy_(out)
    return mixed


def _after(prefix: Tensor, own: Tensor) -> Tensor:
    return torch.cat([prefix.transpose(0, 1).expand(len(own), -1, -1, -1), own], dim=2)


def attend_variable_length(q: Tensor, k: Tensor, v: Tensor, batch: Packed) -> Tensor:
    """Full attention for the whole batch in one flash kernel. CUDA and half precision only."""
    from torch.nn.attention.varlen import varlen_attn

    if (group := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
    bounds, longest = batch.bounds.int(), max(run.length for run in batch.runs)
    out = varlen_attn(q, k, v, bounds, bounds, longest, longest)
    assert isinstance(out, Tensor)
    return out
