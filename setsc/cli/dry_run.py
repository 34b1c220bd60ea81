"""`setsc classify --dry-run`"""

from setsc.cli.progress import FASTER_ROUTES, LONG_RUN_SECONDS, SLOW_RUN_SECONDS
from setsc.cli.terminal import out, say
from setsc.engine.cost import Forecast
from setsc.engine.hints import advise, read_once_hint
from setsc.models.devices import Hardware
from setsc.profile import Profile
from setsc.wording import duration, size_text


def show_forecast(forecast: Forecast, profile: Profile, hardware: Hardware) -> None:
    time = "unknown until the weights are here and fit"
    if profile.recipe.is_remote:
        time = "unknown, since a dry run sends nothing"
    seconds = forecast.seconds or 0
    if seconds:
        time = f"about {duration(seconds)} in all with nothing cached, from a short timed sample"
    for each in forecast.models:
        too_big = " (it does not fit)" if each.memory > hardware.memory else ""
        download = (
            size_text(each.download)
            if each.download
            else "nothing, but the folder lacks its weights"
        )
        facts = {
            "Model": f"{each.spec.model} ({each.spec.precision})",
            "Download": "nothing; the weights are here" if each.has_weights else download,
            "Memory": f"{size_text(each.memory)} of weights, on a {hardware.device} device with "
            f"{size_text(hardware.memory)}{too_big}",
            "Documents": f"{forecast.documents:,}, of which {each.work.cut:,} will be cut",
            "Pairs": f"{each.work.pairs:,}",
            "Tokens": f"{each.work.tokens:,}",
            "Time": time,
            "Prompt": "",
        }
        if each.spec.is_remote:
            del facts["Download"], facts["Memory"], facts["Prompt"]
            facts["Model"] = f"{each.spec.model}, on the server"
            facts["Tokens"] = f"about {each.work.tokens:,}, at four characters each"
            facts |= {"Requests": f"{each.work.requests:,}", "Prompt": ""}
        if each.is_for_tone:
            facts["Model"] += ", for tone"
            facts["Pairs"] = (
                f"about {each.work.pairs:,}: two for each label that is likely to be given"
            )
            del facts["Documents"], facts["Time"]
        out.print()
        for name, fact in facts.items():
            say(f"{name + ':':<11}{fact}".rstrip(), console=out)
        for line in each.prompt.split("\n"):
            say(f"  | {line}", "cyan", out)
    advise(profile.recipe, forecast.sample)
    if seconds > SLOW_RUN_SECONDS and (hint := read_once_hint(profile.recipe, forecast.sample)):
        say(hint)
    if seconds > LONG_RUN_SECONDS:
        say(f"That is over an hour. {FASTER_ROUTES}", "yellow")
