"""A model file over HTTP."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from hashlib import sha256
from http.client import HTTPConnection

import pytest

from awoe.pipeline.state.model_file import write_model_file
from tests.pipeline.serve.served import serving, verdict
from tests.support.processes import wait_until
from tests.support.records import Driver, Message, simple_records, unlabelled

TOKEN = "a-token-that-must-stay-secret"
AUTH = {"Authorization": f"Bearer {TOKEN}"}
RECORDS = simple_records(2_040)
QUESTIONS = [unlabelled(one) for one in RECORDS[2_000:]]


@pytest.fixture(scope="module")
def trained():
    return Driver(model_per="key").send([Message(one, b"k \xff") for one in RECORDS[:2_000]])


@pytest.fixture(scope="module")
def served(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("serve")
    write_model_file(folder / "model", trained.partition.stream.saved())
    (folder / "token").write_text(TOKEN + "\n")
    with serving(folder, folder / "model", "--token-file", folder / "token") as running:
        yield running
    assert TOKEN not in running.log.read_text() and "Traceback" not in running.log.read_text()


def test_one_record_a_list_and_many_at_once_get_what_a_worker_would_publish(served, trained):
    trained.send([Message(one, b"k \xff") for one in QUESTIONS] + [Message(QUESTIONS[0], b"new")])
    of_file = {"model_version": f"file-{sha256((served.log.parent / 'model').read_bytes()).hexdigest()[:12]}"}
    *expected, of_new_key = (verdict(one | of_file) for one in trained.predictions[2_000:])
    assert list(map(verdict, served.predict(QUESTIONS, "key=k+%FF", **AUTH))) == expected
    with ThreadPoolExecutor(8) as clients:
        answers = clients.map(lambda one: served.predict(one, "key=k%20%ff", **AUTH), QUESTIONS)
    assert list(map(verdict, answers)) == expected
    assert verdict(served.predict(QUESTIONS[0], "key=new", **AUTH)) == of_new_key
    assert served.predict([], **AUTH) == []


def test_it_never_learns(served):
    answers = served.predict([RECORDS[0], RECORDS[0] | {"learn_only": True}, RECORDS[0]], "key=k+%FF", **AUTH)
    assert [one["labels_seen"] for one in answers] == [2_000] * 3


def test_it_explains_without_changing_the_answer(served):
    record = {"a": 0.99, "b": 0.5}
    explained = served.predict(record, "key=k+%FF&explain=1", **AUTH)
    (reason,) = explained.pop("explanation")
    assert (reason["feature"], reason["value"]) == ("a", 0.99) and reason["effect"] > 0
    assert verdict(explained) == verdict(served.predict(record, "key=k+%FF", **AUTH))


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/predict", b"{oops", 400, "not JSON"),
        ("/predict", b"", 400, "not JSON"),
        ("/predict", b"[" * 100_000, 400, "nested too deeply"),
        ("/predict", b'{"a":' * 20 + b"1" + b"}" * 20, 400, "--limit nesting"),
        ("/predict", b'{"a": 1}'.ljust((1 << 20) + 1), 400, "--limit record_bytes"),
        ("/predict", {"features": [0] * 3_000}, 400, "--limit features"),
        ("/predict", [{"a": 1}, {"id": 1, "label": "x"}], 400, "record 1: the message has no features"),
        ("/predict?key=k+%FF", {"A": 1, "c": "x"}, 400, "the model expects: 'a', 'b'"),
        ("/predict", [{"a": 1}] * 1_001, 413, "1,000 records"),
        ("/predict?key=" + "k" * 300, {"a": 1}, 400, "--limit name_bytes"),
        ("/predict?explain=-1", {"a": 1}, 400, "?explain="),
        ("/predict?kye=1", {"a": 1}, 400, "'kye'"),
        ("/predict?topic=other", {"a": 1}, 404, "one of 't'"),
        ("/predict?partition=1", {"a": 1}, 404, "from 0 to 0"),
        ("/predict", None, 405, "POST"),
        ("/other", None, 404, "/predict"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_input_is_told_its_cause(served, path, body, status, cause):
    actual, text = served.request(path, body, AUTH)
    assert actual == status and cause in json.loads(text)["error"]


@pytest.mark.parametrize("given", [None, "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"])
def test_a_wrong_token_gets_401(served, given):
    assert served.request("/predict", {"a": 1}, given and {"Authorization": given})[0] == 401


def test_oversized_and_slow_requests_end_while_others_are_served(served):
    head = f"POST /predict HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
    sent_and_answered = [
        (head + b"Content-Length: 99999999999\r\n\r\n", b"413"),
        (head + b"Content-Length: 10\r\n\r\n{", b"408"),
        (head, b""),
        (b"", b""),
    ]
    with ExitStack() as stack:
        address = ("127.0.0.1", served.port)
        clients = [stack.enter_context(socket.create_connection(address, 60)) for _ in sent_and_answered]
        for client, (sent, _) in zip(clients, sent_and_answered, strict=True):
            client.sendall(sent)
        assert served.predict({"a": 1}, **AUTH)
        for client, (_, status) in zip(clients, sent_and_answered, strict=True):
            with client.makefile("rb") as answer:
                assert answer.read()[9:12] == status  # `read` returns once the server hangs up


@pytest.mark.slow
def test_a_proxys_idle_connection_outlasts_the_slow_requests_that_fill_the_server(served):
    head = f"POST /predict HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9\r\n\r\n"

    def status_over(connection):
        connection.request("GET", "/healthz")
        with connection.getresponse() as response:
            return response.read() and response.status

    with ExitStack() as stack:
        kept = [stack.enter_context(closing(HTTPConnection("127.0.0.1", served.port))) for _ in range(120)]
        assert {status_over(connection) for connection in kept} == {200}
        slow = [stack.enter_context(socket.create_connection(("127.0.0.1", served.port))) for _ in range(800)]
        for client in slow:
            client.sendall(head.encode())
        wait_until(lambda: served.request("/predict", {"a": 1}, AUTH)[0] == 503, "a full server", timeout=4)
        assert served.request("/healthz")[0] == served.request("/readyz")[0] == 200
        assert kept[0].sock.recv(1) == b""  # It made room.
        assert slow[-1].recv(12).endswith(b"408")  # Five seconds have passed.
        assert status_over(kept[-1]) == 200


def test_the_pages_beside_it(served):
    served.request("/predict", {"a": 1})
    assert 'awoe_serve_requests_total{status="401"}' in served.request("/metrics")[1]
    for path in json.loads(served.request("/openapi.json")[1])["paths"]:
        assert served.request(path)[0] == (405 if path == "/predict" else 200)


def test_it_refuses_to_start_in_the_open_or_with_a_weak_token(awoe, tmp_path):
    (tmp_path / "token").write_text("hunter2")
    assert "--token-file, or --no-token" in awoe("serve", "model", "--host", "0.0.0.0", status=1).err
    refusal = awoe("serve", "model", "--token-file", tmp_path / "token", status=1).err
    assert "at least 16" in refusal and "hunter2" not in refusal
