"""The speed targets, through the real command, against baselines in the same run.

It needs no network: the weights are random at full size, and the texts are made-up words of
realistic number. A first, short run loads each model and compiles its kernels, and is not timed.
"""

import argparse
import csv
import gc
import os
import shutil
import string
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers
from typer.testing import CliRunner

from benchmarks.common import in_another_process, matrix_peak, print_table, spec_of, timed
from benchmarks.random_checkpoint import FULL_SIZE, TINY, write_checkpoint, write_pretrained
from benchmarks.speed_diffusion import LENGTHS, useful_operations
from setsc.cli import app
from setsc.models import encoder, loading
from setsc.models.devices import Hardware, detect
from setsc.models.packing import Sequences, SlotLogits
from setsc.scoring.cache import default_path

DEBERTA = {
    "vocab_size": 128_100,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "pooler_hidden_size": 768,
    "id2label": {0: "entailment", 1: "not_entailment"},
    "relative_attention": True,
    "share_att_key": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
_TRIAL_ENCODER = {"hidden_size": 24, "pooler_hidden_size": 24, "num_hidden_layers": 2}
_WORDS = 5000
_PEERS_BATCH_TOKENS = 16_384

Row = tuple[str, str, str]  # the work, what was measured, and the target


@dataclass(frozen=True)
class Job:
    texts: list[str]
    labels: list[str]

    @property
    def pairs(self) -> int:
        return len(self.texts) * len(self.labels)


@dataclass
class Bench:
    folder: Path
    hardware: Hardware
    is_trial: bool  # tiny models and few texts, which only show that this script works

    @cached_property
    def words(self) -> list[str]:
        random = np.random.default_rng(0)
        letters = list(string.ascii_lowercase)
        return ["".join(random.choice(letters, random.integers(2, 8))) for _ in range(_WORDS)]

    @property
    def vocabulary(self) -> str:
        return " ".join(["This text is about", *self.words])

    def job(self, name: str, documents: int) -> Job:
        lengths, label_lengths = LENGTHS[name]
        random = np.random.default_rng(0)
        chances = 1 / np.arange(1, _WORDS + 1)
        count = 10 if self.is_trial else documents
        sizes = np.resize(lengths, count)
        drawn = np.array(self.words)[random.choice(_WORDS, sizes.sum(), p=chances / chances.sum())]
        texts = [" ".join(["", *words]) for words in np.split(drawn, sizes.cumsum()[:-1])]
        rare = reversed(self.words)
        labels = [" ".join(next(rare) for _ in range(size)) for size in label_lengths]
        return Job(texts, labels[: 2 if self.is_trial else None])

    def setsc(self, *arguments: object) -> float:
        """The seconds that a command takes, with no score in the cache."""
        running = [*map(str, arguments), "--device", self.hardware.device]
        default_path().unlink(missing_ok=True)
        run = timed(lambda: CliRunner().invoke(app, running, catch_exceptions=False))
        if run.result.exit_code or "kernels are not used" in run.result.stderr:
            sys.exit(run.result.stderr)
        return run.seconds

    def classify(self, job: Job, *flags: object) -> float:
        (self.folder / "labels.txt").write_text("\n".join(job.labels))
        more = ["--labels", self.folder / "labels.txt", "-o", self.folder / "out.jsonl", *flags]

        def seconds(texts: list[str]) -> float:
            file = self.write_csv("in.csv", [["id", "text"], *enumerate(texts)])
            return self.setsc("classify", file, *more)

        seconds(job.texts[:10])
        return seconds(job.texts)

    def write_csv(self, name: str, rows: list[Any]) -> Path:
        with (self.folder / name).open("w", newline="") as stream:
            csv.writer(stream).writerows(rows)
        return self.folder / name

    def small_model(self, name: str, kind: Any, settings: dict[str, Any]) -> tuple[Path, Any]:
        config = kind.config_class(**settings | (_TRIAL_ENCODER if self.is_trial else {}))
        model = kind(config).eval()
        return write_pretrained(self.folder / name, model, self.vocabulary), model

    def deberta(self, name: str) -> tuple[Path, Any]:
        return self.small_model(name, transformers.DebertaV2ForSequenceClassification, DEBERTA)


def sequences_of(model: Path, job: Job) -> list[list[int]]:
    framer = spec_of(model, device="cpu").backend().framer
    frames = framer.frames(job.labels)
    return [frame.fill(tokens)[0] for tokens in framer.documents(job.texts) for frame in frames]


def large(bench: Bench, family: str) -> Iterator[Row]:
    config = TINY[family] | {"vocab_size": 30_000} if bench.is_trial else FULL_SIZE[family]
    model = write_checkpoint(bench.folder / family, config, shards=8, words=bench.vocabulary)
    shape = spec_of(model, device="cpu").checkpoint().shape
    peak = matrix_peak(bench.hardware.device, bench.hardware.dtype)
    jobs = {"short": bench.job("short", 400), "long": bench.job("long", 80)}
    seconds = {}
    for name, job in jobs.items():
        seconds[name] = bench.classify(job, "--model", model)
        lengths = np.array([len(ids) for ids in sequences_of(model, job)], float)
        share = useful_operations(shape, lengths) / seconds[name] / peak
        yield f"{family}, {name}, exact: of the measured peak", f"{share:.0%}", "82%"

    def tokens(job: Job, **options: bool) -> int:
        backend = spec_of(model, device="cpu", **options).backend()
        return backend.workload(job.texts, job.labels).tokens

    many = bench.job("long", 800)
    once = tokens(many, read_once=True) / bench.classify(many, "--model", model, "--read-once")
    exact = tokens(jobs["long"]) / seconds["long"]
    yield f"{family}, --read-once: tokens a second, against exact", f"{once / exact:.0%}", "95%"

    unload()
    work = f"{family}, float8 against float16"
    if bench.hardware.native_float8 or bench.is_trial:
        narrow = bench.classify(jobs["short"], "--model", model, "--dtype", "float8")
        yield work, f"{seconds['short'] / narrow:.2f}", "1.7"
    else:
        yield work, "not on this card", "1.7"
    shutil.rmtree(model)


def deberta(bench: Bench) -> Iterator[Row]:
    folder, peer = bench.deberta("deberta")
    device = bench.hardware.device
    peer.to(device, getattr(torch, bench.hardware.dtype))

    @torch.inference_mode()
    def in_sorted_batches(sequences: list[list[int]]) -> None:
        while sequences:
            batch = sequences[: _PEERS_BATCH_TOKENS // len(sequences[0])]
            sequences = sequences[len(batch) :]
            ids = torch.tensor([each + [-1] * (len(batch[0]) - len(each)) for each in batch])
            peer(ids.clamp(min=0).to(device), (ids >= 0).long().to(device)).logits.cpu()

    for name, documents, target in (("short", 10_000, "6"), ("long", 1500, "4")):
        job = bench.job(name, documents)
        ours = job.pairs / bench.classify(job, "--model", folder)
        fewer = sorted(sequences_of(folder, bench.job(name, documents // 5)), key=len, reverse=True)
        in_sorted_batches(fewer[::20])
        theirs = len(fewer) / timed(lambda some=fewer: in_sorted_batches(some), device).seconds
        yield f"DeBERTa, {name}, against transformers", f"{ours / theirs:.1f}", target


def minilm(bench: Bench) -> Iterator[Row]:
    folder, _ = bench.small_model("minilm", transformers.BertModel, MINILM)
    job = bench.job("short", 50_000)
    gold = [[text, job.labels[n % len(job.labels)]] for n, text in enumerate(job.texts[:200])]
    dev = bench.write_csv("dev.csv", [["text", "labels"], *gold])
    profile = bench.folder / "profile.json"
    bench.setsc("calibrate", dev, "--model", folder, "--few-shot", "-o", profile)
    ours = bench.classify(job, "--profile", profile)
    work = "MiniLM few-shot, against sentence-transformers' encoding"
    if not find_spec("sentence_transformers"):
        yield work, f"{len(job.texts) / ours:,.0f} texts/s; the peer is not installed", "1"
        return
    from sentence_transformers import SentenceTransformer

    file = str(folder / "tokenizer.json")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=file, pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    peer = SentenceTransformer(str(folder), device=bench.hardware.device)
    peer.to(getattr(torch, bench.hardware.dtype)).encode(job.texts[:1000], batch_size=256)
    theirs = timed(lambda: peer.encode(job.texts, batch_size=256)).seconds
    yield work, f"{theirs / ours:.2f}", "1"


def host(bench: Bench) -> Iterator[Row]:
    in_another_process(_host_on_one_core, bench.folder, bench.is_trial)
    rate = float((bench.folder / "rate").read_text())
    yield "The host alone, on one core: pairs a second", f"{rate:,.0f}", "240,000"


def _host_on_one_core(folder: Path, is_trial: bool) -> None:
    """With a GPU's batches, which are packed and then not read."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()

    def read(model: encoder.Deberta, sequences: Sequences, _: object) -> SlotLogits:
        model.packed(sequences)
        return SlotLogits(torch.randn(len(sequences), 1, 2))

    bench = Bench(folder, detect("cpu"), is_trial)
    job = bench.job("short", 50_000)
    flags = ["--model", bench.deberta("idle")[0], "--batch-tokens", 32_768]
    with patch.object(encoder.Deberta, "read", read):
        (folder / "rate").write_text(str(job.pairs / bench.classify(job, *flags)))


def unload() -> None:
    loading.loaded = loading.LoadedModels()
    gc.collect()


def main() -> None:
    others = {"deberta": deberta, "minilm": minilm, "host": host}
    parts = [*FULL_SIZE, *others]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--trial", action="store_true", help="tiny models, to try this script")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SETSC_CACHE_DIR"] = folder
        bench = Bench(Path(folder), detect(options.device), options.trial)
        for part in options.parts:
            for row in others[part](bench) if part in others else large(bench, part):
                print(*row[:2], sep=": ", file=sys.stderr)
                rows.append(row)
            unload()
    print_table(["Work", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
