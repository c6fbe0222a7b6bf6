"""What keeps an instance well under load: a limit on runs, and no waiting for slow readers."""

import json
import resource
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx2

from support import sse
from support.client import refusal
from support.process import eventually


def test_past_the_limit_of_runs_a_caller_is_told_to_come_back(app, model):
    app.agent()
    server = app.dev(AGENTHOST_MAX_RUNS="1")
    with server.open_stream("@pause rest @chunks 2", session="first") as held:
        assert sse.types([next(held), next(held)]) == ["session", "delta"]
        refused = server.chat("too many", session="second")
        refused_stream = server.post("agents/main/chatstream", json={"prompt": "too many"})
        model.gate("rest").release()
        assert sse.types(held) == ["delta", "done"]

    assert refusal(refused) == (503, "overloaded")
    assert refused_stream.status_code == 503
    assert refused.headers["retry-after"] == refused_stream.headers["retry-after"] == "1"
    assert server.ask("again", session="second") == "echo[1]: again"


def test_open_streams_are_not_held_to_the_shells_limit_of_open_files(app, model):
    app.agent()
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, most))
    try:
        server = app.dev()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (usual, most))

    with ExitStack() as stack:
        streams = []
        for _ in range(40):
            streams.append(stack.enter_context(server.open_stream("@pause rest @chunks 2")))
            assert sse.types([next(streams[-1]), next(streams[-1])]) == ["session", "delta"]
        model.gate("rest").release()
        assert [sse.types(stream) for stream in streams] == [["delta", "done"]] * 40


def test_a_reader_who_stalls_holds_up_no_run_and_gets_the_rest_from_the_log(server):
    chunks = 30_000
    with closing(HTTPConnection("127.0.0.1")) as link:
        # Or the kernel's buffers would take megabytes for the reader.
        link.sock = socket.socket()
        link.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        link.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
        link.sock.connect(("127.0.0.1", server.base_url.port))
        body = json.dumps({"prompt": f"@chunks {chunks}"})
        link.request("POST", "/agents/main/chatstream", body, {"x-ms-session-id": "s"})
        reply = link.getresponse()

        eventually(lambda: len(server.history("s")) == 2, "the stored answer", pause=0.2)
        assert server.ask("next", session="s") == "echo[2]: next"
        whole = httpx2.Response(200, headers=reply.getheaders(), content=reply.read())

    events = list(sse.read_events(whole))
    assert sse.text(events) == "".join(f"w{index} " for index in range(chunks))
    assert [kind for kind in sse.types(events) if kind != "delta"] == ["session", "done"]
    assert len(events[-2]["content"]) > 10_000, "the rest came in one piece"
