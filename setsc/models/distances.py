"""DeBERTa's attention to relative positions, as a bias on the attention scores.

The position projections are made once, not once a batch, and only the distances that occur are
multiplied.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from setsc.models.packing import Run

# A block of tokens needs the distances of one sequence and one block, not of two sequences.
_BLOCK = 64
_ALIGNED_ROWS = 8  # Tensor cores take products whose width is a multiple of this.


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
        self.bucket_keys, self.bucket_queries = (
            F.pad(table.transpose(0, 1), (0, 0, 0, _ALIGNED_ROWS)) for table in (keys, queries)
        )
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
        return (
            q.transpose(0, 1) @ self.bucket_keys[:, used].mT,
            k.transpose(0, 1) @ self.bucket_queries[:, used].mT,
            self.buckets[self.zero - reach : self.zero + reach + 1] - low,
        )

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
