import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection

import httpx
import pyarrow
import pytest
import schemathesis
from fastapi.testclient import TestClient
from huggingface_hub import InferenceClient
from hypothesis import given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from typesafe_sdk import TypeSafeClient

from setsc import Classifier
from setsc.data.labels import Label
from setsc.fit.runtime import Runtime
from setsc.messages import SetscError
from setsc.scoring.cache import NoCache
from setsc.settings import Settings
from setsc.web.schemas import MOST_BYTES
from setsc.web.service import service_app
from setsc.workflows.serve import Service
from tests.servers import running
from tests.support import LABELS, TEXTS, flags

KEY = "the-server-key"
BEARER = {"Authorization": f"Bearer {KEY}"}
CPU = ["--device", "cpu", "--dtype", "float32", "--port", 0]


@pytest.fixture(scope="module")
def served(tiny, tmp_path_factory):
    """A real server with a key and a profile, its address, and the profile's path."""
    folder = tmp_path_factory.mktemp("served")
    texts = [f"{n} {'refund' if n % 2 else 'crash'}" for n in range(20)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SETSC_CACHE_DIR", str(folder / "fitting"))
        fitted = Classifier(model=tiny("deberta"), prompt="default", dtype="float32")
        fitted.fit(texts, [text.split()[1:] for text in texts]).save(folder / "profile.json")
    env = os.environ | {"SETSC_SERVER_KEY": KEY, "SETSC_CACHE_DIR": str(folder / "cache")}
    with running("serve", "--profile", folder / "profile.json", *CPU, env=env) as (_, address):
        yield address, folder / "profile.json"


def post(address, path, **body):
    return httpx.post(address + path, json=body, headers=BEARER, timeout=30)


def test_answers_equal_classifys_whatever_else_is_in_the_batch(served, classify):
    address, profile = served
    texts = [*TEXTS, ""]
    expected = classify(*(f"--text={text}" for text in texts), "--profile", profile, "--risk")
    together = post(address, "/classify", texts=texts).json()["predictions"]
    with ThreadPoolExecutor(10) as pool:
        apart = pool.map(
            lambda text: post(address, "/classify", texts=[text]).json()["predictions"][0],
            texts * 4,
        )
    for ours, theirs in zip([*together, *apart], expected * 5, strict=True):
        assert (ours.keys(), ours["labels"]) == (theirs.keys(), theirs["labels"])
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=1e-4)
    assert not (profile.parent / "cache/scores.sqlite").exists()
    assert (
        'setsc_labels_given_total{label="refund"}'
        in httpx.get(f"{address}/metrics", headers=BEARER).text
    )


def test_every_path_but_health_needs_the_key(served):
    address, _ = served
    assert httpx.get(f"{address}/health").status_code == 200
    for path in ("/metrics", "/openapi.json", "/classify", "/nowhere"):
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert httpx.get(address + path, headers=headers).status_code == 401


def test_another_address_needs_a_key(setsc, monkeypatch):
    monkeypatch.delenv("SETSC_SERVER_KEY", raising=False)
    monkeypatch.setattr(
        "setsc.web.listening.bound", lambda *_: pytest.fail("It would have listened.")
    )
    assert "SETSC_SERVER_KEY" in setsc("serve", "--host", "0.0.0.0", code=2).stderr


def test_hugging_faces_client(served):
    address, _ = served
    own = post(address, "/classify", texts=["A refund"]).json()["predictions"][0]["probabilities"]
    client = InferenceClient(address, token=KEY)
    assert {
        each.label: each.score for each in client.text_classification("A refund")
    } == pytest.approx(own, abs=1e-5)
    assert len(client.text_classification("A refund", top_k=1)) == 1
    single = client.zero_shot_classification(
        "A refund", ["x", "y", "z"], hypothesis_template="It is {}."
    )
    assert sum(each.score for each in single) == pytest.approx(1)
    mixed = client.zero_shot_classification("A refund", ["refund", "x"], multi_label=True)
    assert {each.label: each.score for each in mixed}["refund"] == pytest.approx(
        own["refund"], abs=1e-5
    )


