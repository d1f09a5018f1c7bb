import sys

from acp.schema import AcceptElicitationResponse, ClientCapabilities, McpServerStdio

from tests.acp.editor import refusal
from tests.models.server import Server
from tests.models.test_sign_in import serve_openrouter
from tests.models.wire import say as streamed
from tests.support import browser
from tests.support.model import call
from tests.support.waiting import until
from tests.tools import mcp_server


def chosen(options):
    return {option.id: option.current_value for option in options}


async def test_an_editor_gets_pickers_and_a_servers_prompts_and_questions(project, opened):
    project.model.listing = [{"id": "scripted"}, {"id": "larger"}]
    capabilities = ClientCapabilities.model_validate({"elicitation": {"form": {}}, "_meta": {"terminal-auth": True}})
    small = McpServerStdio(name="small", command=sys.executable, args=[mcp_server.__file__], env=[])
    async with opened("--approve-all", capabilities=capabilities) as editor:
        assert [(method.id, getattr(method, "args", None)) for method in editor.offer.auth_methods] == [
            ("terminal", ["--login"]),
            ("openrouter", None),
        ]
        created = await editor.agent.new_session(cwd=str(project.root), mcp_servers=[small])
        session, choose = created.session_id, editor.agent.set_config_option
        assert chosen(created.config_options) == {"mode": "auto", "model": "scripted", "effort": "default"}
        await until(lambda: "larger" in str(editor.updates("config_option_update")))
        await until(lambda: "small:review" in str(editor.updates("available_commands_update")))

        await choose(session_id=session, config_id="model", value="larger")
        answer = await choose(session_id=session, config_id="effort", value="low")
        assert chosen(answer.config_options) == {"mode": "auto", "model": "larger", "effort": "low"}
        assert (await refusal(choose(session_id=session, config_id="effort", value="utmost")))[0] == -32602

        editor.answers = [AcceptElicitationResponse(content={"guests": 2, "room": "c"})]
        await editor.prompt(session, "/small:review a.py", script=[call("mcp__small__ask")])
        assert "Review a.py for bugs" in project.model.heard() and '"guests":2' in project.model.last_result()
        assert (project.model.requests[-1]["model"], project.model.requests[-1]["reasoning_effort"]) == (
            "larger",
            "low",
        )


async def test_with_no_model_the_editor_is_told_to_sign_in_and_can(project, opened):
    env = {name: value for name, value in project.env.items() if name not in project.variables}
    with Server() as server:
        serve_openrouter(server)
        server.script = [streamed(text="Hello.")]
        project.settings(f'[providers.openrouter]\nbase_url = "{server.url}"')
        async with opened(env=env | {"BROWSER": browser.COMMAND}) as editor:
            session = await editor.new_session()
            assert (await refusal(editor.prompt(session, "hi")))[0] == -32000
            await editor.agent.authenticate(method_id="openrouter")
            assert await editor.command(session, "hi") == "Hello."
