"""Plain attention over packed sequences: one call of torch's for each run of them."""

from contextlib import AbstractContextManager

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from setsc.models.devices import is_apple_gpu, shape_step
from setsc.models.distances import Distances
from setsc.models.packing import Packed, Run

_KEY_STEP = 16


def allowed_kernels() -> AbstractContextManager[object]:
    """All but cuDNN's, which builds a plan for each new shape, as nearly every run is."""
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    batch: Packed,
    slots: Tensor | None = None,
    distances: Distances | None = None,
) -> Tensor:
    """Attention within each sequence and to its parent, on [tokens, heads, size].

    Given `slots` ([sequences, slots]), q and the result have a row for each, not for each token.
    """
    mixed = torch.empty_like(q, memory_format=torch.contiguous_format)
    if distances:  # A score is then a sum of three products, and scaled to match.
        q = q.mul_(3**-0.5)
    for run in batch.runs:
        rows = run.tokens
        mask = run.visible
        asking: slice | Tensor = run.tokens
        keys = run.view(k, run.keys)
        values = run.view(v, run.keys)
        if slots is not None:
            each = slots.shape[1]
            asking = slots[run.sequences].flatten()
            rows = slice(run.sequences.start * each, run.sequences.stop * each)
            if mask is not None:
                mask = mask[asking - run.tokens.start]
            elif batch.causal:
                where = batch.positions[asking].view(run.count, 1, -1, 1)
                mask = torch.arange(keys.shape[2], device=q.device) <= where
        queries = run.view(q, rows)
        if distances:
            added = distances.bias(batch.positions, run, queries, keys, asking)
            mask = added if mask is None else added.masked_fill_(~mask, -torch.inf)
        causal = batch.causal and mask is None
        run.view(mixed, rows).copy_(_dot_product_attention(queries, keys, values, mask, causal))
    return mixed


def attend_in_steps(q: Tensor, k: Tensor, v: Tensor, batch: Packed) -> Tensor:
    """Full attention within each sequence, in the way that a CPU is quickest at in float32.

    Its softmax takes keys 16 at a time, and those left over one by one. So each sequence's keys run
    on into its neighbour's, up to a whole step, and a mask hides those.
    """
    mixed = torch.empty_like(q, memory_format=torch.contiguous_format)
    for run in batch.runs:
        length = (run.tokens.stop - run.tokens.start) // run.count
        spare = -length % _KEY_STEP
        hidden = F.pad(q.new_zeros(1, length), (0, spare), value=-torch.inf)
        keys, values = (_running_on(x, run, length, spare) for x in (k, v))
        run.view(mixed).copy_(_dot_product_attention(run.view(q), keys, values, hidden, False))
    return mixed


def _running_on(packed: Tensor, run: Run, length: int, spare: int) -> Tensor:
    """Like the run's view, with `spare` more tokens in each sequence. Zeros follow the last."""
    own = packed[run.tokens.start : run.tokens.stop + spare]
    if (lacking := run.tokens.stop + spare - len(packed)) > 0:
        own = F.pad(own, (0, 0, 0, 0, 0, lacking))
    return own.unfold(0, length + spare, length).transpose(2, 3)


def _dot_product_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool
) -> Tensor:
    """torch's attention, on inputs for which it has a kernel that is right."""
    # CUDA's kernel for masks, the only one on older cards, takes no grouped heads.
    if (group := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
    if not is_apple_gpu(q.device.type):
        return F.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=causal)

    # MPS also gives wrong values for views, so each input is copied into a larger tensor.
    step = shape_step(q.device.type)
    count, _, queries, _ = q.shape
    added = q.new_zeros(count, q.shape[1], queries, k.shape[2])
    if causal:
        mask = torch.ones_like(added[0, 0], dtype=torch.bool).tril()
    if mask is not None:
        added = added.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else added + mask
    more = (1 << (count - 1).bit_length()) - count
    added = F.pad(added, (0, -k.shape[2] % step), value=-torch.inf)
    q, k, v, added = (
        F.pad(x, (0, 0, 0, -x.shape[2] % step, 0, 0, 0, more)).contiguous()
        for x in (q, k, v, added)
    )
    return F.scaled_dot_product_attention(q, k, v, attn_mask=added)[:count, :, :queries]
