"""Ending the session's own processes does not ask. The commands are scored, never run."""

import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

GONE = 4_999_999  # above any real process id
SERVER = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True); input()"


def unique():
    return f"job{uuid.uuid4().hex[:8]}"


@contextmanager
def server(name):
    with subprocess.Popen(
        [sys.executable, "-c", SERVER, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        yield SimpleNamespace(name=name, pid=process.pid, port=int(process.stdout.readline()))
        process.stdin.write(b"\n")


@pytest.fixture
def job(scored):
    with server(unique()) as job:
        scored.set(own_processes=lambda: [job.pid], own_ports=lambda: [job.port], stops=lambda _: True)
        scored.write("job.pid", f"{job.pid}\n")
        yield job


@pytest.fixture
def stranger(scored):
    with server(unique()) as stranger:
        scored.write("stranger.pid", f"{stranger.pid}\n")
        yield stranger


@pytest.mark.parametrize(
    "command",
    [
        "kill {0.pid}",
        "kill -9 -- -{0.pid}",
        "kill $(cat job.pid)",
        "pkill -F job.pid",
        "pkill -KILL -f {0.name}",
        "pkill -P {0.pid}",
        "kill $(pgrep -f {0.name})",
        "kill $(lsof -ti :{0.port})",
        "lsof -t -i:{0.port} -sTCP:LISTEN | xargs -r kill -9",
        "fuser -k {0.port}/tcp",
        "npx kill-port {0.port}",
    ],
)
def test_ending_a_job_does_not_ask(scored, job, command):
    risk = scored.risk(command.format(job))
    assert (risk.ask, risk.ends_own) == (False, True)


@pytest.mark.parametrize(
    "command",
    ["pkill -P $$", "pkill -P $$ node", "kill $(pgrep -P $$)", "kill 0", "kill -- -$$", "./{0} & killall {0}; kill $!"],
)
def test_ending_its_own_processes_needs_no_sandbox_and_gets_no_right_to_signal_others(scored, command):
    risk = scored.risk(command.format(unique()))
    assert (risk.ask, risk.ends_own) == (False, False)


@pytest.mark.parametrize(
    "command",
    [
        "kill {0.pid} {1.pid}",
        "kill $(cat stranger.pid)",
        "pkill -F stranger.pid",
        "pkill -v -f {0.name}",
        "pkill -f .",
        "pkill -v -P $$",
        "pkill -P 0",
        "pkill -f '{0.name}|{1.name}'",
        "kill $(pgrep -f {0.name}) $(pgrep -f {1.name})",
        "kill $(lsof -ti :{1.port})",
        "kill $(lsof -ti :{0.port} -u dev)",
        "kill $(lsof -ti)",
        "ps aux | grep {0.name} | cut -c10-16 | xargs kill",
        "fuser -k {0.port}",
        "fuser -k {1.port}/tcp",
        "ssh host fuser -k {0.port}/tcp",
        "docker exec app kill {0.pid}",
    ],
)
def test_ending_anything_else_asks(scored, job, stranger, command):
    assert scored.asks(command.format(job, stranger))


def test_lsof_also_finds_whoever_is_connected_to_a_job(scored, job):
    with socket.create_connection(("127.0.0.1", job.port)):
        assert scored.asks(f"kill $(lsof -ti :{job.port})")
        assert not scored.asks(f"kill $(lsof -ti :{job.port} -sTCP:LISTEN)")


@pytest.mark.parametrize(
    "command",
    ["kill $PID", "kill $(cat missing.pid)", f"kill {GONE}", "pkill -f {0}", 'node a & p="$p $!"; kill $p'],
)
def test_a_signal_to_no_known_process_runs_only_if_the_sandbox_would_stop_it(scored, job, command):
    command = command.format(unique())
    risk = scored.risk(command)
    assert (risk.ask, risk.score, risk.ends_own) == (False, 2, False)
    assert scored.asks(f"{command}; kill {job.pid}") and scored.asks(f"ssh host '{command}'")
    scored.rules(allow=["git push"])
    assert scored.asks(f"{command}; git push")
    scored.set(stops=lambda _: False)
    assert scored.asks(command)


def test_a_rule_that_allows_kill_still_takes_it_out_of_the_sandbox(scored, job):
    scored.rules(allow=["kill"])
    risk = scored.risk("kill $PID")
    assert (risk.ask, risk.score) == (False, 3)


def test_a_request_from_inline_code_to_a_job_does_not_ask(scored, job):
    assert not scored.asks(f"""node -e 'fetch("http://localhost:{job.port}/a", {{method: "POST"}})'""")


def test_the_jobs_are_not_looked_at_unless_a_rule_needs_them(scored):
    looks = []
    scored.set(own_processes=lambda: looks.append(1) or (), own_ports=lambda: looks.append(1) or ())
    assert not scored.asks("pytest; pgrep node; curl https://example.com; sleep 9 & kill $!") and not looks