def test_typesafes_client(served):
    address, _ = served
    own = post(address, "/classify", texts=["A refund"]).json()["predictions"][0]["probabilities"]
    questions = {
        "refund": {"type": "noul", "instructions": "Is this about a refund?"},
        "crash": {"type": "noul", "instructions": "Is this urgent?"},
        "tone": {"type": "choice", "criteria": {"angry": "Upset", "calm": None}},
        "urgency": {
            "type": "score",
            "instructions": "How urgent?",
            "criteria": ["Low", "Mid", "High"],
        },
    }
    with TypeSafeClient(api_key=KEY, base_url=address) as client:
        answers = client.system_one("A refund", questions).answers
    assert answers["refund"].noul == pytest.approx(own["refund"], abs=1e-5)
    assert answers["crash"].noul != pytest.approx(own["crash"], abs=1e-5)
    assert answers["tone"].probabilities[answers["tone"].choice] >= 0.5
    levels = answers["urgency"].probabilities
    assert answers["urgency"].score == pytest.approx(sum(int(n) * p for n, p in levels.items()))


@pytest.mark.parametrize("prompt", ["default", "feeling", "It concerns {label}."])
def test_its_system_one_as_an_endpoint_gives_the_local_scores(
    served, classify, tiny, monkeypatch, prompt
):
    monkeypatch.setenv("SETSC_API_KEY", KEY)
    asked = [
        *(f"--text={text}" for text in TEXTS),
        *flags([*LABELS, "refund"]),
        "--prompt",
        prompt,
        "--scores",
    ]
    remote = classify(*asked, "--endpoint", f"{served[0]}/v1/systemone")
    for ours, theirs in zip(remote, classify(*asked, "--model", tiny("deberta")), strict=True):
        assert ours["scores"] == pytest.approx(theirs["scores"], abs=1e-3)


