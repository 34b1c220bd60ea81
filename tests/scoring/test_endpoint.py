"""`--endpoint`, on a mock of a chat server."""

import math
import re
import shlex
import time
from pathlib import Path

import pytest

from setsc import Classifier
from setsc.pipeline import specs
from tests.chat_server import KEY, completion
from tests.support import json_lines


@pytest.fixture
def run(setsc, server):
    asked = ["--text", "A refund", "--text", "A crash", "-l", "refund", "--scores", "--model", "m"]
    return lambda *more, **options: setsc(
        "classify", *asked, "--endpoint", server.url, *more, **options
    )


def scores(result):
    return [row["scores"]["refund"] for row in json_lines(result.stdout)]


def sent(server, words):
    return sum(words in body["messages"][0]["content"] for body in server.asked)


EXPECTED = pytest.approx([math.log(0.9 / 0.09), math.log(0.05 / 0.94)], abs=1e-5)


def test_spellings_add_up_and_scores_are_cached(run, server):
    assert scores(run()) == scores(run()) == EXPECTED
    assert sent(server, "A refund") == 1
    assert server.asked[0]["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_word_that_is_not_listed(run, server):
    tops = {"A refund": {"yes": 0.8, "ok": 0.01}, "A crash": {"Well": 0.9}}
    server.fault = lambda _, text: text in tops and (200, {}, completion(tops[text]))
    result = run()
    assert scores(result) == pytest.approx([math.log(80), 0], abs=1e-5)
    assert "neither yes nor no" in result.stderr


def test_a_busy_server_is_waited_for(run, server):
    times = []

    def fault(_, text):
        if text == "A crash":
            times.append(time.monotonic())
            return {1: (429, {"Retry-After": "1"}, {}), 2: (502, {}, {})}.get(len(times))

    server.fault = fault
    assert scores(run()) == EXPECTED
    assert times[1] - times[0] >= 1


def test_a_field_that_the_server_refuses_is_left_out(run, server):
    def fault(body, _):
        for name in ("chat_template_kwargs", "max_tokens"):
            if name in body:
                return 400, {}, {"error": f"Unsupported parameter: '{name}'"}

    server.fault = fault
    assert scores(run()) == EXPECTED
    assert server.asked[-1]["max_completion_tokens"] == 1


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((404, {}, {"error": "no such model"}), "does not know the model 'm'"),
        ((200, {}, {"choices": [{"logprobs": None}]}), "no log-probabilities"),
        ((200, {}, completion({"<think>": 0.99})), "thinks first"),
        ((500, {}, {"error": f"bad {KEY}"}), "keeps answering 500"),
        ((429, {"Retry-After": "86400"}, {}), "asks for a wait"),
    ],
)
def test_a_fault_stops_the_run_with_its_cause(run, server, reply, said):
    server.fault = lambda *_: reply
    result = run(code=1)
    assert said in result.stderr
    assert KEY not in result.stderr
    assert not result.stdout


def test_a_wrong_key_is_named_and_not_shown(run, monkeypatch):
    monkeypatch.setenv("SETSC_API_KEY", "sk-wrong")
    said = run(code=1).stderr
    assert "SETSC_API_KEY" in said
    assert "sk-wrong" not in said


def test_a_failed_pair_is_no_answer_and_the_rest_stay_cached(run, server):
    server.fault = lambda _, text: text == "A crash" and (500, {}, {})
    assert not run(code=1).stdout
    del server.fault
    assert scores(run()) == EXPECTED
    assert sent(server, "A refund") == 1


def test_a_dry_run_counts_and_sends_nothing(run, server):
    assert re.search(
        r"Tokens: +about \d+.*Requests: +4\n", run("-l", "crash", "--dry-run").stdout, re.S
    )
    assert not server.asked


def test_another_model_behind_the_name_gets_no_old_scores(run, server):
    run()
    server.fault = lambda *_: (200, {}, completion({"yes": 0.5, "no": 0.25}))
    result = run()
    assert scores(result) == pytest.approx([math.log(2)] * 2, abs=1e-5)
    assert "another model" in result.stderr


def test_a_profile_keeps_the_name_alone(setsc, as_json, server, labelled, tiny_default_embedder):
    remote = ["--endpoint", server.url]
    fit = ["calibrate", "dev.csv", "--model", "m", *remote, "--prompt", "default"]
    fitted = setsc(*fit, "--few-shot", "--cascade", 0.3)
    assert not re.search(f"127.0.0.1|{KEY}", Path("profile.json").read_text())
    setsc(*shlex.split(re.search("setsc (classify .*)", fitted.stderr)[1]))
    server.asked.clear()
    assert "--endpoint" in setsc("classify", "test.csv", "--profile", "profile.json", code=2).stderr
    assert not server.asked
    assert as_json("eval", "test.csv", "--profile", "profile.json", *remote)["micro_f1"] > 0.95
    assert len(server.asked) < 0.6 * 72
    assert Classifier.load("profile.json", endpoint=server.url).predict(["1: refund"]).sum() == 1

    setsc(
        "distill",
        "test.csv",
        "--profile",
        "profile.json",
        *remote,
        "--student",
        Path(specs.DEFAULT_EMBEDDER),
    )
    setsc("classify", "test.csv", "--profile", "student.json")
    server.fault = lambda *_: (200, {}, completion({"yes": 0.5, "no": 0.25}))
    assert (
        "another model"
        in setsc("classify", "test.csv", "--profile", "profile.json", *remote, code=1).stderr
    )
