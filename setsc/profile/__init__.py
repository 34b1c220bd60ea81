"""The profile: all that a prediction depends on. Its file format is apart, in format.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from setsc.calibration.audit import Trust
from setsc.calibration.cascade import Cascade
from setsc.calibration.constraints import Constraints
from setsc.calibration.evidence import WORD_SCORES
from setsc.calibration.few_shot.probe import Probe
from setsc.calibration.few_shot.words import WordModel
from setsc.calibration.goal import Decision, Goal
from setsc.calibration.pooled import Pooled
from setsc.calibration.residuals import Residuals
from setsc.calibration.temperature import Temperature, uncalibrated
from setsc.labels import Label
from setsc.scoring.spec import EmbedderSpec, PairSpec, ScorerSpec
from setsc.scoring.words import WordRequest


@dataclass(frozen=True)
class Profile:
    labels: tuple[Label, ...]
    scorers: tuple[ScorerSpec, ...]
    method: str
    thresholds: np.ndarray
    calibrator: Temperature | Pooled | Cascade
    embedder: EmbedderSpec | None = None  # for words, text features, a shortlist or a cascade
    # Under --long max, whether the text features too come from all windows. Format 2 cut the text.
    reads_whole: bool = False
    shortlist: int | None = None
    clean: bool = False
    otherwise: str | None = None
    calibrated: bool = True  # whether gold labels stand behind the probabilities
    goal: Goal | None = None
    new_labels: tuple[str, ...] = ()  # those that came after dev was labelled
    # By label name, from held-out dev rows. Residuals need random ones.
    trust: dict[str, Trust] = field(default_factory=dict)
    residuals: dict[str, Residuals] = field(default_factory=dict)
    # The thresholds at which `trust` was measured, where the user may since have edited them.
    rated_thresholds: np.ndarray | None = None
    # For each hub revision, a hash of its files, by which a copy in a folder is recognised.
    fingerprints: dict[str, str] = field(default_factory=dict)
    dev_digests: tuple[str, ...] = ()  # to notice test documents that were fitted on
    # By a dev text's digest, the places of the labels that it got when it was held out.
    held_out: dict[str, tuple[int, ...]] = field(default_factory=dict)
    example_files: tuple[str, ...] = ()  # for the commands that setsc suggests
    cascade_share: float | None = None  # of the pairs, which a cascade gives to the scorers
    # What each shortcut was measured to cost. It is kept for people, and decides nothing.
    shortcut_costs: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.labels]

    @property
    def output_names(self) -> list[str]:
        """With the name for a document that gets no label, if there is one."""
        return [*self.names, self.otherwise] if self.otherwise else self.names

    @property
    def phrases(self) -> list[str]:
        return [label.description for label in self.labels]

    @property
    def specs(self) -> list[ScorerSpec]:
        return list(dict.fromkeys(filter(None, [*self.scorers, self.embedder])))

    @property
    def pair_scorers(self) -> list[PairSpec]:
        """The large models, if there are any."""
        return [spec for spec in self.scorers if isinstance(spec, PairSpec)]

    @property
    def is_remote(self) -> bool:
        return any(spec.is_remote for spec in self.scorers)

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.labels)

    @property
    def is_cascade(self) -> bool:
        return isinstance(self.calibrator, Cascade)

    @property
    def shortcuts_taken(self) -> dict[str, dict[str, float]]:
        """The costs as the file and `--json` give them, with a cascade's share among its own."""
        if self.cascade_share is None:
            return self.shortcut_costs
        cascade = {"share": self.cascade_share} | self.shortcut_costs.get("cascade", {})
        return self.shortcut_costs | {"cascade": cascade}

    @property
    def stages(self) -> list[Pooled]:
        if isinstance(self.calibrator, Cascade):
            return [self.calibrator.cheap, self.calibrator.combined]
        return [self.calibrator] if isinstance(self.calibrator, Pooled) else []

    @property
    def is_fitted(self) -> bool:
        """A student of an uncalibrated teacher is fitted, though not on gold."""
        return self.calibrated or bool(self.stages)

    @property
    def reads_texts(self) -> bool:
        return any(stage.learned for stage in self.stages)

    @property
    def reads_states(self) -> bool:
        learned = (model for stage in self.stages for model in stage.learned.values())
        return any(isinstance(model, Probe) for model in learned)

    @property
    def embeds_in_windows(self) -> bool:
        """Whether an embedder alone decides, and reads all of a long text to do so."""
        is_whole = self.reads_whole and self.embedder and self.embedder.long == "max"
        return bool(is_whole) and not self.pair_scorers

    @property
    def word_model(self) -> WordModel | None:
        learned = (model for stage in self.stages for model in stage.learned.values())
        return next((model for model in learned if isinstance(model, WordModel)), None)

    @cached_property
    def word_request(self) -> WordRequest | None:
        """What a prediction needs of the embedder's tokens, if anything."""
        if self.word_model:
            return WordRequest(self.word_model.anchors)
        uses_scores = any(WORD_SCORES[0] in stage.moments for stage in self.stages)
        return WordRequest() if uses_scores else None

    def outdated_verdicts(self, decision: Decision) -> list[str]:
        """The labels that are no longer decided as they were when their verdict was measured."""
        rated = self.thresholds if self.rated_thresholds is None else self.rated_thresholds
        in_use = self.thresholds if decision.threshold is None else decision.threshold
        changed = np.flatnonzero(np.abs(rated - in_use) > 1e-9).tolist()
        columns = self.constraints.tied_to(changed)
        most = len(self.labels) if decision.max_labels is None else decision.max_labels
        if decision.min_labels or most < len(self.labels):
            columns = set(range(len(self.labels)))
        names = self.names
        return [names[column] for column in sorted(columns) if names[column] in self.trust]

    def with_specs(self, change: Callable[[ScorerSpec], ScorerSpec]) -> "Profile":
        """The same profile, with a change made once to each scorer and to the embedder."""
        changed = {spec: change(spec) for spec in self.specs}
        embedder = changed[self.embedder] if self.embedder else None
        assert isinstance(embedder, EmbedderSpec | None)
        scorers = tuple(changed[spec] for spec in self.scorers)
        return replace(self, scorers=scorers, embedder=embedder)

    def replacing(self, old: ScorerSpec, new: ScorerSpec) -> "Profile":
        return self.with_specs(lambda spec: new if spec == old else spec)

    def uncalibrated(self, scorers: Sequence[ScorerSpec] | None = None) -> "Profile":
        """The same labels and way of reading, with nothing fitted."""
        embedder = self.embedder if self.shortlist else None
        scorers = scorers or self.scorers
        return plain(self.labels, scorers, embedder, self.shortlist, self.clean, self.otherwise)


def plain(
    labels: Sequence[Label],
    scorers: Sequence[ScorerSpec],
    embedder: EmbedderSpec | None = None,
    shortlist: int | None = None,
    clean: bool = False,
    otherwise: str | None = None,
) -> Profile:
    """No calibration: a label is given when σ(score) ≥ 0.5."""
    return Profile(
        labels=tuple(labels),
        scorers=tuple(scorers),
        method="uncalibrated",
        thresholds=np.full(len(labels), 0.5),
        calibrator=uncalibrated(len(scorers)),
        embedder=embedder,
        shortlist=shortlist,
        clean=clean,
        otherwise=otherwise,
        calibrated=False,
    )