def test_a_chunked_body_is_cut_off_at_the_limit(served):
    chunks = iter([b" " * (MOST_BYTES // 2)] * 3)
    assert httpx.post(f"{served[0]}/classify", content=chunks, headers=BEARER).status_code == 413


@pytest.mark.parametrize(("spaces", "status"), [(10, 200), (MOST_BYTES, 413)])
def test_a_compressed_body_counts_as_it_unpacks(served, spaces, status):
    body = pyarrow.compress(b'{"texts": ["a"]}' + b" " * spaces, "zstd", asbytes=True)
    headers = BEARER | {"Content-Encoding": "zstd", "Content-Type": "application/json"}
    assert httpx.post(f"{served[0]}/classify", content=body, headers=headers).status_code == status


def test_sigterm_finishes_the_requests_in_hand(server):
    """The model's server holds its answer back until ours has stopped listening."""
    asked = threading.Event()
    released = threading.Event()

    def hold(_, text):
        if "Private" in text:
            asked.set()
            released.wait(120)

    server.fault = hold
    with (
        running("serve", "--model", "m", "--endpoint", server.url, *CPU) as (process, address),
        httpx.Client(base_url=address, timeout=120) as client,
        ThreadPoolExecutor() as pool,
    ):
        body = {"texts": ["Private words"], "labels": ["words"]}
        reply = pool.submit(client.post, "/classify", json=body)
        assert asked.wait(120)
        process.terminate()
        with suppress(httpx.TransportError):
            while client.get("/health"):
                time.sleep(0.05)
        released.set()
        assert reply.result().json()["predictions"][0]["labels"] == ["words"]
        assert process.wait() == 0
        assert "Private" not in process.stderr.read()


def test_one_candidate_gets_its_own_probability(served):
    own = post(served[0], "/classify", texts=["Hi"]).json()["predictions"][0]["probabilities"]
    reply = post(served[0], "/", inputs="Hi", parameters={"candidate_labels": ["refund"]})
    assert reply.json()[0]["score"] == pytest.approx(own["refund"], abs=1e-5)


def test_it_suits_a_proxy(served):
    with closing(HTTPConnection(served[0].removeprefix("http://"))) as connection:
        for idle_seconds in (0, 5.5):
            time.sleep(idle_seconds)
            connection.request("HEAD", "/health")
            with connection.getresponse() as reply:
                assert reply.status == 200


@pytest.fixture
def service(tiny):
    with Runtime(Settings([str(tiny("deberta"))], dtype="float32"), cache=NoCache()) as runtime:
        yield Service(runtime, runtime.start([Label("a", "a")]), has_labels=False)


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("/classify", {"texts": "one"}, 422, "texts"),
        ("/classify", {"texts": ["a"]}, 422, "labels"),
        ("/classify", {"texts": ["a"], "labels": ["x", "x"]}, 422, "repeated"),
        ("/classify", {"texts": ["a"], "labels": ["x"], "model": "gpt2"}, 422, "model"),
        ("/classify", {"texts": ["a"], "labels": ["long " * 300]}, 422, "labels"),
        ("/classify", {"texts": ["a"] * 257, "labels": ["x"]}, 413, "texts"),
        ("/classify", {"texts": ["a"], "labels": ["x"] * 257}, 413, "labels"),
        ("/classify", {"texts": ["a" * MOST_BYTES], "labels": ["x"]}, 413, "bytes"),
        ("/", {"inputs": "a"}, 422, "candidate_labels"),
        ("/v1/systemone", {"state": "a", "questions": {"q": {"type": "box"}}}, 422, "questions.q"),
    ],
)
def test_a_bad_request_is_named(service, path, body, status, named):
    reply = TestClient(service_app(service, None), "http://localhost").post(path, json=body)
    assert (reply.status_code, named in reply.json()["detail"]) == (status, True)


def test_waiting_requests_share_a_batch_and_fail_alone(service, monkeypatch):
    batches = []
    started = threading.Event()
    released = threading.Event()
    real = service.runtime.predict

    def watched(profile, texts):
        batches.append(texts)
        started.set()
        released.wait()
        if "bad" in texts:
            raise SetscError("No.")
        return real(profile, texts)

    monkeypatch.setattr(service.runtime, "predict", watched)
    monkeypatch.setattr("setsc.workflows.serve.MOST_WAITING", 4)
    service.submit(service.base, ["first"])
    started.wait()
    good, gone, bad, last = (
        service.submit(service.base, [text]) for text in ("good", "gone", "bad", "last")
    )
    gone.cancel()
    full = TestClient(service_app(service, None), "http://localhost").post(
        "/classify", json={"texts": ["a"], "labels": ["x"]}
    )
    assert (full.status_code, full.headers["Retry-After"]) == (503, "1")
    released.set()
    assert len(good.result().chosen) == len(last.result().chosen) == 1
    assert isinstance(bad.exception(), SetscError)
    assert batches[1] == ["good", "bad", "last"]


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_large_request_takes_turns_and_can_be_cancelled(service, monkeypatch, is_cancelled):
    monkeypatch.setattr("setsc.workflows.serve._MOST_PAIRS", 64)
    batches = []
    started = threading.Event()
    released = threading.Event()
    real = service.runtime.predict

    def watched(profile, texts):
        batches.append(len(texts))
        started.set()
        released.wait()
        return real(profile, texts)

    monkeypatch.setattr(service.runtime, "predict", watched)
    many = service.for_labels(tuple(Label(str(n), str(n)) for n in range(32)))
    texts = [f"Text {n}" for n in range(6)]
    large = service.submit(many, texts)
    started.wait()
    small = service.submit(service.base, ["One"])
    if is_cancelled:
        assert large.cancel()
    released.set()
    small.result()
    if not is_cancelled:
        in_parts = large.result().probabilities
        assert in_parts == pytest.approx(real(many, texts).probabilities, abs=1e-4)
    service.submit(service.base, ["Last"]).result()
    assert (batches, service.waiting) == ([2, 1, 1] if is_cancelled else [2, 1, 2, 2, 1], 0)


@pytest.mark.parametrize("path", ["/classify", "/", "/v1/systemone"])
def test_generated_requests_get_replies_that_the_schema_allows(service, path, monkeypatch):
    monkeypatch.setattr(
        "setsc.web.gate.is_from_this_machine", lambda _: True
    )  # Its host is made up.
    operation = schemathesis.openapi.from_asgi("/openapi.json", service_app(service, None))[path][
        "POST"
    ]
    wanted = [
        not_a_server_error,
        checks.status_code_conformance,
        checks.response_schema_conformance,
    ]
    modes = schemathesis.GenerationMode

    @settings(max_examples=25)
    @given(operation.as_strategy(modes.POSITIVE) | operation.as_strategy(modes.NEGATIVE))
    def run(case):
        case.call_and_validate(checks=wanted)

    run()
