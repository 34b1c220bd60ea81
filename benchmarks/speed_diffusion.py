"""Scoring at LLaDA's and Dream's shapes against the reference loop. Needs no data or network.

A GPU runs every layer. A CPU runs a few and extrapolates from their mean time, because a shallow
model would flatter our smaller head. Both sides get the same allocator tuning and the same method.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.common import Timed, matrix_peak, print_table, timed
from benchmarks.random_checkpoint import FULL_SIZE, random_tensors
from benchmarks.reference import reference_loop, reference_model
from setsc.messages import size_text
from setsc.models.checkpoint import Shape, shape_of
from setsc.models.devices import Hardware, detect, keep_freed_memory
from setsc.models.packing import NO_PARENT, Sequences
from setsc.models.transformer import Engine, Transformer, hub_parts
from setsc.scoring.batching import Batcher

# For the GoEmotions and Reuters test slices, under SmolLM2's byte-level BPE with the cut at 600:
# the tokens in a document at its 5th, 15th … 95th percentile, and in each label.
LENGTHS = {
    "short": (
        [4, 7, 10, 13, 15, 17, 20, 24, 27, 31],
        [1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
    ),
    "long": (
        [35, 75, 101, 126, 152, 176, 208, 269, 383, 600],
        [2, 3, 4, 1, 2, 1, 2, 1, 1, 1, 2, 2, 1, 2, 1, 3, 1, 2, 1, 1],
    ),
}
# Of the prompt's tokens, those from the question mark to the mask follow the label.
_PROMPT_TOKENS = 16
_AFTER_LABEL = 5
_ANSWERS = (1, 2)
_TOLERANCE = {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.25}

Documents = list[list[list[int]]]


def documents_like(name: str, count: int, vocabulary: int) -> Documents:
    """For each document, a sequence for each label."""
    percentiles, labels = LENGTHS[name]
    random = np.random.default_rng(0)
    found = []
    for index in range(count):
        # Too few to stand for the spread, they take the mean length.
        length = percentiles[index % 10] if count >= 10 else round(np.mean(percentiles))
        text = random.integers(vocabulary, size=length + _PROMPT_TOKENS).tolist()
        found.append([text + random.integers(vocabulary, size=n).tolist() for n in labels])
    return found


def useful_operations(shape: Shape, lengths: np.ndarray) -> float:
    """Matrix work on real tokens only. The last layer needs just keys and values of most."""
    attention = 2 * shape.heads * shape.head_size * lengths**2
    full = (shape.layers - 1) * (shape.layer_parameters * lengths + attention)
    key_value = 2 * shape.kv_heads * shape.head_size * shape.width
    return 2 * float((full + key_value * (lengths - 1) + shape.layer_parameters).sum())


def build(shape: Shape, hardware: Hardware) -> tuple[Transformer, Tensor]:
    with torch.device("meta"):
        model = Transformer(shape).to(getattr(torch, hardware.dtype)).requires_grad_(False)
    model.to_empty(device=hardware.device)
    head = torch.empty_like(model.embedding)
    parts: dict[str, Tensor] = {}
    for ours, tensor in (model.state_dict() | {"head": head}).items():
        parts |= hub_parts(shape, ours, tensor)
    for name, tensor in random_tensors(shape):
        parts[name].copy_(tensor)
    return model, head


def at_full_depth(
    work: Callable[[], np.ndarray], layers: Sequence[nn.Module], depth: int, device: str
) -> Timed:
    """Time the work, as if the model had `depth` layers.

    The clock is read at each layer, so one pass gives the time with all its layers and with only
    the last. Subtracting two separate passes would multiply the head's jitter by the depth.
    """
    if len(layers) == depth:
        return timed(work, device)
    spent = np.zeros(len(layers) - 1)

    def clock(index: int, sign: int, *_: object) -> None:
        spent[index] += sign * time.perf_counter()

    with ExitStack() as hooks:
        for index, layer in enumerate(layers[:-1]):
            hooks.enter_context(layer.register_forward_pre_hook(partial(clock, index, -1)))
            hooks.enter_context(layer.register_forward_hook(partial(clock, index, 1)))
        run = timed(work, device)
    return replace(run, seconds=run.seconds - spent.sum() + (depth - 1) * spent.mean())


def race(
    model: Transformer, head: Tensor, name: str, hardware: Hardware, depth: int, options: Any
) -> tuple[Documents, dict[str, tuple[float, Timed]]]:
    """Each side's pairs a second in its median run. They run in turn, on the same weights."""
    engine = Engine(model, lambda rows: head[rows])
    plain = reference_model(model, head)
    batcher = Batcher(hardware.batch_tokens(head.nbytes * depth), hardware.dtype)
    loop = reference_loop(plain, model.shape.family.shift, _ANSWERS)
    whole = documents_like(name, options.documents or (1 if hardware.is_cpu else 30), len(head))
    # Exact scoring costs the same for each label, so a CPU need time only a few on long texts.
    documents = [
        d[: options.long_labels] if hardware.is_cpu and name == "long" else d for d in whole
    ]

    def ours(families: Documents) -> np.ndarray:
        """The last score of each family, whose first sequence is the parent of any others."""

        def compute(batch: np.ndarray) -> tuple[np.ndarray, Tensor]:
            ids = [each for index in batch for each in families[index]]
            sizes = np.array([len(families[index]) for index in batch])
            firsts = (sizes.cumsum() - sizes).repeat(sizes)
            sequences = replace(
                Sequences.of(ids, [[len(each) - 1] for each in ids]),
                parents=np.where(firsts == np.arange(len(ids)), NO_PARENT, firsts),
            )
            return batch.repeat(sizes), engine.read(sequences, _ANSWERS).logits[:, 0]

        scores = np.empty(len(families))
        lengths = np.array([sum(map(len, family)) for family in families])
        for owners, logits in batcher.run(lengths, compute):
            scores[owners] = logits[:, 0] - logits[:, 1]
        return scores

    def exact(some: Documents) -> np.ndarray:
        return ours([[ids] for document in some for ids in document])

    def once(some: Documents) -> np.ndarray:
        starts = [max(1, min(map(len, document)) - 1 - _AFTER_LABEL) for document in some]
        return ours(
            [
                [pairs[0][:at], *(ids[at:] for ids in pairs)]
                for pairs, at in zip(some, starts, strict=True)
            ]
        )

    def reference(some: Documents) -> np.ndarray:
        return torch.cat([loop(document) for document in some]).numpy()

    sides = {exact: (documents, model.layers), reference: (documents, plain.model.layers)}
    sides |= {once: (whole, model.layers)} if name == "long" else {}
    for side in sides:
        side([[documents[0][0][:8]]] if hardware.is_cpu else documents[:10])
    runs = [
        [
            at_full_depth(partial(s, pairs), layers, depth, hardware.device)
            for s, (pairs, layers) in sides.items()
        ]
        for _ in range(options.repeats)
    ]
    found = {}
    for (side, (pairs, _)), times in zip(sides.items(), zip(*runs, strict=True), strict=True):
        found[side.__name__] = (
            sum(map(len, pairs)) / np.median([t.seconds for t in times]),
            times[0],
        )
    gap = np.abs(found["exact"][1].result - found["reference"][1].result).max()
    if gap > _TOLERANCE[hardware.dtype]:
        raise SystemExit(f"The two sides disagree by {gap:.4f}.")
    return documents, found


