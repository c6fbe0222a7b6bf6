"""No setting lets `web_request` reach loopback, and tests reach nothing else. So every call here
is refused; the unit tests in src/tools/web_request cover those that go through."""

import json

import pytest

from support.loopback import LoopbackServer, Reply


class Site(LoopbackServer):
    def __init__(self):
        self.requests = []

    def answer(self, request):
        self.requests.append(request)
        return Reply(200, b"reached")


@pytest.fixture
def port():
    """The port of a server that must get no request."""
    with Site() as site:
        yield site.url.rpartition(":")[2]
        assert site.requests == []


def configure(app, setting):
    app.write("agents.config.yaml", {"system_tools": {"web_request": setting}})


def fetch(server, url):
    events = server.chatstream(f"@call web_request {json.dumps({'url': url})} @then @say ok")
    [end] = [event for event in events if event["type"] == "tool_end"]
    assert end["success"] is False
    return end["result"]


def reason(server, url):
    return json.loads(fetch(server, url))["error"].removeprefix("the request was blocked: ")


@pytest.mark.parametrize(
    ("setting", "front", "is_on"),
    [
        (None, {}, False),
        (None, {"system_tools": {"web_request": True}}, True),
        (True, {}, True),
        (True, {"system_tools": {"web_request": False}}, False),
        (True, {"tools": False}, False),
        (False, {"system_tools": {"web_request": True}}, False),
    ],
)
def test_it_is_shown_and_callable_only_where_it_is_on(app, model, port, setting, front, is_on):
    configure(app, setting)
    app.agent(**front)

    result = fetch(app.dev(), f"http://127.0.0.1:{port}/")

    assert model.requests[0].tools == (["web_request"] if is_on else [])
    assert ("https_required" if is_on else "there is no tool named") in result


def test_check_warns_of_instructions_that_name_it_only_while_it_is_off(app):
    app.agent(instructions="Fetch the page with `web_request`.")

    [problem] = json.loads(app.run("check", "--json").stdout)["problems"]
    configure(app, True)

    assert (problem["severity"], problem["line"]) == ("warning", 6)
    assert "`web_request`, which is off" in problem["message"]
    assert json.loads(app.run("check", "--json").stdout)["problems"] == []


def test_loopback_is_refused_in_every_spelling(app, port):
    configure(app, {"require_https": False})
    app.agent()
    server = app.dev()
    expected = {
        f"127.0.0.1:{port}": "malformed_url",
        f"http://user@127.0.0.1:{port}": "userinfo_not_allowed",
        f"ftp://127.0.0.1:{port}": "unsupported_scheme",
        "http://127.0.0.1:0": "invalid_port",
        f"http://2130706433:{port}": "non_canonical_ip",
        f"http://0x7f.1:{port}": "non_canonical_ip",
        f"http://127.0.0.1:{port}": "loopback",
        f"https://LOCALHOST:{port}": "loopback",
        f"http://[::1]:{port}": "loopback",
        f"http://[::ffff:127.0.0.1]:{port}": "loopback",
    }

    assert {url: reason(server, url) for url in expected} == expected


def test_the_allow_list_narrows_and_never_widens(app, model, port):
    configure(app, {"require_https": False, "allowed_hosts": ["LocalHost."]})
    app.agent()
    server = app.dev()

    assert reason(server, f"http://127.0.0.1:{port}") == "not_in_allowlist"
    assert reason(server, f"http://localhost:{port}") == "loopback"
    [tool] = model.requests[0].body["tools"]
    assert tool["description"].endswith("Only these hosts are allowed: localhost.")


def test_a_proxy_is_not_used(app, port):
    configure(app, {"require_https": False})
    app.agent()
    # Through a proxy, the name would never be looked up here.
    server = app.dev(HTTP_PROXY=f"http://127.0.0.1:{port}", NO_PROXY="127.0.0.1")

    assert reason(server, f"http://localhost:{port}") == "loopback"


def test_a_refusal_is_logged_without_its_url(app, port):
    configure(app, True)
    app.agent()
    server = app.dev()

    result = fetch(server, f"https://localhost:{port}/?key=hunter2")

    server.process.wait_for_output("web_request was blocked.*loopback")
    assert "hunter2" not in result + server.process.output


def test_the_model_is_shown_plain_arguments(app, model):
    configure(app, True)
    app.agent()

    app.dev().ask("hi")

    schema = model.requests[0].body["tools"][0]["parameters"]
    assert list(schema["properties"]) == ["url", "method", "headers", "query", "body", "json"]
    assert schema["required"] == ["url"]
    assert "PATCH" in schema["properties"]["method"]["enum"]
