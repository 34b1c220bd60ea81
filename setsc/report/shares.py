"""How common each label truly is, and whether that differs between groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from setsc.heads.residuals import Estimate, Probabilities
from setsc.messages import some
from setsc.profile import Profile
from setsc.report.difference import Side, shifted, sums_of_yeses, weighted
from setsc.report.summary import Tally


@dataclass(frozen=True)
class Share:
    """A label in all the documents or in a group, blank ones and copies included.

    The page, the summary, the figures and the findings take theirs from `Shares.of`.
    """

    documents: int
    count: int
    counted: float  # the share that was given the label
    estimate: Estimate | None

    @property
    def best(self) -> float:
        return self.estimate.share if self.estimate else self.counted

    @property
    def interval(self) -> Estimate | None:
        """Unless it rules nothing out."""
        return self.estimate if self.estimate and self.estimate.says_something else None

    @property
    def figure(self) -> str:
        if not self.interval:
            return f"{self.best:.1%}"
        return f"{self.best:.1%} ({100 * self.interval.low:.1f}–{100 * self.interval.high:.1f})"


class Shares:
    """Labels go by their place among a summary's columns."""

    def __init__(self, profile: Profile, total: Tally) -> None:
        self.names = profile.recipe.output_names
        self.scored = len(profile.labels)  # The column for no label comes after these.
        self.total = total
        self.is_calibrated = profile.record.calibrated
        self.residuals = [*map(profile.record.residuals.get, profile.names), None]
        self._unchecked = profile.never_checked
        self._bias = np.array([each.mean if each else 0 for each in self.residuals])
        variances = [each.variance / each.rows if each else 0 for each in self.residuals]
        self._bias_error = np.sqrt(variances)

    @property
    def are_estimated(self) -> bool:
        return any(self.residuals)

    def is_learned(self, label: int) -> bool:
        """False for one of which dev, or the user, has shown no yes."""
        residuals = self.residuals[label]
        if not self.total.open_weight(label):
            return True
        return residuals.saw_both_answers if residuals else self.names[label] not in self._unchecked

    def estimate(self, label: int, group: Tally | None = None) -> Estimate | None:
        """In a group, or else overall. Only the pairs that are not known are estimated."""
        tally = group or self.total
        residuals = self.residuals[label]
        if not residuals or not tally.with_text or not tally.weight:
            return None
        seen = tally.probabilities(label)
        if not seen.documents:
            rest = Estimate(0, 0, 0)
        elif not residuals.saw_both_answers:
            return None
        elif group:
            rest = residuals.share_in_group(seen)
        elif tally.has_uneven_weights:
            rest = residuals.weighted_share(tally.unweighted.probabilities(label), seen)
        else:
            rest = residuals.share(seen)
        known = float(weighted(tally.known_yes)[label])
        unknown = tally.open_weight(label)
        found = Estimate(*((known + share * unknown) / tally.weight for share in rest))
        return found if rest.says_something else Estimate(found.share, 0, 1)

    def of(self, label: int, group: Tally | None = None) -> Share:
        tally = group or self.total
        if label > self.scored:
            return Share(tally.documents, tally.blank, tally.blank_share, None)
        counted = tally.counted_share(label)
        return Share(tally.documents, tally.count(label), counted, self.estimate(label, group))

    def side(self, tally: Tally) -> Side:
        """Of its documents that have text, with a last column for how many have none."""
        texts = tally.texts[:, None]
        given = sums_of_yeses(tally.given, texts)
        values = given  # Uncalibrated probabilities say nothing of how common a label is.
        if self.is_calibrated:
            known = sums_of_yeses(tally.known_yes, texts - tally.open[:, 0])
            values = known + shifted(tally.open, self._bias)
        blanks = (tally.everyone[:, None] - texts) * bool(tally.blank)  # and no rounding error
        blank = sums_of_yeses(blanks, tally.everyone[:, None])
        labels = Side(values, given, weighted(tally.open)[0] * self._bias_error)
        return labels.map(lambda *both: np.concatenate(both, -1), Side(blank, blank, np.zeros(1)))

    def warnings(self, has_groups: bool) -> list[str]:
        """In words for a reader who has never calibrated."""
        needs_slopes = has_groups or self.total.has_uneven_weights
        learned = ((n, own) for n, own in enumerate(self.residuals) if own and own.saw_both_answers)
        slopes = {self.names[n]: own.slope for n, own in learned if self.total.open_weight(n)}
        unclear = [name for name, slope in slopes.items() if slope and not slope.is_clear]
        said = []
        if self.unlike:
            said.append(
                f"These documents look unlike the labelled sample in: {some(self.unlike, 8)}. The "
                "estimated shares may be off. To check, label a new `setsc sample` of them, and "
                "give it to `setsc eval --profile`."
            )
        if needs_slopes and None in slopes.values():
            said.append(
                "This profile measured no slopes, so the groups' estimates understate a change, "
                "and their intervals are too narrow. Running `setsc calibrate` again mends that."
            )
        if needs_slopes and unclear:
            kind = "weighted shares" if self.total.has_uneven_weights else "shares by group"
            said.append(
                f"There is no interval for the {kind} of: {some(unclear, 8)}. Too few examples "
                "were labelled to show how far the model follows a change in them. Yes/no "
                "questions would show it."
            )
        return said

    @property
    def about_unseen(self) -> str | None:
        one_sided = (n for n, own in enumerate(self.residuals) if own and not own.saw_both_answers)
        unseen = [self.names[label] for label in one_sided if self.total.open_weight(label)]
        if not unseen:
            return None
        return (
            f"The true share of {some(unseen, 8)} cannot be estimated, since the labelled sample "
            "gave the same answer in every row."
        )

    @cached_property
    def unlike(self) -> list[str]:
        """The labels in which these documents are further from dev than chance puts them."""
        rows = self.total.unweighted  # Dev was drawn without the weights.

        def of_all(label: int) -> Probabilities:
            """Questions take the likeliest pairs, so the open ones alone are unlike dev."""
            rest = rows.probabilities(label)
            part = rest.documents / rows.with_text
            mean = rest.mean * part + rows.known_yes[0, label] / rows.with_text
            return Probabilities(rows.with_text, mean, rest.doubt * part)

        judged = ((n, own) for n, own in enumerate(self.residuals) if own and rows.open_weight(n))
        return [self.names[label] for label, own in judged if own.is_unlike(of_all(label))]
