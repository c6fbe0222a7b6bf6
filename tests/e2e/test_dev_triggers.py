"""The timers, queues and blobs that `dev` fires by itself, with Microsoft's own SDK as sender."""

import base64
from contextlib import suppress

import pytest
from azure.core.exceptions import ResourceNotFoundError
from azure.storage.queue import QueueClient

from support.app import trigger
from support.host import trigger_data
from support.process import eventually


def events(model, count):
    """The payloads of the first `count` model requests."""
    eventually(lambda: len(model.requests) >= count, f"{count} runs")
    return [trigger_data(request.prompt) for request in model.requests[:count]]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def queue(app, azurite):
    """A queue that the agent `main` listens to, named by a setting."""
    app.settings |= {"AzureWebJobsStorage": azurite.connection_string(), "ORDERS": app.name}
    app.agent(trigger=trigger("queue_trigger", queue_name="$ORDERS", connection="Storage"))
    client = open_queue(azurite, app.name)
    client.create_queue()
    return client


def open_queue(azurite, name):
    return QueueClient.from_connection_string(
        azurite.connection_string(), name, use_env_settings=False
    )


def poisoned(azurite, app):
    def look():
        with suppress(ResourceNotFoundError):
            return [m.content for m in open_queue(azurite, f"{app.name}-poison").peek_messages(9)]

    return eventually(look, "a message in the poison queue")


def is_empty(queue):
    return queue.get_queue_properties().approximate_message_count == 0


def test_a_timer_fires_and_shows_its_next_firing(app, model):
    app.agent(trigger=trigger("timer_trigger", schedule="* * * * * *"))
    server = app.dev()

    first, second = events(model, 2)

    assert second["schedule_status"]["Last"] == first["schedule_status"]["Next"]
    server.process.wait_for_output(r"timer_trigger: next firing at \d{4}-\d\d-\d\d .* UTC")


def test_a_timer_can_run_at_the_start(app, model):
    app.agent(trigger=trigger("timer_trigger", schedule="0 0 0 29 2 *", run_on_startup=True))
    app.dev()

    assert events(model, 1)[0]["past_due"] is False


def test_a_queue_message_runs_the_agent_and_is_deleted(app, model, queue):
    sent = queue.send_message(encoded('{"id": 7}'))
    app.dev()

    (event,) = events(model, 1)

    assert (event["body_json"], event["id"], event["dequeue_count"]) == ({"id": 7}, sent.id, 1)
    assert event["insertion_time"] == sent.inserted_on.isoformat()
    eventually(lambda: is_empty(queue), "the message to be deleted")


def test_a_failing_message_comes_again_and_ends_in_the_poison_queue(app, model, azurite, queue):
    app.write("host.json", {"extensions": {"queues": {"maxDequeueCount": 3}}})
    queue.send_message(encoded("@fail 400"))
    app.dev()

    assert poisoned(azurite, app) == [encoded("@fail 400")]
    assert len(model.requests) == 3
    eventually(lambda: is_empty(queue), "the message to leave its queue")


def test_a_message_that_is_not_base64_needs_host_json_to_say_so(app, model, azurite, queue):
    queue.send_message("plain text!")
    server = app.dev()
    assert poisoned(azurite, app) == ["plain text!"]
    assert "messageEncoding" in server.process.output
    assert model.requests == []

    app.write("host.json", {"extensions": {"queues": {"messageEncoding": "none"}}})
    server.process.wait_for_output("reloaded")
    queue.send_message("plain text!")

    assert events(model, 1)[0]["body"] == "plain text!"


def test_each_version_of_a_matching_blob_fires_once_across_restarts(app, model, azurite):
    app.settings["AzureWebJobsStorage"] = azurite.connection_string()
    path = f"{app.name}/in/{{name}}.txt"
    watch = trigger("blob_trigger", path=path, connection="AzureWebJobsStorage")
    app.agent(trigger=watch | {"include_content": True})
    container = azurite.blobs.create_container(app.name)
    container.upload_blob("in/skipped.png", b"no")
    container.upload_blob("in/é 1/a.txt", b"first", metadata={"by": "test"})
    server = app.dev()
    (event,) = events(model, 1)
    assert (event["name"], event["content"]) == (f"{app.name}/in/é 1/a.txt", "first")
    assert event["metadata"] == {"by": "test"}

    server.process.wait_for_output("trigger handled")
    server.process.kill()
    app.dev()
    container.upload_blob("in/é 1/a.txt", b"second", overwrite=True)

    assert [event["content"] for event in events(model, 2)] == ["first", "second"]


def test_triggers_that_cannot_listen_say_why_and_how_to_fire_them(bare_app):
    bare_app.settings["Real"] = "AccountName=a;AccountKey=aGk=;EndpointSuffix=invalid"
    for stem, connection in [("unset", "AzureWebJobsStorage"), ("real", "Real")]:
        bare_app.agent(
            stem, trigger=trigger("queue_trigger", queue_name="q", connection=connection)
        )
    bare_app.agent("grid", trigger=trigger("event_grid_trigger"))

    process = bare_app.dev().process

    process.wait_for_output(r"idle: the setting AzureWebJobsStorage .* `npx azurite")
    process.wait_for_output("idle: no model is set")
    process.wait_for_output(r"fires only by hand here\n.*\n.*curl .*/admin/functions/grid -d")


def test_the_sweep_of_expired_sessions_needs_no_call(app):
    app.agent(sessions={"ttl": "P1D"})

    app.dev().process.wait_for_output("swept expired sessions")
