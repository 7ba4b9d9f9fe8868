"""What servers really send, and how they fail."""

import asyncio
import sys
import threading
import time
from itertools import cycle

import pytest

from batchlab_reference.errors import InputError
from batchlab_reference.probes import serving
from batchlab_reference.probes.client import Client
from batchlab_reference.probes.streams import parse_stream
from field_data import REAL, needs_real_files
from mock_server import DONE, Answer, delta, event, honest, mock, refusal, refusing, text, usage

FINISHED = [text("a"), text("b"), text("", "length")]
CHUNKED = ("Transfer-Encoding", "chunked")
ROLE, BLANK = delta(role="assistant", content=""), delta(content="")


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def ask(url, timeout_s=30, key=None):
    client = Client(url, "m", None, timeout_s, key)
    client.send(exchange := client.prepare("a prompt", 2))
    return client.outcome(exchange)


def outcome_of(answer, **options):
    with mock(lambda body: answer) as server:
        return ask(server.url, **options)


@pytest.mark.parametrize("chunked", [True, False])
def test_each_event_is_read_as_it_comes(chunked):
    """The server sends no more until the client holds the last, so a buffering one would stall."""

    def wait_for(count):
        deadline = time.monotonic() + 20
        while len(exchange.reads) < count and time.monotonic() < deadline:
            time.sleep(0.001)

    parts = [text("a"), lambda: wait_for(1), text("b"), lambda: wait_for(2), text("", "length")]
    with mock(lambda body: Answer(parts, chunked=chunked)) as server:
        client = Client(server.url, "m", None, 10)
        client.send(exchange := client.prepare("a prompt", 2))
    first, second = client.outcome(exchange).chunk_times
    assert exchange.begun < exchange.sent < first < second


@pytest.mark.parametrize(
    ("events", "token_times", "tokens"),
    [
        ([delta(role="assistant", content=""), delta(content="a"), delta("stop")], [1], None),
        ([delta(role="assistant", content=None), delta(reasoning_content="a")], [1], None),
        ([delta(content="a"), delta(content=""), delta("stop", content="")], [0, 1], None),
        ([text("a"), text("b c d", "length"), usage(4), DONE, text("late")], [0, 1], 4),
        ([text("a"), text(""), text("", "stop")], [0, 1], None),
        # Blank events are tokens only as far as the usage has room for them.
        ([text(""), text("a"), text("", "stop"), usage(2)], [0, 1], 2),
        ([text(""), text("a"), text(""), text("b", "stop"), usage(3)], [1, 2, 3], 3),
        ([delta(content="a"), delta(content=""), delta("stop"), usage(1)], [0], 1),
        ([text("a"), text("b"), text("", "length"), usage(3)], [0, 1, 2], 3),
        ([text("a"), text("b"), text("", "length"), usage(2)], [0, 1], 2),
        ([text("a"), text("b c d"), text("", "length"), usage(4)], [0, 1], 4),
        ([ROLE, delta(), BLANK, delta("length", content="a"), usage(3)], [1, 2, 3], 3),
        ([ROLE, BLANK, delta("length", content="a"), usage(3)], [0, 1, 2], 3),
        ([ROLE, BLANK, BLANK, delta("length"), usage(2)], [1, 2], 2),
        ([ROLE, ROLE, delta("length", role="assistant"), usage(2)], [0, 1], 2),
        ([ROLE, delta("length", content="a b"), usage(2)], [1], 2),
        ([ROLE, BLANK, delta("length", content="a"), delta()], [2], None),
        ([ROLE, delta(content="", reasoning_details=[{"text": "a"}]), delta("stop")], [1], None),
        ([b": ping\n\n", b"event: message\nid: 1\n" + text("a"), b"data:\n\n"], [1], None),
        ([b'data:{"choices":\ndata: [{"text": "a"}]}'], [0], None),
        ([delta(role="assistant"), delta("stop"), usage(1)], [1], 1),
        ([event({"choices": None, "usage": None}), event({"choices": [3]})], [], None),
    ],
)
def test_which_events_carry_tokens(events, token_times, tokens):
    stream = parse_stream(enumerate(events))
    assert (stream.chunk_times, stream.output_tokens, stream.error) == (token_times, tokens, "")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_read_may_end_anywhere(line_end):
    # U+2028 and U+0085 end a line for `str.splitlines`, but not in a stream.
    data = text("서\u2028\x85🙂") + event({"error": {"message": "déjà 🙂"}})
    data = data.replace(b"\n", line_end)
    stream = parse_stream((at, data[at : at + 1]) for at in range(len(data)))
    assert stream.chunk_times == [data.index(line_end)]
    assert stream.error.endswith("déjà 🙂")


