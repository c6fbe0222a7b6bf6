"""A summary stands for the older part of a long conversation; the log keeps all of it.

The scripted model answers a request for a summary with an echo of that request.
"""

import json

from support import sse
from support.client import error, ok
from support.model import USAGE

HEADING = "Summary of the earlier part of this conversation:"


def is_summarising(request):
    return request.prompt.startswith("Write the notes now")


def user_texts(request):
    """What the user's messages say, with each summary as `...`."""
    texts = [text for role, text in request.messages if role == "user"]
    return ["..." if text.startswith(HEADING) else text for text in texts]


def long_turn(number):
    return f"fact{number} {'é' * 60} @say noted"


def test_a_context_error_compacts_and_retries_and_history_stays_whole(pair, store, model):
    first, second = pair()
    prompts = [long_turn(number) for number in range(8)]
    for prompt in prompts:
        first.ask(prompt, session="s")
    [before] = store.logs().values()

    reply = ok(first.chat("@window 2500 @say fits", session="s"))

    refused, summarising, retried = model.requests[8:]
    assert (reply["response"], reply["usage"]["total_tokens"]) == (
        "fits",
        2 * USAGE["total_tokens"],
    )
    assert user_texts(refused) == [*prompts, refused.prompt]
    assert user_texts(retried) == ["...", prompts[7], refused.prompt]
    assert all(prompt in user_texts(summarising)[0] for prompt in prompts[:7])
    second.ask("next", session="s")
    assert user_texts(model.requests[-1]) == [*user_texts(retried), "next"]
    assert [text for role, text in second.history("s") if role == "user"][:8] == prompts
    assert next(iter(store.logs().values())).startswith(before)


def test_a_history_too_long_for_one_request_is_summarised_in_parts(wire, server, model):
    for number in range(30):
        server.ask(long_turn(number), session="s")
    model.window = 2500

    events = server.chatstream("@say fits", session="s")

    assert (sse.text(events), events[-1]["status"]) == ("fits", "completed")
    taken = [sent for sent in model.requests[30:] if len(json.dumps(sent.items)) <= model.window]
    *parts, last = taken
    assert len(parts) > 2
    for part in parts[1:]:
        assert "Write the notes now" in part.messages[1][1], "it lacks the notes so far"
    seen = "".join(user_texts(part)[-2] for part in parts) + "".join(user_texts(last))
    assert [seen.count(f"fact{number} ") for number in range(30)] == [1] * 30


def test_a_long_tool_turn_is_compacted_with_each_call_beside_its_result(wire, server, model):
    """The scripted model refuses a call without its result, and the reverse."""
    model.window = 3000
    padding = json.dumps({"text": "x" * 300})
    script = f"@call a {padding} @call b {{}} @loop"

    reply = ok(server.chat(script, session="s"))

    *_, summarising, retried = model.requests
    assert is_summarising(summarising)
    assert user_texts(retried) == [script, "..."]
    # The summary is the last user message, so the script ends with the results that were kept.
    assert (reply["status"], reply["response"].count("no tool named")) == ("completed", 2)
    assert len(reply["tool_calls"]) > 2
    assert server.ask("@say next", session="s") == "next"


def test_a_threshold_compacts_ahead_of_time(app, model):
    app.agent(sessions={"compact_at_tokens": USAGE["total_tokens"]})
    app.agent("roomy", sessions={"compact_at_tokens": USAGE["total_tokens"] + 1})
    server = app.dev()

    for agent in ["roomy", "main"]:
        server.ask("one", session="s", agent=agent)
        server.ask("two", session="s", agent=agent)

    assert [is_summarising(sent) for sent in model.requests] == [False, False, False, True, False]
    assert user_texts(model.requests[-1]) == ["...", "two"]


def test_a_summary_that_fails_ahead_of_time_does_not_fail_the_turn(app, model):
    app.agent(sessions={"compact_at_tokens": 1})
    server = app.dev()
    server.ask("one", session="s")
    model.window = 600  # The conversation fits, and the request for a summary does not.

    assert server.ask("two", session="s") == "echo[2]: two"
    assert any(map(is_summarising, model.requests))


def test_a_prompt_that_can_never_fit_is_refused_and_the_session_goes_on(server, model):
    server.ask("one", session="s")
    model.window = 3000

    assert "too long" in error(server.chat("x" * 4000, session="s"), 502)

    assert server.ask("@say next", session="s") == "next"
    assert user_texts(model.requests[-1]) == ["one", "@say next"]
    assert [text for role, text in server.history("s") if role == "user"] == ["one", "@say next"]
