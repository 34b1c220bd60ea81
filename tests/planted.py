"""A corpus with a planted truth, labelled by a model of known skill, and never by a real one."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from setsc.data.dataset import Dataset
from setsc.data.labels import Label
from setsc.data.predictions import Predictions
from setsc.data.table import Document
from setsc.heads.residuals import residuals_of
from setsc.profile import Profile, Recipe
from setsc.report.documents import DocumentStore
from setsc.report.findings import Classified
from setsc.report.groups import Grouping
from setsc.report.numbers import NumberColumn
from setsc.report.outcome import outcome_of
from setsc.report.shares import Shares
from setsc.report.summary import Breakdown, RepeatTrial, Summary
from setsc.scoring.kinds import Entailment
from setsc.scoring.prompts import load_prompt

SPEC = Entailment("planted", "", "float32", load_prompt())


class Model:
    """Calibrated at the `usual` rates, unless its `stretch` is other than 1."""

    def __init__(self, random, usual, skill=4, stretch=1, names=None, labels=None):
        self.random = random
        self.usual = np.array(usual)
        self.skill = skill
        self.stretch = stretch
        names = names or [f"label {n}" for n in range(len(usual))]
        recipe = Recipe(labels or tuple(Label(name, name) for name in names), (SPEC,))
        truth = self.truth(200)
        residuals = residuals_of(Dataset.of(truth), self.probabilities(truth))
        residuals = dict(zip(recipe.names, residuals, strict=True))
        self.profile = Profile.of(recipe).with_record(calibrated=True, residuals=residuals)

    def truth(self, size, rates=None):
        return self.random.random((size, len(self.usual))) < (
            self.usual if rates is None else rates
        )

    def probabilities(self, truth):
        evidence = self.skill * (self.skill * (truth - 0.5) + self.random.normal(size=truth.shape))
        return expit(self.stretch * evidence + np.log(self.usual / (1 - self.usual)))

    def classified(self, truth, texts=None, p=None, tones=None, corrected=None, **columns):
        """Of the columns, `month` or `day` holds dates, and `weight` and `stars` hold numbers."""
        texts = texts or [f"text {n}" for n in range(len(truth))]
        values = (np.asarray(column).tolist() for column in columns.values())
        cells = [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
        documents = [
            Document(f"T{n}", text, cells[n] if cells else {}, "planted", n)
            for n, text in enumerate(texts)
        ]
        p = self.probabilities(truth) if p is None else p.copy()
        p[[not text for text in texts]] = np.nan
        blank = Predictions.blank(self.profile.names, None, len(p))
        predictions = replace(blank, masked=p, chosen=p >= 0.5, tones=tones)

        if corrected is not None:
            predictions = predictions.with_corrections(np.where(corrected, truth, np.nan))
        repeats = RepeatTrial()
        for document in documents:
            repeats.add(document)
        numbers = {name: NumberColumn(name) for name in ("weight", "stars") if name in columns}
        splits = [
            Grouping(name, name if name in ("month", "day") else None)
            for name in columns
            if name not in numbers
        ]
        asked = Breakdown(splits, numbers.get("weight"), numbers.get("stars"), repeats.verdict())
        summary = Summary(self.profile.recipe, asked, tones is not None)
        block = summary.add(documents, predictions)
        shares = Shares(self.profile, summary.total)
        store = DocumentStore(splits, seed=0)
        store.add(block)
        constraints = self.profile.recipe.constraints
        outcome = outcome_of(summary, shares, constraints) if asked.outcome else None
        return Classified(self.profile, summary, shares, outcome, store, [], None)

    def by(self, column, rates, size=500, **more):
        """The first label has these rates in the groups, and the others keep to their usual."""
        groups = np.repeat(np.arange(len(rates)), size)
        every = np.tile(self.usual, (len(groups), 1))
        every[:, 0] = np.array(rates)[groups]
        names = months(groups) if column == "month" else [f"g{n}" for n in groups]
        return self.classified(self.truth(len(groups), every), **{column: names}, **more)


def months(numbers):
    return [f"{2026 + n // 12}-{n % 12 + 1:02}-15" for n in numbers]