@needs_real_files
@pytest.mark.parametrize(
    ("name", "chunks", "tokens", "error"),
    [
        ("chat", 20, 20, ""),
        ("completion", 3, 3, ""),
        ("transformers", 4, 4, ""),
        ("utf8", 4, 10, ""),
        ("error_midstream", 12, None, "the server reported: Context size has been exceeded."),
    ],
)
def test_captures_of_real_servers(name, chunks, tokens, error):
    stream = outcome_of(Answer([(REAL / "streams" / f"sse_{name}.txt").read_bytes()]))
    assert (len(stream.chunk_times), stream.output_tokens, stream.error) == (chunks, tokens, error)
    if name == "completion":
        assert stream.server_tpot_ms == pytest.approx(200.463 / 2)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Answer(FINISHED), ""),
        (Answer(FINISHED, chunked=False), ""),
        (Answer(FINISHED, ends=False), ""),
        (Answer([text("a"), DONE]), "the stream ended unfinished"),
        (Answer([text("a")], chunked=False), "the stream ended unfinished"),
        (Answer([text("a"), text("b")[:20]], chunked=False), "the stream ended unfinished"),
        (Answer([text("a")], ends=False), "the connection failed: the server cut the stream short"),
        (Answer([b"40\r\n" + text("a")[:9]], chunked=False, headers=[CHUNKED]), "cut the stream"),
        (Answer([text("a"), event({"error": {"message": "full"}}), DONE]), "reported: full"),
        (Answer([*FINISHED, b'error: {"message": "late"}\n\n']), "reported: late"),
        (Answer([text("a"), text("", "abort"), DONE]), "the server gave up"),
        (Answer([text("a"), b"data: {oops\n\n"]), "not a JSON object: {oops"),
        (Answer([text("", "stop"), usage(0)]), "the reply has no tokens"),
        (Answer([b"<html>Sign in</html>"]), "not a stream of events: <html>"),
        (Answer(cycle([text("a" * 10_000)])), "far longer than max_tokens"),
        (refusal(429, "slow down"), "HTTP 429: slow down"),
        (Answer([], 307, headers=[("Location", "/elsewhere")]), "HTTP 307"),
    ],
)
def test_success_is_a_finish_reason_and_no_error(answer, error):
    found = outcome_of(answer).error
    assert error in found
    assert bool(found) == bool(error)


