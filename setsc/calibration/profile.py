"""The profile: all that a prediction depends on, as one JSON file with no code in it."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from setsc.calibration.arrays import Array
from setsc.calibration.cascade import Cascade
from setsc.calibration.evidence import Evidence
from setsc.calibration.pooled import Pooled
from setsc.calibration.temperature import Temperature
from setsc.errors import SetscError, first_line
from setsc.labels import Label
from setsc.scoring.spec import ScorerSpec

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Profile:
    labels: tuple[Label, ...]
    scorers: tuple[ScorerSpec, ...]
    method: str
    thresholds: Array
    calibrator: Annotated[Temperature | Pooled | Cascade, Field(discriminator="kind")]
    embedder: ScorerSpec | None = None  # for text features, a shortlist or a cascade
    shortlist: int | None = None
    calibrated: bool = True  # whether gold labels stand behind the probabilities
    # For each hub revision, a hash of its files, by which a copy in a folder is recognised.
    fingerprints: dict[str, str] = field(default_factory=dict)
    dev_digests: tuple[str, ...] = ()  # to notice test documents that were fitted on
    shortcuts: dict[str, dict[str, float]] = field(default_factory=dict)  # what each one costs

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.labels]

    @property
    def phrases(self) -> list[str]:
        return [label.description for label in self.labels]

    @property
    def specs(self) -> list[ScorerSpec]:
        return list(dict.fromkeys(filter(None, [*self.scorers, self.embedder])))

    @property
    def is_cascade(self) -> bool:
        return isinstance(self.calibrator, Cascade)

    @property
    def reads_texts(self) -> bool:
        return self._regression is not None and self._regression.few_shot is not None

    @property
    def _regression(self) -> Pooled | None:
        first = self.calibrator.cheap if isinstance(self.calibrator, Cascade) else self.calibrator
        return first if isinstance(first, Pooled) else None

    def to_json(self) -> str:
        content = {"format_version": FORMAT_VERSION} | _adapter().dump_python(self, mode="json")
        return json.dumps(content, indent=1, ensure_ascii=False) + "\n"

    def check(self) -> None:
        """Predict once, which fails if the parts do not belong together."""
        few_shot = self._regression.few_shot if self._regression else None
        if not self.scorers or self.thresholds.shape != (len(self.labels),):
            raise ValueError("it needs a scorer, and one threshold for each label")
        if not self.embedder and (few_shot or self.shortlist or self.is_cascade):
            raise ValueError("it needs an embedder")
        scores = (np.zeros((1, len(self.labels))),) * (len(self.scorers) + self.is_cascade)
        vectors = np.ones((1, len(few_shot.centre))) if few_shot else None
        self.calibrator.probabilities(Evidence(scores, ["text"], vectors))


@cache
def _adapter() -> TypeAdapter[Profile]:
    return TypeAdapter(Profile)


def load_profile(path: Path) -> Profile:
    try:
        content: Any = json.loads(path.read_bytes())
        version = content.get("format_version") if isinstance(content, dict) else None
        if not isinstance(version, int) or version < 1:
            raise ValueError("it has no format_version")
        if version > FORMAT_VERSION:
            raise SetscError(
                f"{path} has format version {version}, from a newer setsc. Upgrade to read it."
            )
        profile = _adapter().validate_python(content)
        profile.check()
    except OSError as error:
        raise SetscError(
            f"Could not read the profile {path} ({first_line(error)}). `setsc calibrate` makes one."
        ) from None
    except (ValueError, TypeError, IndexError, RecursionError, ZeroDivisionError) as error:
        cause = first_line(error)
        if isinstance(error, ValidationError):
            cause = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
        raise SetscError(
            f"{path} is not a usable profile ({cause}). Make it again with `setsc calibrate`."
        ) from None
    return profile
