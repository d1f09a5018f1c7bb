"""Against real llama.cpp. Set UNSTEP_TEST_GGUF, and UNSTEP_TEST_CHAT_TEMPLATE if the model's own has no tools."""

import asyncio
import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.models.test_local import workers
from tests.models.wire import PICTURE, ask, notices
from tests.support.waiting import wait_for
from unstep.core.errors import ContextOverflow, ModelError
from unstep.core.events import discard
from unstep.core.messages import Text, ToolResult, UserMessage
from unstep.models.local.server import LocalServer
from unstep.models.model import open_model

GGUF = os.environ.get("UNSTEP_TEST_GGUF", "")
pytestmark = pytest.mark.skipif(not GGUF, reason="set UNSTEP_TEST_GGUF to a model file")
each_protocol = pytest.mark.parametrize("name", ["llamacpp/x", "anthropic/x", "openai/x"])
TASK = "delete the folder build"


@pytest.fixture(autouse=True)
def settings(home, monkeypatch):
    monkeypatch.setenv("UNSTEP_CHAT_TEMPLATE", os.environ.get("UNSTEP_TEST_CHAT_TEMPLATE", ""))
    monkeypatch.setenv("UNSTEP_LOCAL_WINDOW", "1024")


@pytest.fixture
async def real(connect, monkeypatch):
    llama = LocalServer(GGUF)
    monkeypatch.setenv("UNSTEP_API_KEY", llama.key.value)
    url = await llama.start(discard)
    yield lambda name: connect(name, url)
    llama.stop()


async def reply_with_a_call(model):
    for _ in range(5):  # the model samples, and a tiny one sometimes writes prose instead
        if (reply := await model.reply(ask(TASK))).calls:
            return reply
    pytest.fail(f"no tool call in five replies; the last was {reply.text!r}")


@each_protocol
async def test_a_call_comes_and_its_result_goes_back(real, name):
    model = real(name)
    first = await reply_with_a_call(model)
    assert first.stop == "done" and "build" in json.loads(first.calls[0].arguments)["command"]
    second = await model.reply(ask(TASK, first, *(ToolResult(call_id=call.id, text="ok") for call in first.calls)))
    assert second.parts
    assert second.usage.input_tokens > first.usage.input_tokens + first.usage.output_tokens // 2
    assert second.usage.cache_read_tokens >= first.usage.input_tokens - 1


async def test_a_conversation_moves_between_the_protocols(real):
    history = [TASK, first := await reply_with_a_call(real("llamacpp/x"))]
    history += [ToolResult(call_id=call.id, text="ok") for call in first.calls]
    counts = {(await real(name).reply(ask(*history))).usage.input_tokens for name in ("x", "anthropic/x", "openai/x")}
    assert len(counts) == 1


@each_protocol
async def test_overflow_an_image_and_a_wrong_key(real, name, events, monkeypatch):
    with pytest.raises(ContextOverflow) as caught:
        await real(name).reply(ask("word " * 2000))
    assert caught.value.window == 1024
    await real(name).reply(ask(UserMessage(parts=(PICTURE, Text(text=TASK)))), events.append)
    assert "does not take images" in notices(events)[0]
    monkeypatch.setenv("UNSTEP_API_KEY", "wrong-key")
    with pytest.raises(ModelError, match="rejected the API key"):
        await real(name).reply(ask())


async def test_a_local_file_is_served_quietly_restarted_after_a_crash_and_stopped(capfd):
    model = open_model(f"local/{GGUF}")
    assert (await reply_with_a_call(model)).usage.cost == 0
    (worker,) = workers()
    assert {link.laddr.ip for link in worker.net_connections() if link.status == "LISTEN"} == {"127.0.0.1"}
    assert model.secrets[0] not in " ".join(worker.cmdline())
    worker.kill()
    assert await asyncio.to_thread(lambda: has_ended(worker))
    await reply_with_a_call(model)
    await model.close()
    assert not workers() and capfd.readouterr() == ("", "")


async def test_a_template_without_tools_is_named(tmp_path, monkeypatch, events):
    turns = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    (tmp_path / "plain.jinja").write_text(turns + "<|im_start|>assistant\n")
    monkeypatch.setenv("UNSTEP_CHAT_TEMPLATE", str(tmp_path / "plain.jinja"))
    model = open_model(f"local/{GGUF}")
    await model.reply(ask("Say yes."), events.append)
    await model.close()
    assert "leaves the tools out" in notices(events)[-1]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True


def test_the_server_dies_with_a_killed_agent():
    program = f"""
import asyncio
from unstep.models.local.server import LocalServer
server = LocalServer({GGUF!r})
print(asyncio.run(server.start(lambda _: None)), flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        assert agent.stdout.readline().startswith(b"http://127.0.0.1:")
        (worker,) = psutil.Process(agent.pid).children()
        agent.kill()
    wait_for(lambda: has_ended(worker))