def test_a_proxy_is_used_unless_the_server_is_exempt(monkeypatch):
    with mock() as proxy, mock() as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        for exempt in ("other.example", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", exempt)
            assert not ask(server.url).error
    assert [seen[0] for seen in proxy.seen] == [f"{server.url}/v1/completions"]
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [("REQUESTS_CA_BUNDLE", "absent.pem", "cannot be read"), ("https_proxy", "http://[", "proxy")],
)
def test_a_wrong_variable_is_named(monkeypatch, variable, value, message):
    monkeypatch.setenv("no_proxy", "other.example")
    monkeypatch.setenv(variable, value)
    with refusing() as url, pytest.raises(InputError, match=message):
        Client(url.replace("http", "https"), "m", None, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stamps what arrives")
def test_an_event_that_is_read_late_keeps_the_time_of_its_arrival():
    """The client's loop is held up until the server has written, and has noted the time."""
    held, written, times = threading.Event(), threading.Event(), []

    def note():
        times.append(time.perf_counter())
        written.set()

    async def ask_and_stall(client):
        async with client.sender() as send:
            request = asyncio.create_task(send(exchange := client.prepare("a prompt", 1)))
            while not exchange.status:
                await asyncio.sleep(0.05)
            held.set()
            written.wait(20)
            await request
        return client.outcome(exchange)

    over = threading.Event()
    with mock(
        lambda body: Answer([held.wait, text("a", "length") + DONE, note, over.wait])
    ) as server:
        (stamp,) = asyncio.run(ask_and_stall(Client(server.url, "m", None, 30))).chunk_times
        over.set()
    assert stamp < times[0]


def test_a_refused_connection():
    with refusing() as url:
        assert ask(url).error == "the connection failed: Connection refused"


@pytest.mark.parametrize("when", ["before the headers", "in the stream", "behind comments"])
def test_a_stall_is_a_failure(when):
    over = threading.Event()

    def script(body):
        if when == "before the headers":
            over.wait()
        if when == "behind comments":
            return Answer(cycle([b": ping\n\n", lambda: time.sleep(0.01)]))
        return Answer([text("a"), over.wait])

    with mock(script) as server:
        found = ask(server.url, timeout_s=0.1)
        over.set()
    assert found.error == "stalled: no event came for 0.1 s"


def test_done_ends_a_stream_that_stays_open():
    over = threading.Event()
    with mock(lambda body: Answer([*FINISHED, DONE, over.wait], chunked=False)) as server:
        client = Client(server.url, "m", None, 10)
        client.send(exchange := client.prepare("a prompt", 2))
        over.set()
    assert (exchange.stalled, exchange.failure) == (False, "")


def test_a_key_that_the_server_quotes_is_hidden():
    assert outcome_of(refusal(401, "sk-1 is wrong"), key="sk-1\n").error == "HTTP 401: *** is wrong"


def test_a_loading_server_is_waited_for():
    loading, waits = [refusal(503, "Loading model")] * 3, []
    with mock(lambda body: loading.pop() if loading else honest(body)) as server:
        met = serving.warm_up(Client(server.url, "m", None, 30), lambda: waits.append(1), 10)
    assert (len(server.seen), waits, met.warnings) == (4, [1], [])


def test_a_server_that_refuses_ignore_eos_is_asked_without():
    def script(body):
        return refusal(422, "Unexpected: ignore_eos") if "ignore_eos" in body else honest(body)

    with mock(script) as server:
        met = serving.warm_up(Client(server.url, "m", None, 30))
    assert list(met.client.extras) == ["stream_options"]
    assert "refuses ignore_eos" in met.warnings[0]
    # Such a server refuses a prompt of token ids too.
    assert isinstance(server.seen[-1][2]["prompt"], str)


@pytest.mark.parametrize(
    ("status", "hint"), [(401, "BATCHLAB_API_KEY"), (404, "--api"), (400, "no"), (503, "loaded")]
)
def test_a_wrong_call_stops_at_the_warm_up(status, hint):
    with (
        mock(lambda body: refusal(status, "no")) as server,
        pytest.raises(InputError, match=f"/completions: HTTP {status}.*{hint}"),
    ):
        serving.warm_up(Client(server.url, "m", None, 30), wait_s=0)


@pytest.mark.parametrize(
    ("path", "api", "endpoint"),
    [
        ("", None, "/v1/completions"),
        ("/v1/", "chat", "/v1/chat/completions"),
        ("/proxy", None, "/proxy/v1/completions"),
        ("/v1/chat/completions", None, "/v1/chat/completions"),
    ],
)
def test_the_address_may_be_given_in_any_usual_form(path, api, endpoint):
    with mock() as server:
        serving.warm_up(Client(server.url + path, "m", api, 30))
    ((asked, _, body),) = server.seen
    assert (asked, "messages" in body) == (endpoint, "chat" in endpoint)
