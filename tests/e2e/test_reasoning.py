"""Reasoning items of the Responses API, which the provider keeps no copy of."""

import pytest

from support import sse


@pytest.fixture(params=["chat", "chatstream"])
def ask(request, server):
    return server.ask if request.param == "chat" else lambda text: sse.text(server.chatstream(text))


def test_encrypted_reasoning_goes_back_before_its_tool_call(ask, model):
    assert ask("@reason sealed @call look {} @then @say done") == "done"

    *_, reasoning, call, result = model.requests[-1].items
    assert reasoning == {
        "type": "reasoning",
        "id": reasoning["id"],
        "summary": [{"type": "summary_text", "text": "Thinking it over."}],
        "encrypted_content": f"sealed:{reasoning['id']}",
    }
    assert (call["type"], result["type"]) == ("function_call", "function_call_output")


def test_reasoning_without_encrypted_content_is_left_out(ask, model):
    assert ask("@reason plain @call look {} @then @say done") == "done"

    assert "reasoning" not in [item.get("type") for item in model.requests[-1].items]


def test_a_summary_is_streamed_as_intermediate_and_is_no_part_of_the_answer(server):
    prompt = "@reason @say done"

    events = server.chatstream(prompt, session="s")

    assert events[1] == {"type": "intermediate", "content": "Thinking it over."}
    assert server.history("s") == [("user", prompt), ("assistant", "done")]
