"""The steps between a model's matrix products, in plain torch. fused.py has their twins.

The position projections are made once, not once a batch, and only the distances that occur are
multiplied.
"""

import math
from contextlib import AbstractContextManager

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from setsc.models.devices import is_apple_gpu, shape_step
from setsc.models.linear import Float8Rows
from setsc.models.packing import Packed, Run

# A block of tokens needs the distances of one sequence and one block, not of two sequences.
_BLOCK = 64
_ALIGNED_ROWS = 8  # Tensor cores take products whose width is a multiple of this.
_KEY_STEP = 16
Rows = Tensor | Float8Rows  # a matrix as the next product takes it


def bucket_rows(reach: int, span: int, farthest: int) -> Tensor:
    """For each distance from 1 - reach to reach - 1, its row of the position embeddings."""
    distances = torch.arange(1 - reach, reach)
    near = span // 2
    steps = (distances.abs().clamp(min=near) / near).log() / math.log((farthest - 1) / near)
    far = ((steps * (near - 1)).ceil() + near) * distances.sign()
    return (distances.where(distances.abs() <= near, far.long()) + span).clamp(0, 2 * span - 1)


class Distances:
    def __init__(self, queries: Tensor, keys: Tensor, rows: Tensor) -> None:
        """`queries` and `keys` are the projected position embeddings, as [rows, heads, size].

        `rows` is from `bucket_rows`, and on the host.
        """
        self.rows = rows.tolist()
        self.zero = len(rows) // 2
        self.buckets = rows.int().to(keys.device)
        # The fused kernel looks up each distance's bucket, so its tables have a row for each.
        self.bucket_keys = F.pad(keys.transpose(0, 1), (0, 0, 0, _ALIGNED_ROWS))
        self.bucket_queries = F.pad(queries.transpose(0, 1), (0, 0, 0, _ALIGNED_ROWS))
        # For query i and key j, the keys are ordered by j - i and the queries by i - j.
        scale = queries.shape[-1] ** -0.5
        self.keys = (keys * scale).transpose(0, 1)[:, self.buckets.flip(0)]
        self.queries = (queries * 3**-0.5 * scale).transpose(0, 1)[:, self.buckets]

    def by_bucket(self, q: Tensor, k: Tensor, reach: int) -> tuple[Tensor, Tensor, Tensor]:
        """The queries' and the keys' products with the buckets in use, as [heads, tokens, buckets].

        The third tensor has the bucket of each distance from -reach to reach.
        """
        low, high = self.rows[self.zero - reach], self.rows[self.zero + reach]
        used = slice(low, high + _ALIGNED_ROWS - (high - low) % _ALIGNED_ROWS)
        by_query = q.transpose(0, 1) @ self.bucket_keys[:, used].mT
        by_key = k.transpose(0, 1) @ self.bucket_queries[:, used].mT
        return by_query, by_key, self.buckets[self.zero - reach : self.zero + reach + 1] - low

    def bias(
        self, positions: Tensor, run: Run, q: Tensor, k: Tensor, asking: slice | Tensor
    ) -> Tensor:
        """[count, heads, queries, keys]. A run without a parent asks from position 0 on."""
        if run.keys is not None:
            apart = (positions[run.keys] - positions[asking][:, None]).long()
            most = int(apart.abs().max())
            near = slice(self.zero - most, self.zero + most + 1)
            # take_along_dim would spend a remainder on each head's copy of the index.
            shape = (*q.shape[:3], k.shape[2])
            by_query = (q @ self.keys[:, near].mT).gather(3, (most + apart).expand(shape))
            by_key = (self.queries[:, near] @ k.mT).gather(2, (most - apart).expand(shape))
            return by_query.add_(by_key)
        bias = q.new_empty(*q.shape[:3], k.shape[2])
        for start in range(0, q.shape[2], _BLOCK):
            block = slice(start, start + _BLOCK)
            bias[:, :, block] = self._products(q[:, :, block], self.keys, start, k.shape[2])
        for start in range(0, k.shape[2], _BLOCK):
            block = slice(start, start + _BLOCK)
            bias[..., block] += self._products(k[:, :, block], self.queries, start, q.shape[2]).mT
        return bias

    def _products(self, x: Tensor, table: Tensor, start: int, others: int) -> Tensor:
        """[count, heads, a, b]: token start + a, times the table's row for its distance to b."""
        count, heads, rows, _ = x.shape
        width = others + rows - 1
        first = self.zero - start - rows + 1
        products = torch.bmm(x.transpose(0, 1).flatten(1, 2), table[:, first : first + width].mT)
        # Each token needs the window one to the left of the token before: a stride, not a gather.
        strides = (rows * width, count * rows * width, width - 1, 1)
        return products.as_strided((count, heads, rows, others), strides, rows - 1)


