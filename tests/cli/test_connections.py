"""`agent mcp`, `agent doctor --live`, and what providers mean for `agent -p`."""

import json
import sys
from pathlib import Path

from tests.support import browser
from tests.support.model import Reply, call, say
from tests.tools import mcp_server
from tests.tools.oauth_server import serving

SMALL = (sys.executable, mcp_server.__file__)


def test_servers_are_added_listed_signed_in_to_and_removed(project):
    project.env["BROWSER"] = browser.COMMAND
    project.settings("# mine\nmode = 'ask'\n")
    with serving() as authority:
        project.agent("mcp", "add", "small", "-e", "A=b=c", "--project", "--", *SMALL, "--flag")
        project.agent("mcp", "add", "docs", authority.url)
        assert "already has" in project.agent("mcp", "add", "docs", "other", exits=2)
        docs, small = _listed(project, exits=1)
        assert (docs["state"], small["state"], small["prompts"]) == ("signed out", "ready", ["small:review"])
        assert "Signed in to docs: 1 tool" in project.agent("mcp", "login", "docs")
    assert 'args = ["' in project.read(".unstep/settings.toml") and '"b=c"' in project.read(".unstep/settings.toml")
    assert "Add --project" in project.agent("mcp", "remove", "small", exits=2)
    project.agent("mcp", "remove", "docs")
    assert Path(project.env["HOME"], ".config/unstep/settings.toml").read_text().strip() == "# mine\nmode = 'ask'"


def _listed(project, **options):
    project.agent("mcp", "list", "--json", **options)
    return json.loads(project.stdout)


def test_adding_a_server_does_not_bring_trust_to_what_was_waiting_for_it(project):
    project.write(".unstep/settings.toml", '[providers.anthropic]\nkey_command = "touch ran"\n')
    assert "agent trust" in project.agent("mcp", "add", "--project", "small", *SMALL)
    assert 'provider anthropic: {"key_command": "touch ran"}' in project.agent("trust")


def test_words_after_mcp_that_are_no_verb_stay_a_prompt(project):
    project.agent("mcp", "support", "is", "broken")
    assert "mcp support is broken" in project.model.heard()


def test_doctor_makes_one_request_and_says_what_is_wrong(project):
    project.model.script = [call("echo", word="ready"), say("ready"), Reply("Bad key", status=401)]
    said = project.agent("doctor", "--live")
    assert (
        "answered with the tool call" in said and f"{project.model.url} (chat), with the key in UNSTEP_API_KEY" in said
    )
    assert 'it answered "ready" and called no tool' in project.agent("doctor", "--live", exits=1)
    assert "rejected the API key in UNSTEP_API_KEY" in project.agent("doctor", "--live", exits=1)
    assert len(project.model.requests) == 3


def test_doctor_names_the_likely_cause_of_a_garbled_tool_call(project):
    project.model.script = [call("echo", wrong="ready")]
    assert "Check the server's tool-call parser" in project.agent("doctor", "--live", exits=1)


def test_a_filtered_reply_is_printed_but_fails_the_run(project):
    project.model.script = [say("Four score and", finish="content_filter: RECITATION")]
    project.agent("-p", "recite", exits=1)
    assert project.stdout == "Four score and\n" and "RECITATION" in project.stderr
