import hashlib
from pathlib import Path

import pytest

from tests.models.server import Answer, Server
from tests.tui.driver import ENTER, ESC, ctrl

NOTHING_SET = dict.fromkeys(["UNSTEP_MODEL", "UNSTEP_BASE_URL", "UNSTEP_API_KEY"])
OFFER = "Choose a model"


def test_a_local_server_is_offered_and_remembered(project, start):
    env = {**NOTHING_SET, "UNSTEP_LOCAL_SERVERS": f"llamacpp={project.model.url}"}
    agent = start(env=env, wait=OFFER).select("Use llama.cpp").press(ENTER).see("Using llamacpp/scripted")
    agent.enter("hello", "Done.").press(ctrl("d")).exit_status()

    agent = start(env=NOTHING_SET).enter("hello again", "Done.")

    assert agent.status.startswith("llamacpp/scripted")


def test_a_key_is_never_shown_and_is_kept_only_in_the_key_file(project, start):
    key = "plain-words-that-open-doors"
    agent = start(env={**NOTHING_SET, "ANTHROPIC_BASE_URL": project.model.url}, wait=OFFER)
    agent.select("API key").press(ENTER).see("Whose key").select("Anthropic").press(ENTER).see(
        "Paste your Anthropic key"
    )

    agent.paste(key).see("•" * len(key)).press(ENTER).see("Using anthropic/")

    files = [path for path in Path(project.env["HOME"]).rglob("*") if path.is_file()]
    assert [path.name for path in files if key.encode() in path.read_bytes()] == ["keys.json"]
    assert key.encode() not in agent.raw


def test_with_no_model_commands_and_undo_work_and_a_prompt_is_kept(project, start):
    agent = start(env=NOTHING_SET, wait=OFFER)

    agent.enter("!rm other.txt", "deleted other.txt").enter("/undo", "restored")
    assert project.exists("other.txt")

    agent.enter("do some work", OFFER).select("Not now").press(ENTER).drafts("do some work")
    agent.press(ENTER).select("address").press(ENTER).see("base URL").enter(project.model.url, "Done.")
    assert "do some work" in project.model.heard()


def test_a_download_says_what_to_expect_shows_progress_and_stops_at_esc(project, start):
    pytest.importorskip("xllamacpp")
    half = b"GGUF" + bytes(24 * 2**20)
    headers = {"x-repo-commit": "a" * 40, "etag": hashlib.sha256(half).hexdigest(), "content-length": str(48 * 2**20)}
    with Server() as hub:
        hub.routes["/someone/tiny/resolve/main/tiny.gguf"] = Answer([half], headers=headers, ending="hang")
        env = {**NOTHING_SET, "HF_ENDPOINT": hub.origin, "UNSTEP_LOCAL_DOWNLOAD": "someone/tiny/tiny.gguf"}
        agent = start(env=env, wait=OFFER).press("my prompt").drafts("my prompt").press(ENTER)
        agent.select("Download").press(ENTER).see("You chose it").press("y")

        agent.see("█░").see("of 48 MB").press(ESC).see("Stopped.").drafts("my prompt")

    assert "no model" in agent.status
    assert not list(Path(project.env["HOME"]).rglob("*.gguf"))
