import json
import re
import shutil

import pytest

from support.app import REPOSITORY

TOOLS = ["load_skill", "read_skill_resource"]
GUIDE = "---\nname: guide\ndescription: How to do it.\n---\nDo it well.\n"


def call(server, tool, **arguments):
    """(success, result) of one call."""
    events = server.chatstream(f"@call {tool} {json.dumps(arguments)} @then @say ok")
    [end] = [event for event in events if event["type"] == "tool_end"]
    return end["success"], end["result"]


def read(server, name, **more):
    return call(server, "read_skill_resource", skill_name="guide", resource_name=name, **more)


def listed(result):
    return re.findall(r'<resource name="(.*)"/>', result)


def instructions(request):
    return request.body.get("instructions") or request.messages[0][1]


@pytest.fixture
def guide(app):
    """The folder of a skill named `guide`. List it before `server`."""
    return app.write("skills/guide/SKILL.md", GUIDE).parent


def test_the_model_is_told_of_each_skill_but_not_its_content(wire, app, guide, model):
    app.write("skills/x/y/z/a/SKILL.md", "---\ndescription: <b> & </skill>\n---\nSecret.")
    app.agent()

    app.dev().ask("hi")

    [request] = model.requests
    own, guidance, skills = instructions(request).split("\n\n")
    assert (own, request.tools) == ("Be brief.", TOOLS)
    assert "never run" in guidance
    assert skills.splitlines() == [
        "<available_skills>",
        "<skill><name>a</name><description>&lt;b&gt; &amp; &lt;/skill&gt;</description></skill>",
        "<skill><name>guide</name><description>How to do it.</description></skill>",
        "</available_skills>",
    ]


def test_an_agent_without_skills_gets_neither_tools_nor_guidance(app, guide, model):
    app.agent(skills=False)

    success, _ = call(app.dev(), "load_skill", skill_name="guide")

    assert not success
    assert (instructions(model.requests[0]), model.requests[0].tools) == ("Be brief.", [])


def test_an_excluded_skill_is_neither_shown_nor_readable(app, guide, model):
    app.write("skills/other/SKILL.md", "---\ndescription: Another.\n---\n")
    app.agent(skills={"exclude": ["guide"]})
    server = app.dev()
    refusal = (False, 'Error: there is no skill named "guide". The skills are: other.')

    assert call(server, "load_skill", skill_name="guide") == refusal
    assert read(server, "SKILL.md") == refusal
    assert read(server, "../guide/SKILL.md")[0] is False
    assert "guide" not in instructions(model.requests[0])


def test_check_lists_the_tools_and_has_no_warning(app, guide):
    app.agent(tools=False)

    report = json.loads(app.run("check", "--json").stdout)

    assert (report["agents"][0]["tools"], report["problems"]) == (TOOLS, [])


def test_loading_gives_the_file_and_lists_the_others(app, guide, server):
    for name in ["scripts/fill.py", "a/b/c/d/deep.xsd", "LICENSE", ".env", ".git/config"]:
        app.write(f"skills/guide/{name}", "text")

    assert call(server, "load_skill", skill_name="Guide") == (
        True,
        f"{GUIDE}\n\n<available_resources>\n"
        '<resource name="LICENSE"/>\n'
        '<resource name="scripts/fill.py"/>\n'
        '<resource name="a/b/c/d/deep.xsd"/>\n'
        "</available_resources>",
    )
    assert read(server, "a/b/c/d/deep.xsd") == read(server, "scripts/fill.py") == (True, "text")


def test_a_resource_is_found_however_a_skill_refers_to_it(app, guide, server):
    app.write("skills/guide/references/Übersicht.md", "found")

    for name in [
        "./references/Übersicht.md",
        "REFERENCES/übersicht.MD",
        ".\\references\\Übersicht.md",
        "scripts/../references//Übersicht.md",
    ]:
        assert read(server, name) == (True, "found"), name


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_like_clean_ones(app, encoding):
    app.write("skills/guide/skill.md", GUIDE.replace("\n", "\r\n").encode(encoding))
    app.write("skills/guide/a.csv", "é;1\r\nü;2\r\n".encode(encoding))
    app.agent()
    server = app.dev()

    _, loaded = call(server, "load_skill", skill_name="guide")

    assert (loaded.startswith(GUIDE), listed(loaded)) == (True, ["a.csv"])
    assert read(server, "a.csv") == (True, "é;1\nü;2\n")


def test_nothing_outside_the_skill_or_hidden_in_it_can_be_read(app, guide, server):
    secret = app.write("secret.txt", "hunter2")
    app.write("skills/guide/.env", "hunter2")
    app.write("skills/guide/.private/a.md", "hunter2")
    app.write("skills/guide/open.md", "open")
    (guide / "link.md").symlink_to(secret)
    (guide / "up").symlink_to(app.root)

    for name in [
        "../../secret.txt",
        "..\\..\\secret.txt",
        "a/../../../secret.txt",
        str(secret),
        "link.md",
        "up/secret.txt",
        ".env",
        ".private/a.md",
        "open.md\0",
    ]:
        success, result = read(server, name)
        assert (success, result[:7], listed(result)) == (False, "Error: ", ["open.md"]), name
        assert "hunter2" not in result


def test_a_skill_may_itself_be_a_link(app):
    folder = app.write("vendor/guide/SKILL.md", GUIDE).parent
    app.write("vendor/guide/a.md", "found")
    (app.root / "skills").mkdir()
    (app.root / "skills/guide").symlink_to(folder)
    app.agent()

    assert read(app.dev(), "a.md") == (True, "found")


def test_a_binary_file_gets_a_clear_message(app, guide, server):
    app.write("skills/guide/logo.png", b"\x89PNG\r\n\x1a\n\0\0")

    assert read(server, "logo.png") == (
        False,
        'Error: cannot read "logo.png": it is not UTF-8 text. Only text files can be read.',
    )


def test_a_long_listing_is_cut_and_the_rest_stays_within_reach(app, guide, server):
    for number in range(300):
        app.write(f"skills/guide/icons/{number:03}.svg", "<svg/>")
    app.write("skills/guide/notes/last.md", "found")

    _, loaded = call(server, "load_skill", skill_name="guide")

    assert listed(loaded) == [f"icons/{number:03}.svg" for number in range(200)]
    assert "there are more" in loaded
    assert listed(read(server, "notes")[1]) == ["notes/last.md"]
    assert read(server, "icons/299.svg") == (True, "<svg/>")


def test_a_long_skill_is_read_in_parts(app):
    text = GUIDE + "".join(f"Étape {number}\n" for number in range(400))
    app.write("skills/guide/SKILL.md", text)
    app.write("skills/guide/a.md", "")
    app.agent(limits={"max_tool_output_bytes": 2000})
    server = app.dev()

    _, part = call(server, "load_skill", skill_name="guide")
    assert listed(part) == ["a.md"]
    whole = ""
    while more := re.search(r'\n\[truncated .* resource_name "(.*)" and offset (\d+)]', part):
        whole += part[: more.start()]
        _, part = read(server, more[1], offset=int(more[2]))

    assert whole + part == text


def test_the_root_app_has_a_skill_with_a_template(bare_app):
    for part in ["agents", "skills"]:
        shutil.copytree(REPOSITORY / part, bare_app.root / part)
    server = bare_app.dev()

    loaded = server.ask('/tool load_skill {"skill_name": "invitation"}')
    [template] = listed(loaded)
    arguments = json.dumps({"skill_name": "invitation", "resource_name": template})

    assert "Subject:" in server.ask(f"/tool read_skill_resource {arguments}")
