"""`setsc serve`"""

import os
from pathlib import Path
from typing import Annotated

from setsc.cli import inputs
from setsc.cli.flags import DECIDING, SCORING
from setsc.cli.inputs import Labelling, name_models
from setsc.cli.terminal import out, say
from setsc.data.table import ReadOptions
from setsc.fit.runtime import Runtime
from setsc.messages import UsageError
from setsc.models.devices import share_one_heap
from setsc.scoring.cache import NoCache
from setsc.scoring.connection import is_loopback
from setsc.settings import Settings
from setsc.workflows.serve import Service

_KEY = "SETSC_SERVER_KEY"
# With no labels of its own, the server still needs some to load and warm the model.
_STAND_INS = ["a question", "a complaint"]


def serve(
    *,
    labelling: Labelling,
    profile_file: Path | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    settings: Annotated[Settings, (*DECIDING, *SCORING, "otherwise")],
) -> None:
    """Label texts over HTTP, with the model kept loaded."""
    from setsc.web import listening
    from setsc.web.service import service_app

    key = os.environ.get(_KEY, "").strip() or None
    if not key and not is_loopback(host):
        raise UsageError(f"On {host!r} other machines could reach the server. Set {_KEY} first.")
    has_labels = bool(labelling != Labelling() or profile_file)
    if not has_labels and settings.shortlist:
        raise UsageError("--shortlist needs the labels at the start. Give --labels or --profile.")
    labelling = labelling if has_labels else Labelling(_STAND_INS)
    labels, saved = inputs.labels_or_profile(labelling, profile_file, ReadOptions(), settings)

    # Without the cache, nothing that a request sent outlasts its batch.
    with listening.bound(host, port) as listener, Runtime(settings, cache=NoCache()) as runtime:
        share_one_heap()
        runtime.check(saved)
        profile = runtime.start(labels, saved)
        name_models(runtime, profile)
        service = Service(runtime, profile, has_labels)
        service.warm()
        address = listening.address_of(listener)
        app = service_app(service, key)
        listening.run(app, listener, lambda: say(f"Ready at {address}", console=out))
