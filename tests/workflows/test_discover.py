import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.support import downloaded, write_csv

TOPICS = {
    "billing": ["invoice", "payment", "charge", "bank", "receipt", "fee"],
    "delivery": ["parcel", "courier", "shipping", "package", "depot", "tracking"],
    "weather": ["rain", "storm", "snow", "wind", "forecast", "thunder"],
}


def write(name, seed, **counts):
    random = np.random.default_rng(seed)
    rows = [
        [f"{topic}{n}", " ".join(random.choice(TOPICS[topic], 4)), topic.replace("weather", "")]
        for topic, count in counts.items()
        for n in range(count)
    ]
    write_csv(Path(name), [["id", "text", "labels"], *rows])


@pytest.fixture
def first_theme(as_json):
    downloaded("minilm")
    write("old.csv", 0, billing=100, delivery=100)
    write("new.csv", 1, billing=90, delivery=90, weather=25)

    def first(*more):
        themes = as_json("discover", "new.csv", *more)["themes"]
        assert sum(theme["share"] for theme in themes) == pytest.approx(1)
        assert all(example["id"].startswith("weather") for example in themes[0]["examples"])
        assert themes[0]["keywords"][0] in TOPICS["weather"]
        return themes[0]

    return first


@pytest.mark.hub
def test_what_has_grown_comes_first(first_theme):
    theme = first_theme("--since", "old.csv")
    assert (theme["earlier_share"], theme["grew"]) == (0, True)


def test_a_planted_theme_is_said_to_have_grown(as_json, tiny):
    write("old.csv", 0, billing=100, delivery=100)
    write("new.csv", 1, billing=100, delivery=100)
    with Path("new.csv").open("a") as file:
        file.writelines(f"outage{n},THE SITE IS DOWN AGAIN!!! {n},\n" for n in range(40))
    found = as_json("discover", "new.csv", "--since", "old.csv", "--model", tiny("embedder"))
    grown = [theme["examples"][0]["id"][:6] for theme in found["themes"] if theme["grew"]]
    assert grown == ["outage"]


@pytest.mark.hub
def test_what_the_labels_miss_comes_first(first_theme, on_cpu):
    on_cpu("calibrate", "new.csv", "--model", "minilm", "--few-shot")
    assert first_theme("--profile", "profile.json")["missed"] == 1


def test_nothing_has_grown_between_two_samples_of_one_corpus(as_json, tiny):
    for seed in range(5):
        write("old.csv", seed, billing=100, delivery=100)
        write("new.csv", 9 + seed, billing=100, delivery=100)
        found = as_json("discover", "new.csv", "--since", "old.csv", "--model", tiny("embedder"))
        assert not any(theme["grew"] for theme in found["themes"])


@pytest.mark.parametrize("texts", [["注文はどこですか"] * 30, ["?!"] * 12, TOPICS["billing"] * 9])
def test_the_draft_feeds_the_next_command_and_replaces_no_list(setsc, on_cpu, tiny, texts):
    write_csv(Path("in.csv"), [["text"], *zip(texts)])
    asked = ["discover", "in.csv", "--model", tiny("embedder"), "-o", "labels.csv"]
    after = setsc(*shlex.split(re.search("setsc (init .*)", on_cpu(*asked).stderr)[1]))
    assert "Warning" not in after.stderr.replace("Warning: About 100%", "")
    Path("labels.csv").write_text("name\nmy own\n")
    assert "there already" in on_cpu(*asked, code=2).stderr
