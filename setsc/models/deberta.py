"""DeBERTa-v3's classifier over packed sequences, on the modules that transformers loaded.

It gives transformers' logits with less work: no padding, position projections made once instead
of once a batch, only the distances that occur, and a last layer computed at [CLS] alone.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from setsc.models.packing import Packed


def supports(config: Any) -> bool:
    """Whether the config is the v3 recipe; any other goes through transformers' forward pass."""
    return (
        config.model_type == "deberta-v2"
        and getattr(config, "relative_attention", False)
        and getattr(config, "share_att_key", False)
        and getattr(config, "position_buckets", -1) > 0
        and sorted(config.pos_att_type or ()) == ["c2p", "p2c"]
        and not config.type_vocab_size
        and not getattr(config, "conv_kernel_size", 0)
    )


class PackedDeberta:
    @torch.inference_mode()
    def __init__(self, model: Any) -> None:
        self.model = model
        self.layers = model.deberta.encoder.layer
        self.reach = model.config.max_position_embeddings
        first = self.layers[0].attention.self
        self.heads = (first.num_attention_heads, first.attention_head_size)
        self.scale = (3 * first.attention_head_size) ** -0.5

        distances = torch.arange(1 - self.reach, self.reach)
        span = first.position_buckets
        buckets = make_log_bucket_position(distances, span, first.max_relative_positions)
        rows = (buckets.long() + span).clamp(0, 2 * span - 1).to(model.device)
        embeddings = model.deberta.encoder.get_rel_embedding()

        def table(projection: Any, order: Tensor) -> Tensor:
            projected = projection(embeddings)[order].unflatten(-1, self.heads) * self.scale
            return projected.transpose(0, 1).contiguous()

        # Keys are ordered by j - i and queries by i - j, for query i and key j.
        attentions = [layer.attention.self for layer in self.layers]
        self.position_keys = [table(a.key_proj, rows.flip(0)) for a in attentions]
        self.position_queries = [table(a.query_proj, rows) for a in attentions]

    def __call__(self, batch: Packed) -> Tensor:
        embed = self.model.deberta.embeddings
        x = embed(input_ids=batch.ids[None], position_ids=batch.positions[None])[0]
        for depth, layer in enumerate(self.layers):
            last = depth == len(self.layers) - 1
            attention = layer.attention.self
            k = attention.key_proj(x).unflatten(-1, self.heads)
            v = attention.value_proj(x).unflatten(-1, self.heads)
            if last:
                x = x[batch.bounds[:-1]]
            q = attention.query_proj(x).unflatten(-1, self.heads)
            mixed = torch.empty_like(q)
            for run in batch.runs:
                rows = run.sequences if last else run.tokens
                bias = self._by_distance(q[rows], self.position_keys[depth], run.count, run.length)
                by_key = self._by_distance(
                    k[run.tokens], self.position_queries[depth], run.count, run.length
                )
                bias = bias + by_key.mT[:, :, : bias.shape[2]]
                out = F.scaled_dot_product_attention(
                    run.view(q, rows), run.view(k), run.view(v), attn_mask=bias, scale=self.scale
                )
                run.view(mixed, rows).copy_(out)
            x = layer.attention.output(mixed.flatten(1), x)
            x = layer.output(layer.intermediate(x), x)
        logits: Tensor = self.model.classifier(self.model.pooler(x[:, None]))
        return logits

    def _by_distance(self, x: Tensor, table: Tensor, count: int, length: int) -> Tensor:
        """[count, heads, a, b]: the product of token a with the table's row for distance b - a."""
        width = 2 * length - 1
        near = table[:, self.reach - length : self.reach + length - 1]
        products = torch.bmm(x.transpose(0, 1), near.mT)
        rows = len(x) // count
        # Each token needs the window one to the left of the token before: a stride, not a gather.
        return products.as_strided(
            (count, len(table), rows, length),
            (rows * width, len(x) * width, width - 1, 1),
            length - 1,
        )
