"""Does fine-tuning the NLI model's top three layers on the dev pairs beat few-shot?

Two copies are tuned, each on half of dev. Each scores the other half, so that the few-shot fit gets
honest scores to learn from, and their mean scores some train rows, on which all is measured.
"""

import copy
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.common import parser, points_of, print_table, spec_of, split
from setsc.calibration.goal import Goal
from setsc.calibration.selection import Fitter
from setsc.evaluation.benchmarks import benchmarks
from setsc.pipeline.dev_sets import gold_of
from setsc.pipeline.embedding import FittingView
from setsc.runtime import Runtime
from setsc.scoring.states import compact, expand
from setsc.settings import Settings

ROWS = {"goemotions": 250, "jigsaw": 500}
TUNED_LAYERS = 3
MOST_TOKENS = 56
EPOCHS = 3
NOES_FOR_EACH_YES = 4
BATCH = 16


def below_the_top(model, tokenizer, pairs: list[tuple[str, str]]) -> tuple[list, np.ndarray]:
    """Each pair's input to the tuned layers, and its state for the probe."""
    encoded = tokenizer(
        *map(list, zip(*pairs, strict=True)), truncation="only_first", max_length=MOST_TOKENS
    )
    inputs = [None] * len(pairs)
    states = np.zeros((len(pairs), model.config.hidden_size), np.float32)
    lengths = np.array(list(map(len, encoded.input_ids)))
    for length in np.unique(lengths):
        same = np.flatnonzero(lengths == length)
        for rows in np.array_split(same, -(-len(same) // 64)):
            with torch.no_grad():
                found = model(
                    torch.tensor([encoded.input_ids[row] for row in rows])
                ).last_hidden_state
            for row, own in zip(rows, found, strict=True):
                inputs[row] = own
                is_hypothesis = [part == 1 for part in encoded.sequence_ids(row)]
                states[row] = own[is_hypothesis].float().mean(0).numpy()
    return inputs, states


def scores(top, inputs: list) -> torch.Tensor:
    x = torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True).float()
    mask = torch.arange(x.shape[1]) < torch.tensor(list(map(len, inputs)))[:, None]
    with torch.autocast("cpu", inputs[0].dtype, enabled=inputs[0].dtype != torch.float32):
        logits = top.classifier(top.pooler(top.deberta.encoder(x, mask.long()).last_hidden_state))
    return (logits[:, 0] - logits[:, 1]).float()


@torch.no_grad()
def all_scores(top, inputs: list, pairs: np.ndarray) -> np.ndarray:
    found = np.full(len(inputs), np.nan)
    by_length = sorted(pairs, key=lambda pair: len(inputs[pair]))
    for batch in np.array_split(by_length, -(-len(pairs) // 64)):
        found[batch] = scores(top, [inputs[pair] for pair in batch]).numpy()
    return found


def tuned(top, inputs: list, truth: np.ndarray, pairs: np.ndarray):
    top = copy.deepcopy(top).train()
    optimiser = torch.optim.AdamW(top.parameters(), lr=3e-5)
    random = np.random.default_rng(0)
    yeses = pairs[truth[pairs]]
    for _epoch in range(EPOCHS):
        noes = random.permutation(pairs[~truth[pairs]])[: NOES_FOR_EACH_YES * len(yeses)]
        order = random.permutation(np.r_[yeses, noes])
        for batch in np.array_split(order, -(-len(order) // BATCH)):
            found = scores(top, [inputs[pair] for pair in batch])
            F.binary_cross_entropy_with_logits(found, torch.tensor(truth[batch]).float()).backward()
            optimiser.step()
            optimiser.zero_grad()
    return top.eval()


def one_slice(data_dir, name: str, runtime: Runtime) -> list[str]:
    spec = spec_of("deberta", benchmarks()[name].prompt, device="cpu")
    folder = spec.checkpoint().folder
    top = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32).eval()
    bottom = copy.deepcopy(top.deberta).to(getattr(torch, spec.dtype))
    del bottom.encoder.layer[-TUNED_LAYERS:], top.deberta.encoder.layer[:-TUNED_LAYERS]
    del top.deberta.embeddings

    dev = split(data_dir, name, "dev")
    unseen = split(data_dir, name, "train").take(range(ROWS[name]))
    texts = dev.texts + unseen.texts
    phrases = [label.description for label in dev.labels]
    pairs = [(text, spec.sentence(phrase)) for text in texts for phrase in phrases]
    inputs, states = below_the_top(bottom, AutoTokenizer.from_pretrained(folder), pairs)
    rows = np.arange(len(pairs)) // len(phrases)
    size = len(dev.texts)
    halves = [np.flatnonzero((rows < size) & (rows % 2 == half)) for half in (0, 1)]
    rest = np.flatnonzero(rows >= size)
    torch.manual_seed(0)
    by_copy = [
        all_scores(tuned(top, inputs, dev.gold.ravel(), own), inputs, np.r_[other, rest])
        for own, other in (halves, halves[::-1])
    ]
    shape = (len(texts), len(phrases))
    frozen = all_scores(top, inputs, np.arange(len(pairs))).reshape(shape)
    after = np.nanmean(by_copy, axis=0).reshape(shape)

    evidence = FittingView(runtime.runner, spec_of("minilm"), phrases, dev.texts).of(texts)
    evidence = replace(evidence, states={"model1": expand(compact(states)).reshape(*shape, -1)})
    cells = [name]
    for given in ({"model1": frozen}, {"model1": after}, {"model1": frozen, "model2": after}):
        seen = replace(evidence, scores=given)
        fit = Fitter(phrases, Goal()).fit(
            "few-shot", seen.take(np.arange(size)), gold_of(dev, dev.texts)
        )
        chosen = fit.calibrator.probabilities(seen)[size:] >= fit.thresholds
        cells.append("{:.1f} / {:.1f}".format(*points_of(unseen, chosen)))
    return cells


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    with Runtime(Settings()) as running:
        table = [one_slice(options.data_dir, name, running) for name in ROWS]
    print_table(["Slice", "Few-shot", "On tuned scores", "On both"], table)
