"""`setsc classify --dry-run`"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from setsc.cli.progress import FASTER_ROUTES, LONG_RUN_SECONDS
from setsc.cli.terminal import duration, out, say
from setsc.files.documents import Document
from setsc.jobs.runner import Runner
from setsc.storage import size_text

if TYPE_CHECKING:
    from setsc.calibration.profile import Profile


def show_forecast(runner: Runner, profile: "Profile", documents: Iterable[Document]) -> None:
    from setsc.workflows.forecasting import forecast

    count, forecasts = forecast(runner, profile, (document.text for document in documents))
    hardware = runner.host.hardware
    for each in forecasts:
        too_big = " (it does not fit)" * (each.memory > hardware.memory)
        time = "unknown until the weights are here and fit"
        if each.seconds is not None:
            time = f"about {duration(each.seconds)} with nothing cached, from a short timed sample"
        facts = {
            "Model": f"{each.spec.model} ({each.spec.precision})",
            "Download": size_text(each.download)
            if each.download
            else "nothing; the weights are here",
            "Memory": f"{size_text(each.memory)} of weights, on a {hardware.device} device with "
            f"{size_text(hardware.memory)}{too_big}",
            "Documents": f"{count:,}, of which {each.work.cut:,} will be cut",
            "Pairs": f"{each.work.pairs:,}",
            "Tokens": f"{each.work.tokens:,}",
            "Time": time,
            "Prompt": "",
        }
        out.print()
        for name, fact in facts.items():
            say(f"{name + ':':<11}{fact}".rstrip(), console=out)
        for line in each.prompt.split("\n"):
            say(f"  | {line}", "cyan", out)
    if sum(each.seconds or 0 for each in forecasts) > LONG_RUN_SECONDS:
        say(f"That is over an hour. {FASTER_ROUTES}", "yellow")