def rows(family: str, hardware: Hardware, peak: float, options: Any) -> Iterator[list[str]]:
    full = shape_of(FULL_SIZE[family], family)
    model, head = build(replace(full, layers=options.depth) if hardware.is_cpu else full, hardware)
    body = (full.layers * full.layer_parameters + head.numel()) * head.element_size()
    for name in LENGTHS:
        documents, sides = race(model, head, name, hardware, full.layers, options)
        (rate, ours) = sides["exact"]
        (their_rate, theirs) = sides["reference"]
        lengths = np.array([len(ids) for document in documents for ids in document], float)
        operations = useful_operations(full, lengths) / len(lengths)
        yield [
            f"{family}, {name}",
            f"{rate:.3g}",
            f"{their_rate:.3g}",
            f"{rate / their_rate:.2f}",
            f"{sides['once'][0] / their_rate:.1f}" if "once" in sides else "",
            f"{operations * rate / peak:.0%}",
            f"{size_text(body + ours.memory)} / {size_text(body + head.nbytes + theirs.memory)}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--families", nargs="+", default=list(FULL_SIZE))
    parser.add_argument("--documents", type=int, help="default: 30 on a GPU, 1 on a CPU")
    parser.add_argument("--depth", type=int, default=2, help="the layers that a CPU runs")
    parser.add_argument("--long-labels", type=int, default=4, help="of the 20, on a CPU")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    keep_freed_memory()
    hardware = detect(options.device)
    peak = matrix_peak(hardware.device, hardware.dtype)
    print(f"{hardware.device}, {hardware.dtype}; matrix peak {peak / 1e9:,.0f} GFLOP/s\n")
    print_table(
        ["Shape", "Pairs/s", "Reference", "Exact", "Read once", "Of peak", "Memory, ours / theirs"],
        [row for f in options.families for row in rows(f, hardware, peak, options)],
    )


if __name__ == "__main__":
    main()