def allowed_kernels() -> AbstractContextManager[object]:
    """All but cuDNN's, which builds a plan for each new shape, as nearly every run is."""
    backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(backends)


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
    padded = (F.pad(x, (0, 0, 0, -x.shape[2] % step, 0, 0, 0, more)) for x in (q, k, v, added))
    q, k, v, added = (x.contiguous() for x in padded)
    return F.scaled_dot_product_attention(q, k, v, attn_mask=added)[:count, :, :queries]


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x.float(), x.shape[-1:], eps=eps).to(x.dtype) * weight


class Steps:
    """Any step may write over the tensors that it is given."""

    def add_norm(
        self, x: Tensor, delta: Tensor | None, weight: Tensor, eps: float
    ) -> tuple[Tensor, Rows]:
        """The sum, and its RMS norm."""
        if delta is not None:
            x = x.add_(delta)
        return x, rms_norm(x, weight, eps)

    def rotate(
        self, x: Tensor, cos: Tensor, sin: Tensor, norms: Tensor | None, eps: float
    ) -> Tensor:
        """Rotary positions in fp32 on [tokens, heads, size], pairing j with j + size / 2.

        `cos` and `sin` are [tokens, size / 2]. `norms` are the weights of each head's RMS norm.
        """
        if norms is not None:
            x = rms_norm(x, norms, eps)
        a, b = x.float().chunk(2, dim=-1)
        cos, sin = cos[:, None], sin[:, None]
        return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).to(x.dtype)

    def attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        batch: Packed,
        slots: Tensor | None,
        distances: Distances | None,
    ) -> Rows:
        """Attention within each sequence and to its parent, on [tokens, heads, size].

        Given `slots` ([sequences, slots]), q and the result have a row for each of those.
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
        return mixed.flatten(1)

    def gated(self, gate_and_up: Tensor) -> Rows:
        gate, up = gate_and_up.chunk(2, dim=-1)
        return F.silu(gate).mul_(up)

    def add_layer_norm(self, x: Tensor, delta: Tensor, norm: nn.LayerNorm) -> Tensor:
        """An encoder's norm of the sum. It leaves x as it is."""
        return norm(delta.add_(x))


class BertOnCpu(Steps):
    """For float32, and sequences that stand alone."""

    def attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        batch: Packed,
        slots: Tensor | None,
        distances: Distances | None,
    ) -> Rows:
        """Full attention within each sequence, in the way that a CPU is quickest at.

        Its softmax takes keys 16 at a time, and those left over one by one. So each sequence's
        keys run on into its neighbour's, up to a whole step, and a mask hides those.
        """
        mixed = torch.empty_like(q, memory_format=torch.contiguous_format)
        for run in batch.runs:
            length = (run.tokens.stop - run.tokens.start) // run.count
            spare = -length % _KEY_STEP
            hidden = F.pad(q.new_zeros(1, length), (0, spare), value=-torch.inf)
            keys, values = (_running_on(x, run, length, spare) for x in (k, v))
            run.view(mixed).copy_(_dot_product_attention(run.view(q), keys, values, hidden, False))
        return mixed.flatten(1)
