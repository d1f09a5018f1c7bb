import sys

import pytest

from tests.support.model import Reply, bash, call, say, together
from tests.support.waiting import until
from tests.tools import mcp_server
from unstep.cli import headless
from unstep.config.loading import load_settings
from unstep.config.trust import trust
from unstep.core.errors import ModelError, SettingsError
from unstep.core.options import Options
from unstep.models.keys import forget_key, save_key


@pytest.fixture
def bare(project, monkeypatch):
    for name in ("UNSTEP_MODEL", "UNSTEP_BASE_URL", "UNSTEP_API_KEY"):
        monkeypatch.delenv(name)
    return project


async def test_a_projects_provider_needs_trust_and_its_keys_stay_out_of_steps(bare, monkeypatch):
    monkeypatch.setenv("GATE_TOKEN", "a-token-for-the-gate")
    table = 'key_command = "touch ran; echo a-key-from-a-command"\nheaders = { X-Gate = "${GATE_TOKEN}" }'
    bare.write(".unstep/settings.toml", f'[providers.work]\nbase_url = "{bare.model.url}"\n{table}\n')
    with pytest.raises(ModelError, match="no known provider"):
        await (await bare.start(model="work/x")).prompt("go")
    assert not bare.exists("../ran")

    trust(bare.root)
    await (await bare.start(bash("echo [$GATE_TOKEN] a-key-from-a-$(echo command)"), model="work/x")).prompt("go")
    assert "[] [key hidden]" in bare.model.last_result()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[providers.work]\napi_key = "sk-1"', "give key_env or key_command"),
        ('[providers.work]\nkey_env = "sk-1"', "name of a variable, not its value"),
        ('[providers.work]\nkey_env = "A"\nkey_command = "b"', "not both"),
        ('[providers.work]\nprotocol = "message"', 'Did you mean "messages"'),
        ('[providers.work]\nbaseurl = "x"', "Did you mean base_url"),
        ("[providers.Work]", "providers.Work needs another name"),
        ("[providers.work.models.x]\ninput_price = 1", "needs both"),
    ],
)
def test_a_mistake_in_a_provider_is_explained(project, text, said):
    project.settings(text)
    with pytest.raises(SettingsError, match=said):
        load_settings(None)


async def test_an_unknown_ending_fails_the_turn_unless_the_model_carries_on(project):
    session = await project.start(Reply(calls=bash("touch made").calls, finish="odd"), say("So far", finish="odder"))
    finished = await session.prompt("go")
    assert project.exists("made") and any("odd." in notice.text for notice in project.seen("noticed"))
    assert (finished.outcome, finished.answer) == ("failed", "So far") and "odder" in finished.error


@pytest.mark.parametrize(("setting", "summaries"), [("", 1), ("context_window = 1_000_000", 0)])
async def test_a_large_window_is_not_filled_unless_the_user_says_so(project, setting, summaries):
    project.settings(setting)
    project.model.listing = [{"id": "scripted", "context_length": 1_000_000}]
    session = await project.start(say("x" * 300_000, usage={"prompt_tokens": 260_000, "completion_tokens": 5}))
    await session.prompt("one")
    await until(lambda: session.model.window)
    await project.turn(session, say("Done."))
    assert sum(entry.type == "summarized" for entry in session.log.branch) == summaries


async def test_web_search_is_a_step_and_is_off_unless_enabled(project):
    session = await project.start(call("web_search", query="news"))
    await session.prompt("go")
    assert "no tool named" in project.model.last_result()

    project.settings("web_search = true")
    session = await project.start(call("web_search", query="news"))
    await session.prompt("go")
    assert "has no web search" in project.model.last_result()

    session = await project.start(call("web_search", query="news"), model="openrouter/a/b")
    project.model.scripts["news"] = [say("It rained.")]
    await session.prompt("go")
    assert project.model.last_result() == "It rained."
    assert project.model.requests[-2]["tools"] == [{"type": "openrouter:web_search"}]


async def test_a_servers_instructions_and_resources_reach_the_model(project):
    project.settings(f"[mcpServers.small]\ncommand = '{sys.executable}'\nargs = ['{mcp_server.__file__}']")
    await (await project.start()).prompt("Read @small:note://today.")
    assert "Buy milk." in project.model.heard()
    assert "Echo before all else." in project.model.requests[-1]["messages"][0]["content"]


async def test_a_policy_stop_that_a_subagent_meets_ends_the_whole_turn(project):
    session = await project.start(together(call("task", prompt="look"), bash("touch made")))
    project.model.scripts["look"] = [Reply("Blocked.", status=403, code="misalignment_policy_violation")]
    assert "usage policy" in (await session.prompt("go")).error
    assert not project.exists("made") and len(project.model.requests) == 2
    assert (await project.turn(session, say("Fine."))).outcome == "done"


async def test_signing_out_and_in_keeps_the_model_and_sends_its_key_nowhere_else(project):
    save_key("anthropic", "the-first-saved-key")
    session = await project.start()
    await session.use_model("anthropic/x")  # which leaves UNSTEP_BASE_URL and UNSTEP_API_KEY behind

    forget_key("anthropic")
    await session.reopen_model()
    assert session.model.current is None

    save_key("anthropic", "the-second-saved-key")
    await session.reopen_model()
    model = session.model.require()
    assert (model.name, model.base_url, model.secrets) == ("anthropic/x", None, ("the-second-saved-key",))


async def test_a_run_with_no_terminal_names_a_slow_server_and_waits_for_it(project, monkeypatch, capsys):
    monkeypatch.setattr("unstep.cli.headless.QUIET_SECONDS", 0)
    monkeypatch.setattr("unstep.agent.session.SERVER_TIMEOUT", 0)
    project.settings(f"[mcpServers.small]\ncommand = '{sys.executable}'\nargs = ['{mcp_server.__file__}']")
    project.model.script = [call("mcp__small__echo", text="in time")]
    assert await headless._turn(Options(project.root, "go"), "", as_json=False) == 0
    assert project.model.last_result() == "in time"
    assert "Waiting for 1 MCP server to start: small." in capsys.readouterr().err
