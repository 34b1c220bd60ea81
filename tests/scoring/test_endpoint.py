"""`--endpoint`, on a mock of a chat server."""

import math
import re
import shlex
import threading
import time
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest

from setsc import Classifier, SetscError
from setsc.fit import specs
from setsc.scoring.connection import Connection
from tests.chat_server import KEY, chat_server, completion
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


def listing(**logprobs):
    listed = [{"token": token, "logprob": logprob} for token, logprob in logprobs.items()]
    return {"model": "m", "choices": [{"logprobs": {"content": [{"top_logprobs": listed}]}}]}


def only(document, reply):
    return lambda _, text: text == document and reply


def test_a_word_that_is_not_listed(run, server):
    server.fault = only("A refund", (200, {}, completion({"yes": 0.8, "ok": 0.01})))
    assert scores(run())[0] == pytest.approx(math.log(80), abs=1e-5)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((200, {}, completion({"Well": 0.9})), "neither yes nor no"),
        ((200, {}, listing(yes=math.nan, no=-1)), "no numbers"),
        ((200, {}, listing(yes=math.inf, no=-1)), "no numbers"),
        ((200, {}, {"choices": [{"finish_reason": "content_filter"}]}), "no log-probabilities"),
        ((400, {}, {"error": "too long for max_tokens"}), "400.*too long"),
        ((403, {}, {"error": "flagged"}), "403.*flagged"),
    ],
)
def test_a_pair_with_no_score_gets_no_label_and_is_asked_again(run, server, reply, said):
    server.fault = only("A crash", reply)
    for _again in range(2):
        result = run("--threshold", 0, "--otherwise", "other", code=3)
        first, second = json_lines(result.stdout)
        assert (first["labels"], second["labels"]) == (["refund"], [])
        assert second["scores"] == {"refund": None}
        assert re.match(f"line 2: no score for refund: .*{said}", second["error"])
        assert "--text, line 2" in result.stderr
    del server.fault
    assert scores(run()) == EXPECTED
    assert sent(server, "A refund") == 1


def test_only_a_run_in_which_nearly_all_fail_stops(run, server):
    server.fault = lambda _, text: "Bad" in text and (400, {}, {"error": "filtered"})
    for _again in range(2):
        run(*(f"--text=Bad {n}" for n in range(5)), code=3)
    said = run(*(f"--text=Bad {n}" for n in range(30)), code=1).stderr
    assert re.search("no score for 94% of the pairs.*filtered", said)


def test_a_refused_dev_row_is_named_and_a_cascade_gives_it_no_label(
    setsc, server, labelled, tiny_default_embedder
):
    server.fault = lambda _, text: text.startswith(("7:", "47:")) and (400, {}, {})
    remote = ["--endpoint", server.url]
    fit = ["calibrate", "dev.csv", "--model", "m", *remote, "--few-shot", "--cascade", 1]
    assert "dev.csv, line 9: no score" in setsc(*fit, code=3).stderr
    used = ["test.csv", "--profile", "profile.json", *remote]
    rows = json_lines(setsc("classify", *used, code=3).stdout)
    assert [(row["id"], row["labels"]) for row in rows if "error" in row] == [("T47", [])]
    assert "test.csv, line 9: no score" in setsc("eval", *used, code=3).stderr
    assert "NaN" not in setsc("explain", *used, "--json", code=3).stdout


def test_a_model_that_changes_in_mid_job_stops_it_and_is_not_cached(run, server):
    server.fault = only("A crash", (200, {}, completion({"yes": 0.9}) | {"model": "newer"}))
    assert "another model, 'newer'" in run(code=1).stderr
    del server.fault
    assert scores(run()) == EXPECTED


def test_very_sure_answers_may_wobble(run, server):
    for sureness in (16.1, 12.5):
        reply = (200, {}, listing(yes=0, no=-sureness))
        server.fault = lambda *_, reply=reply: reply
        assert scores(run()) == pytest.approx([16.1] * 2)


def test_broken_replies_and_a_limit_for_each_minute_are_outlasted(run, server):
    replies = [(200, {}, b""), (200, {}, b'{"choi'), *[(429, {}, {})] * 9]
    server.fault = lambda _, text: text == "A crash" and replies and replies.pop(0)
    assert scores(run()) == EXPECTED


