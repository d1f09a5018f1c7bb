import sys
from pathlib import Path

from tests.models.server import Server, document, error
from tests.models.test_sign_in import serve_openrouter
from tests.models.wire import KEY
from tests.support import browser
from tests.support.model import call, say
from tests.tools import mcp_server
from tests.tui.driver import ENTER
from tests.tui.test_first_run import NOTHING_SET, OFFER


def test_login_asks_for_a_workspace_and_logout_forgets_the_key(project, start):
    refusal = error(400, "anthropic-workspace-id is required when authenticating with an identity-linked API key")
    with Server() as server:
        server.routes["/v1/models"] = lambda seen: (
            document({"data": []}) if "anthropic-workspace-id" in seen.headers else refusal
        )
        agent = start(env={**NOTHING_SET, "ANTHROPIC_BASE_URL": server.url}, wait=OFFER)
        agent.enter("/login anthropic", "Paste your Anthropic key").paste(KEY).press(ENTER).see("needs a workspace")
        agent.enter("wrkspc_1", "Using anthropic/")
    folder = Path(project.env["HOME"], ".config/unstep")
    assert 'anthropic-workspace-id = "wrkspc_1"' in (folder / "settings.toml").read_text()

    agent.enter("/logout", "Sign out of").press(ENTER).see("is deleted")
    assert KEY not in (folder / "keys.json").read_text()


def test_an_editors_sign_in_command_sets_up_a_model_in_the_browser_and_exits(project, start):
    with Server() as server:
        serve_openrouter(server)
        project.settings(f'[providers.openrouter]\nbase_url = "{server.url}"')
        agent = start("acp", "--login", env={**NOTHING_SET, "BROWSER": browser.COMMAND}, wait=OFFER)
        agent.select("API key").press(ENTER).see("Whose key").select("OpenRouter").press(ENTER).see(
            "with the browser"
        ).press(ENTER)
        assert agent.see("Using openrouter/").exit_status() == 0


def test_a_servers_prompts_resources_and_questions(project, start):
    project.settings(f"[mcpServers.small]\ncommand = '{sys.executable}'\nargs = ['{mcp_server.__file__}']")
    agent = start("--approve-all").enter("/small:review a.py", "Done.")
    assert "Review a.py for bugs" in project.model.heard()

    project.model.script = [call("mcp__small__ask"), say("Booked.")]
    agent.press("book @toda").see("small:note://today").press("\t").drafts("book @small:note://today")
    agent.press(" now", ENTER).see("Who is coming?").press("y").see("Guests")
    agent.enter("0", "less than the minimum").enter("2", "Cellar").select("Cellar").press(ENTER)
    agent.see("note (optional)").press(ENTER).see("Booked.")
    assert project.model.last_result() == '{"action":"accept","content":{"guests":2,"room":"c"}}'
