"""Which model stands behind a server's name, told by its answers to some fixed questions.

A name can come to mean another model, whose scores must not mix with the former's. The answers
vary a little from call to call, so the first that were seen stand as the model's revision.
"""

import logging
from contextlib import suppress
from dataclasses import replace

import numpy as np

from setsc.calibration.evidence import sigmoid
from setsc.errors import SetscError
from setsc.profile import Profile
from setsc.scoring.kinds.endpoint import Endpoint, name_digest
from setsc.scoring.prompts import load_prompt
from setsc.scoring.remote.connection import ServerError
from setsc.scoring.remote.protocols import is_system_one
from setsc.scoring.self_check import OBVIOUS
from setsc.scoring.spec import DEFAULT_MAX_TOKENS, ScorerSpec
from setsc.storage import recall, remember

log = logging.getLogger(__name__)

_FORM = "answers-1"
_ROUNDING = 0.3
_RELATIVE_ROUNDING = 0.05
_ROUNDING_OF_PROBABILITY = 0.02
_TOKENS_SURE_TO_FIT = 1800  # with the question, in the smallest context that Ollama sets by default


def identified(profile: Profile) -> Profile:
    """With each server's model recognised. No text of the user's is sent."""
    return profile.with_specs(_identified)


def _identified(spec: ScorerSpec) -> ScorerSpec:
    if not isinstance(spec, Endpoint):
        return spec
    now = _revision_now(spec)
    if spec.max_tokens > _TOKENS_SURE_TO_FIT and not is_system_one(spec.url or ""):
        log.warning(
            "--max-tokens %d may be more than the server's context. Ollama then drops a prompt's "
            "start, and says nothing. If that is your server, set OLLAMA_CONTEXT_LENGTH to %d.",
            *(spec.max_tokens, 2 * spec.max_tokens),
        )
    if not spec.revision:
        return replace(spec, revision=_known_as(spec.model, now))
    if not _are_alike(spec.revision, now):
        raise SetscError(
            f"{spec.model!r} on this server does not answer as it did when the profile was made, "
            "so it seems to be another model. Restore that one, or calibrate again."
        )
    return spec


def _revision_now(spec: Endpoint) -> str:
    """Each text is asked about its own topic, and about another."""
    plain = replace(spec, prompt=load_prompt(), max_tokens=DEFAULT_MAX_TOKENS, is_patient=False)
    backend = plain.backend()
    own = np.eye(len(OBVIOUS), dtype=bool)
    wanted = own | np.roll(own, 1, axis=1)
    replies = backend.replies(list(OBVIOUS.values()), list(OBVIOUS), wanted, backend.dialect.ask)
    in_order = [reply for _, reply in sorted(replies, key=lambda each: each[0])]
    scores = [score for reply in in_order for score in reply.scores]
    if np.isnan(scores).all():
        raise ServerError(
            f"{spec.model!r} does not begin its answers with yes or no. If it thinks first, turn "
            "that off on the server. Otherwise use an instruction-tuned model."
        )
    listed = ",".join(f"{score:.2f}" for score in np.nan_to_num(scores))
    return f"{_FORM}:{name_digest(str(in_order[0].model))}:{listed}"


def _are_alike(first: str, second: str) -> bool:
    name, _, ours = first.rpartition(":")
    other_name, _, theirs = second.rpartition(":")
    if name != other_name:
        return False
    then, now = np.array([ours.split(","), theirs.split(",")], float)
    is_close = np.isclose(then, now, atol=_ROUNDING, rtol=_RELATIVE_ROUNDING)
    # The log-odds of a very sure answer wobble widely, and its probability hardly at all.
    is_as_probable = np.abs(sigmoid(then) - sigmoid(now)) <= _ROUNDING_OF_PROBABILITY
    return bool((is_close | is_as_probable).all())


def _known_as(model: str, now: str) -> str:
    """The revision under which this model's scores are cached, if it has been seen before."""
    note = f"endpoints-v1/{name_digest(model)}"
    seen = recall(note).split()
    with suppress(ValueError):
        for revision in seen:
            if _are_alike(revision, now):
                return revision
    if seen:
        log.warning(
            "%r now answers as another model would, so no earlier score of it is used.", model
        )
    remember(note, "\n".join([*seen, now]))
    return now
