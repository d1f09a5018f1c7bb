"""The network opens one connection at a time. Every server here is the test's own."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import AF_INET, AF_UNIX

import pytest

from tests.safety.sandbox.confined import server
from tests.support.model import bash, call
from tests.support.waiting import Gates, until, wait_for
from unstep.config.trust import trust
from unstep.core.approval import Answer
from unstep.core.reports import describe_restore

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the listener")
IN_OWN_NETWORK = bool(os.environ.get("UNSTEP_TEST_OWN_NETWORK"))
CONNECT = "import socket; print(socket.create_connection({!r}).recv(9).decode())"


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request, project):
    project.settings(f'[sandbox]\nbackend = "{request.param}"\n')


@pytest.fixture
def database(project):
    with server(AF_INET, ("127.0.0.1", 0)) as (address, visits):
        project.write("t.py", CONNECT.format(("localhost", address[1])))
        yield address[1], visits


class User:
    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def __call__(self, question):
        self.asked.append(question)
        return self.answers.pop(0)


async def run(project, *steps, approver=None, **options):
    script = (bash(step) if isinstance(step, str) else step for step in steps)
    session = await project.start(*script, approver=approver, **options)
    await session.prompt("go")
    return session


async def test_the_command_waits_for_a_yes_off_the_clock_and_stays_confined(project, home, backend, database):
    port, visits = database

    async def slowly(question):
        asked.append(question)
        await asyncio.sleep(4.2)
        assert not visits
        return Answer(approved=True)

    asked = []
    project.write("more.py", f"import t; exec(open('t.py').read()); open('ran', 'a').write('x'); open('{home}/a', 'w')")
    session = await run(project, bash("python -S more.py", timeout=4), approver=slowly)

    (question,) = asked
    assert question.connection == f"python to localhost:{port}" and not question.reversible
    assert len(visits) == 2 and project.read("ran") == "x" and not (home / "a").exists()
    assert f"stays done: step 1 (python -S more.py): python connected to localhost:{port}" in describe_restore(
        await session.history.undo()
    )


async def test_always_is_kept_for_the_project_and_opens_that_port_alone(project, database):
    with server(AF_INET, ("127.0.0.1", 0)) as (other, visits):
        project.write("u.py", CONNECT.format(other))
        user = User(Answer(approved=True, remember=True), Answer(approved=False, comment="use the fake"))
        await run(project, "python t.py | tail -20", approver=user)
        session = await run(
            project, "python t.py | tail -8", "python u.py 2>/dev/null; python u.py; true", approver=user
        )
    assert len(user.asked) == 2 and len(database[1]) == 2 and not visits and session.history.step(1).irreversible
    assert f"localhost:{other[1]} (the answer was no: use the fake)" in project.model.last_result()


async def test_a_projects_own_grant_needs_trust(project, database):
    project.write(".unstep/settings.toml", f'[sandbox]\nconnect = ["127.0.0.1:{database[0]}"]\n')
    await run(project, "python t.py")
    assert not database[1] and "no terminal" in project.model.last_result()
    trust(project.root)
    await run(project, "python t.py")
    assert database[1]


async def test_an_interrupt_ends_the_question_with_the_command(project, database):
    waiting = asyncio.Event()

    async def never(question):
        waiting.set()
        try:
            await asyncio.Future()
        finally:
            waiting.clear()

    session = await project.start(bash("python t.py"), approver=never)
    turn = asyncio.create_task(session.prompt("go"))
    await waiting.wait()
    turn.cancel()
    await asyncio.wait([turn])
    await until(lambda: not waiting.is_set())
    assert not database[1]


async def test_a_job_is_asked_about_later_and_the_model_is_told(project, database):
    gates, user = Gates(), User(Answer(approved=False))
    session = await run(project, bash(f"echo up; {gates.wait()}; python t.py", background=True), approver=user)
    gates.open()
    await until(lambda: not session.workspace.jobs.running())
    await project.turn(session, call("job", id=1))
    assert user.asked[0].step == 1 and f"localhost:{database[0]} (the answer was no)" in project.model.last_result()


class Web(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_error(404)

    do_HEAD = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def web():
    with ThreadingHTTPServer(("0.0.0.0" if IN_OWN_NETWORK else "127.0.0.1", 0), Web) as site:
        site.paths = []
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


async def test_a_downloader_uses_the_proxy_and_the_projects_code_does_not(project, backend, web, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{web.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    project.write("t.py", "import subprocess; subprocess.run(['curl', '-s', 'http://example.invalid/hidden'])")
    await run(project, "curl -s http://example.invalid/plain; python t.py")
    assert web.paths == ["http://example.invalid/plain"] and "your proxy" in project.model.last_result()


async def test_pip_reaches_a_private_registry_on_this_machine(project, web):
    project.write(
        project.root.parent / ".config/pip/pip.conf", f"[global]\nindex-url=http://localhost:{web.server_port}"
    )
    await run(project, "python -m pip download nothing")
    assert "/nothing/" in web.paths and "connecting" not in project.model.last_result()


@pytest.mark.skipif(not shutil.which("ssh-agent"), reason="needs OpenSSH")
async def test_a_commit_is_signed_through_the_users_ssh_agent(project, home, backend, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", project.env.setdefault("SSH_AUTH_SOCK", str(home / "s")))
    with subprocess.Popen(["ssh-agent", "-Da", home / "s"], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_for((home / "s").exists)
            project.sh("ssh-keygen -qt ed25519 -N '' -f ~/k; ssh-add -q ~/k; rm ~/k; git config gpg.format ssh")
            project.write("t.py", "import os; os.system('ssh-add -D')")
            await run(project, "git -c user.signingkey=$HOME/k.pub commit -S --allow-empty -m signed; python t.py")
            assert "ED25519" in project.sh("ssh-add -l")
        finally:
            agent.terminate()
    assert "SSH SIGNATURE" in project.sh("git cat-file commit HEAD")


async def test_a_container_socket_that_is_let_through_costs_the_record(project, home):
    with server(AF_UNIX, str(home / "docker.sock")) as (address, _):
        project.write("t.py", f"import socket; socket.socket(1).connect({address!r}); open('a', 'w')")
        session = await run(project, "python t.py", approver=User(Answer(approved=True)))
    assert (await session.history.undo()).unrecorded == (1,)


async def test_a_refused_write_names_the_way_on_and_a_folder_can_be_granted_alone(project, home, backend):
    (home / "tool").mkdir()
    project.write("t.py", "import os; os.system('echo x >> ~/tool/state; echo x > ~/other')")
    user = User(Answer(approved=True, remember=True))
    session = await run(project, "python t.py 2>/dev/null", approver=user)
    assert f'`writable` set to "{home}/tool"' in project.model.last_result()

    await project.turn(session, bash("python t.py", writable="~/tool"))
    assert user.asked[0].reversible and (home / "tool/state").exists() and not (home / "other").exists()
    await session.history.undo()
    assert not (home / "tool/state").exists()

    await project.turn(session, bash("python t.py"), bash("true", writable="~"))
    assert session.history.step(3).irreversible == (f"it wrote in {home}/tool",)
    assert "too much" in project.model.last_result() and len(user.asked) == 1


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
@pytest.mark.parametrize("mode", ["auto", "plan"])
async def test_git_status_works_with_lfs(project, mode):
    project.sh("git lfs install; git lfs track '*.bin'; echo 1 > a.bin; git add -A; git commit -qm a; echo 2 > a.bin")
    session = await run(project, "git status --short", mode=mode)
    assert project.model.last_result().startswith(" M a.bin") and not session.history.step(1).changed


async def test_the_sessions_own_job_can_be_killed_with_no_question(project, backend):
    session = await run(project, bash("echo $$; exec sleep 600", background=True))
    await project.turn(session, bash(f"kill {project.model.last_result().split()[0]}"))
    await until(lambda: not session.workspace.jobs.running())
    assert session.history.step(2).outcome == "ok"


async def test_a_syntax_error_goes_back_to_the_model(project):
    user = User()
    await run(project, "touch a\nif then", approver=user)
    assert not user.asked and not project.exists("a") and "syntax error" in project.model.last_result()


async def test_in_ask_mode_one_yes_can_cover_all_edits_and_no_command(project):
    user = User(Answer(approved=True, for_session=True), Answer(approved=False))
    writes = (call("write", path=name, content="") for name in "ab")
    await run(project, *writes, "touch c", approver=user, mode="ask")
    assert [question.for_session for question in user.asked] == ["all edits", ""] and project.exists("b")


@pytest.mark.skipif(IN_OWN_NETWORK or not shutil.which("ip"), reason="needs iproute2")
def test_other_machines_in_a_network_of_our_own(home):
    (home / "resolv.conf").write_text("nameserver 203.0.113.53\n")
    setup = "ip link set lo up; ip address add 192.0.2.1/32 dev lo; ip route add local 203.0.113.0/24 dev lo"
    script = f'{setup}; mount --bind ~/resolv.conf /etc/resolv.conf; exec "$@"'
    if subprocess.run(["unshare", "-rnm", "true"], capture_output=True).returncode:
        pytest.skip("namespaces are not allowed here")
    tests = [sys.executable, "-m", "pytest", "-qp", "no:cacheprovider", f"{__file__}::TestOtherMachines"]
    env = {**os.environ, "UNSTEP_TEST_OWN_NETWORK": "1"}
    done = subprocess.run(
        ["unshare", "-rnm", "sh", "-ec", script, "-", *tests], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


@pytest.mark.skipif(not IN_OWN_NETWORK, reason="the test above runs these")
class TestOtherMachines:
    @pytest.fixture(autouse=True, scope="class")
    @classmethod
    def name_server(cls):
        """Every name is 203.0.113.9."""

        def serve():
            while True:
                query, sender = listener.recvfrom(512)
                question = query[12 : query.index(b"\0", 12) + 5]
                answer = b"\xc0\x0c\0\1\0\1\0\0\0\x09\0\4" + bytes([203, 0, 113, 9]) if question[-3] == 1 else b""
                listener.sendto(
                    query[:2] + b"\x81\x80\0\1\0" + bytes([bool(answer)]) + bytes(4) + question + answer, sender
                )

        listener = socket.socket(type=socket.SOCK_DGRAM)
        listener.bind(("203.0.113.53", 53))
        threading.Thread(target=serve, daemon=True).start()

    @pytest.mark.parametrize("family", ["AF_UNSPEC", "AF_INET"])  # the C library sends their queries in two ways
    async def test_the_question_names_the_host(self, project, web, family):
        find = f"socket.getaddrinfo('api.example.test', {web.server_port}, socket.{family})[0][4]"
        project.write("t.py", f"import socket; socket.create_connection({find})")
        user = User(Answer(approved=False))
        await run(project, "python t.py", approver=user)
        assert [each.allow_rules for each in user.asked] == [(f"connect(api.example.test:{web.server_port})",)]

    @pytest.mark.parametrize("grant", ["api.example.test", "*.example.test", "203.0.113.0/24"])
    async def test_a_granted_host_is_reached(self, project, web, grant):
        project.settings(f'[sandbox]\nconnect = ["{grant}"]\n')
        project.write("t.py", f"from urllib.request import *; urlopen('http://api.example.test:{web.server_port}/a')")
        await run(project, "python t.py")
        assert web.paths == ["/a"]

    async def test_what_is_chained_to_a_fetch_gains_nothing(self, project, backend, web):
        url = f"http://git.example.test:{web.server_port}"
        project.write("t.py", f"from urllib.request import *; urlopen('{url}/hidden')")
        await run(project, f"git fetch {url}/repo; python t.py")
        assert [path.split("/")[1] for path in web.paths] == ["repo"]
        assert f"python from connecting to git.example.test:{web.server_port}" in project.model.last_result()
