"""What the user should know about a dev set before trusting its fit."""

import logging

from setsc.calibration.thresholds import FEW_POSITIVES
from setsc.engine.dev_sets import Dev
from setsc.profile import Profile
from setsc.wording import some

log = logging.getLogger(__name__)

_MOST_NAMED = 20


def warn_of_thin_evidence(profile: Profile, dev: Dev, unlike_corpus: list[int]) -> None:
    names = profile.names
    gold = dev.gold
    positives = gold.truth[~gold.sought].sum(axis=0)
    support = {names[column]: positives[column] for column in gold.labels_known.nonzero()[0]}
    if not gold.random[gold.typical].all():
        log.warning("Dev has too few random rows, so its figures need not hold for the corpus.")
    if absent := [name for name, count in support.items() if not count]:
        log.info(
            "Hint: no dev row has %s. For any that came after dev was labelled, add: %s",
            some(absent),
            " ".join(f"--new-label {name!r}" for name in absent[:_MOST_NAMED]),
        )
    if rare := [f"{name} ({count})" for name, count in support.items() if count < FEW_POSITIVES]:
        log.warning("Too few positives in dev to trust the figures for: %s.", some(rare))
    if unlike_corpus and profile.record.residuals:
        log.warning(
            "Dev is too unlike the corpus to be a random sample of it, in: %s. Shares and figures "
            "will be off. Give rows that you sought out to --examples, and keep only random ones "
            "in dev.",
            some([names[label] for label in unlike_corpus], 8),
        )
    if unsupported := profile.rule.unsupported:
        log.warning(
            "The dev data cannot support the precision or recall target for: %s. Lower the "
            "target, or label more examples.",
            some([f"{names[label]} ({why})" for label, why in unsupported.items()]),
        )
