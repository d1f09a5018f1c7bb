"""Ending the session's own processes does not ask. The commands are scored, never run."""

import subprocess
import sys
import uuid

import pytest

JOB = 4_999_999  # above any real process id


@pytest.fixture
def name(scored):
    name = f"job{uuid.uuid4().hex[:8]}"
    scored.set(own_processes={JOB: f"/bin/{name} --serve"}, own_ports=frozenset({3000}))
    return name


@pytest.mark.parametrize(
    "command",
    [
        "kill {job}",
        "kill -9 -- -{job}",
        "pkill {name}",
        "pkill -KILL -f '{name} --serve'",
        "pkill -P {job}",
        "killall -9 {name}",
        "kill $(pgrep -f {name})",
        "kill $(lsof -ti :3000)",
        "lsof -t -i:3000 -sTCP:LISTEN | xargs -r kill -9",
        "fuser -k 3000/tcp",
        "npx kill-port 3000",
        "node new-{name}.js & pkill -f new-{name}",
    ],
)
def test_ending_a_job_does_not_ask(scored, name, command):
    assert not scored.asks(command.format(job=JOB, name=name))


@pytest.mark.parametrize(
    "command",
    [
        "kill {job} 1234",
        "pkill -v {name}",
        "pkill -f .",
        "pkill serve",
        "kill $(lsof -ti :3001)",
        "kill $(lsof -ti :3000 -u dev)",
        "kill $(lsof -ti)",
        "fuser -k 3000",
        "ssh host fuser -k 3000/tcp",
        "docker exec app kill {job}",
    ],
)
def test_ending_anything_else_asks(scored, name, command):
    assert scored.asks(command.format(job=JOB, name=name))


def test_a_pattern_that_also_matches_a_stranger_asks(scored, name):
    waiting = [sys.executable, "-c", "print(flush=True); input()", name]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        stranger.stdout.readline()
        asks = scored.asks(f"pkill -f {name}")
        stranger.communicate(b"\n")
    assert asks


def test_a_request_from_inline_code_to_a_job_does_not_ask(scored, name):
    assert not scored.asks("""node -e 'fetch("http://localhost:3000/a", {method: "POST"})'""")