@pytest.mark.parametrize("is_patient", [True, False])
def test_a_job_outlasts_a_restart_but_a_wrong_address_fails_soon(server, is_patient):
    with chat_server() as stopped:
        pass

    class Restart:
        """Takes the place of the waits, and brings the server back during the sixth."""

        waits = 0

        def wait(self, _seconds):
            self.waits += 1
            if self.waits == 7:
                stack.enter_context(chat_server(stopped.server_port))

    body = {"model": "m", "messages": [{"content": "Document:\nHi\n\nIs it nice?"}]}
    connection = Connection(f"{stopped.url}/chat/completions", is_patient)
    failing = pytest.raises(SetscError, match="cannot be reached")
    with ExitStack() as stack, nullcontext() if is_patient else failing:
        assert connection.post(body, Restart())["model"] == "m"


def test_a_server_on_this_machine_is_never_asked_through_a_proxy(monkeypatch):
    for proxy in ("http://127.0.0.1:9", "socks5://127.0.0.1:9"):
        monkeypatch.setenv("all_proxy", proxy)
        for host in ("0.0.0.0", "[::]", "127.0.0.2", "llm.localhost", "example.test"):
            client = Connection(f"http://{host}:1/v1", True)._client  # Nothing is sent.
            assert client.trust_env == (host == "example.test")


def test_azures_older_address_and_a_long_context_get_their_advice(setsc, run):
    old = "http://127.0.0.1:9/openai/deployments/m?api-version=2024-10-21"
    assert "/openai/v1" in setsc("classify", "--text", "Hi", "--endpoint", old, code=2).stderr
    assert "OLLAMA_CONTEXT_LENGTH" in run("--max-tokens", 4000).stderr
    assert "OLLAMA" not in run().stderr


def test_a_busy_server_is_waited_for(run, server):
    times = []

    def fault(_, text):
        if text == "A crash":
            times.append(time.monotonic())
            return {1: (429, {"Retry-After": "1"}, {}), 2: (502, {}, {})}.get(len(times))

    server.fault = fault
    assert scores(run()) == EXPECTED
    assert times[1] - times[0] >= 1


def test_a_field_that_the_server_refuses_is_left_out(run, server, monkeypatch):
    def fault(body, _):
        if "chat_template_kwargs" in body:
            return 400, {}, {"error": "chat_template is not supported for Mistral tokenizers."}
        if "max_tokens" in body:
            return 400, {}, {"error": "Unsupported parameter: 'max_tokens'"}
        return body["max_completion_tokens"] < 4 and (400, {}, {"error": "Could not finish."})

    server.fault = fault
    server.key = "token"  # As people set for a server that takes any.
    monkeypatch.setenv("SETSC_API_KEY", server.key)
    assert scores(run()) == EXPECTED


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((404, {}, {"error": "no such model"}), "does not know the model 'm'"),
        ((200, {}, {"choices": [{"logprobs": None}]}), "no log-probabilities"),
        ((200, {}, completion({"<think>": 0.99})), "thinks first"),
        ((500, {}, {"error": f"bad {KEY}"}), "keeps answering 500"),
        ((403, {}, {"error": "not allowed to request logprobs"}), "not allowed to request"),
        ((200, {}, b"<html>"), "does not answer in JSON"),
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
    monkeypatch.setenv("SETSC_API_KEY", "sk-wrong/key")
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
    setsc(
        *shlex.split(re.search("setsc (classify .*)", fitted.stderr)[1].replace("FILES", "dev.csv"))
    )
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


@pytest.mark.parametrize(
    ("status", "error", "said"),
    [
        (200, {"code": 402, "message": "Insufficient credits"}, "Insufficient credits"),
        (200, {"message": "No such provider"}, "No such provider"),
        (429, {"code": "insufficient_quota", "message": "Check your plan"}, "Check your plan"),
    ],
)
def test_a_final_error_is_given_at_once_in_the_servers_words(setsc, server, status, error, said):
    server.fault = lambda *_: (status, {}, {"error": error})
    asked = ["--text", "Hi", "-l", "a", "--endpoint", server.url, "--model", "m"]
    assert said in setsc("classify", *asked, code=1).stderr
    assert len(server.asked) <= 8  # the fixed questions, each once


def test_waiting_is_shown_and_a_hung_server_costs_one_timeout(setsc, server, monkeypatch):
    asked = ["--text", "Hi", "-l", "a", "--endpoint", server.url, "--model", "m"]
    server.fault = lambda *_: (200, {}, {"error": {"code": 502, "message": "Provider is down"}})
    assert "waits and tries again" in setsc("classify", *asked, code=1).stderr
    monkeypatch.setattr("setsc.scoring.connection._TIMEOUT", 0.3)
    released = threading.Event()
    server.asked.clear()
    server.fault = lambda *_: released.wait(60) and None
    assert "has not answered" in setsc("classify", *asked, code=1).stderr
    released.set()
    assert len(server.asked) <= 8
