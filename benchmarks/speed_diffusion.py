"""Exact scoring at LLaDA's and Dream's shapes against the reference loop. Needs no data or network.

A GPU runs every layer. A CPU times two depths and extrapolates to the full one, because a shallow
model would flatter our smaller head.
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
from setsc.models import fast_paths
from setsc.models.architecture import Shape, shape_of
from setsc.models.devices import Hardware, detect, keep_freed_memory
from setsc.models.engine import Engine
from setsc.models.packing import Request
from setsc.models.transformer import Transformer
from setsc.models.weights import hub_names
from setsc.scoring.batching import Batcher
from setsc.storage import size_text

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
_PROMPT_TOKENS, _ANSWERS = 16, (1, 2)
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


def useful_operations(shape: Shape, documents: Documents) -> float:
    """Matrix work on real tokens only. The last layer needs just keys and values of most."""
    lengths = np.array([len(ids) for document in documents for ids in document], float)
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
        names = hub_names(shape, ours)
        parts |= zip(names, tensor.chunk(len(names)), strict=True)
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
    return replace(run, seconds=run.seconds - spent.sum() + (depth - 1) * spent.min())


def race(
    model: Transformer,
    head: Tensor,
    documents: Documents,
    hardware: Hardware,
    depth: int,
    repeats: int,
) -> tuple[Timed, Timed]:
    """The best time of our side and of the reference, run in turn on the same weights."""
    engine, plain = Engine(model, lambda rows: head[rows]), reference_model(model, head)
    batcher = Batcher(hardware.batch_tokens, hardware.dtype)
    loop = reference_loop(plain, model.shape.family == "Dream", _ANSWERS)

    def ours(some: Documents) -> np.ndarray:
        keep_freed_memory()  # As loading a model does.
        requests = [Request(ids, [len(ids) - 1]) for document in some for ids in document]

        def compute(batch: list[int]) -> np.ndarray:
            return engine.logits([requests[i] for i in batch], _ANSWERS)[:, 0].cpu().numpy()

        scores, order = np.empty(len(requests)), range(len(requests))
        for batch, logits in batcher.run(order, lambda i: len(requests[i].ids), compute):
            scores[batch] = [yes - no for yes, no in logits]
        return scores

    def theirs(some: Documents) -> np.ndarray:
        keep_freed_memory(False)
        return torch.cat([loop(document) for document in some]).numpy()

    sides = {ours: list(model.layers), theirs: list(plain.model.layers)}
    for side in sides:
        side([[documents[0][0][:8]]] if hardware.is_cpu else documents[:10])
    runs = [
        [
            at_full_depth(partial(s, documents), its, depth, hardware.device)
            for s, its in sides.items()
        ]
        for _ in range(repeats)
    ]
    fast, slow = (min(side, key=lambda run: run.seconds) for side in zip(*runs, strict=True))
    if (gap := np.abs(fast.result - slow.result).max()) > _TOLERANCE[hardware.dtype]:
        raise SystemExit(f"The two sides disagree by {gap:.4f}.")
    return fast, slow


def rows(family: str, hardware: Hardware, peak: float, options: Any) -> Iterator[list[str]]:
    full = shape_of(FULL_SIZE[family], family)
    built = replace(full, layers=options.depth) if hardware.is_cpu else full
    model, head = build(built, hardware)
    count = options.documents or (1 if hardware.is_cpu else 50)
    for name in LENGTHS:
        documents = documents_like(name, count, full.vocabulary)
        if hardware.is_cpu and name == "long":
            documents = [document[: options.long_labels] for document in documents]
        ours, theirs = race(model, head, documents, hardware, full.layers, options.repeats)
        pairs = sum(map(len, documents))
        body = (full.layers * full.layer_parameters + head.numel()) * head.element_size()
        yield [
            f"{family}, {name}",
            f"{pairs / ours.seconds:.3g}",
            f"{pairs / theirs.seconds:.3g}",
            f"{theirs.seconds / ours.seconds:.2f}",
            f"{useful_operations(full, documents) / ours.seconds / peak:.0%}",
            f"{size_text(body + ours.memory)} / {size_text(body + head.nbytes + theirs.memory)}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--families", nargs="+", default=list(FULL_SIZE))
    parser.add_argument("--documents", type=int, help="default: 50 on a GPU, 1 on a CPU")
    parser.add_argument("--depth", type=int, default=3, help="the layers that a CPU runs")
    parser.add_argument("--long-labels", type=int, default=4, help="of the 20, on a CPU")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="as a long job on CUDA would")
    options = parser.parse_args()
    if options.compile:
        fast_paths.COMPILE_AFTER_SECONDS = 0
    hardware = detect(options.device)
    peak = matrix_peak(hardware.device, hardware.dtype)
    print(f"{hardware.device}, {hardware.dtype}; matrix peak {peak / 1e9:,.0f} GFLOP/s\n")
    print_table(
        ["Shape", "Pairs/s", "Reference", "Ratio", "Of peak", "Memory, ours / reference"],
        [row for f in options.families for row in rows(f, hardware, peak, options)],
    )


if __name__ == "__main__":
    main()
