import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.waiting import until
from tests.tools.terminal import Terminal, alive
from unstep.core.errors import ToolError
from unstep.core.launch import Launch
from unstep.tools.shell import bash
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.job_tool import JobTool
from unstep.tools.shell.launch import seconds_in
from unstep.tools.shell.process import run_process

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")

# A plain child, one in its own session, and an orphan in its own session that ignores SIGTERM.
ESCAPERS = """
sleep 600 & echo $! >> pids
setsid sleep 600 & echo $! >> pids
(setsid bash -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &)
until [ $(wc -l < pids) = 3 ]; do sleep 0.01; done
"""


@pytest.fixture
def terminal(tmp_path):
    return Terminal(tmp_path)


async def test_both_streams_and_the_exit_status_reach_the_model(terminal):
    output = await terminal.bash("echo out; echo err >&2; exit 3")
    assert (output.text, output.failed, output.exit_status) == ("out\nerr\n[Exit status 3.]", True, 3)
    assert "".join(terminal.streamed) == "out\nerr\n"


@pytest.mark.parametrize(
    "command",
    [
        "cd sub",
        "cd sub; exit 1",
        "set -eu; cd sub; false",
        "trap 'echo bye' EXIT; cd sub",
        "exec >/dev/null 2>&1 3>&-; cd sub",
        "pwd() { echo /; }; cd sub # comment",
        "cd sub; cat <<EOF\nnever closed",
    ],
)
async def test_the_working_directory_persists(terminal, command):
    (terminal.root / "sub").mkdir()
    assert f"now {terminal.root / 'sub'}." in (await terminal.bash(command)).text
    assert (await terminal.bash("pwd")).text == str(terminal.root / "sub")


async def test_a_folder_with_any_name_can_be_the_working_directory(terminal):
    await terminal.bash("mkdir -- $'-a\\xff\\n' && cd -- $'-a\\xff\\n'")
    await terminal.bash("touch here")
    assert (terminal.root / os.fsdecode(b"-a\xff\n") / "here").exists()


async def test_a_project_behind_a_symlink_keeps_its_name(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    terminal = Terminal(tmp_path / "link")
    await terminal.bash("mkdir sub; cd sub")
    assert terminal.workspace.cwd == terminal.root / "sub"


async def test_a_command_that_deletes_its_own_folder_ends_in_the_parent(terminal):
    await terminal.bash("mkdir -p a/b; cd a/b")
    assert f"now {terminal.root}." in (await terminal.bash("rm -rf ../../a")).text
    assert (await terminal.bash("pwd")).text == str(terminal.root)


async def test_a_command_meant_for_a_vanished_folder_does_not_run_in_its_parent(terminal):
    await terminal.bash("touch keep; mkdir build; cd build")
    shutil.rmtree(terminal.root / "build")
    with pytest.raises(ToolError, match="build is gone"):
        await terminal.bash("rm -f ./*")
    assert (await terminal.bash("ls")).text == "keep"


async def test_a_vanished_project_is_named(terminal):
    terminal.root.rmdir()
    with pytest.raises(ToolError, match="project: No such file"):
        await terminal.bash("true")


async def test_in_an_unmounted_stage_the_working_directory_maps_both_ways(terminal, tmp_path):
    terminal.workspace.stage = tmp_path / "stage"
    terminal.workspace.stage.mkdir()
    await terminal.bash("mkdir sub; cd sub")
    await terminal.bash("touch made")
    assert terminal.workspace.cwd == terminal.root / "sub"
    assert (tmp_path / "stage/sub/made").exists() and not list(terminal.root.iterdir())


async def test_tracing_shows_nothing_of_the_wrapper(terminal):
    assert (await terminal.bash("set -x; echo hi")).text == "++ echo hi\nhi"


async def test_errors_name_the_commands_own_line(terminal):
    assert "line 2: nonesuch: command not found" in (await terminal.bash("true\nnonesuch")).text


@pytest.mark.parametrize(
    "command",
    ["cat", "read -r line", "read -r line </dev/tty", "git init -q; git commit --allow-empty", "git -p help -a"],
)
async def test_nothing_waits_for_a_person(terminal, command):
    terminal.workspace.env |= dict.fromkeys(("EDITOR", "GIT_EDITOR", "PAGER", "GIT_PAGER"), "sleep 600;")
    assert (await terminal.bash(f"{command}; echo end", timeout=20)).text.endswith("end")


async def test_git_settings_in_the_environment_survive(terminal):
    terminal.workspace.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "c"}
    assert (await terminal.bash("git config a.b; git config gc.autoDetach")).text == "c\nfalse"


async def test_a_closed_pipe_ends_its_writer_quietly(terminal):
    assert (await terminal.bash("yes | head -1")).text == "y"


@linux_only
async def test_processes_left_behind_are_ended_and_the_model_is_told(terminal):
    output = await terminal.bash(ESCAPERS)
    assert not output.failed and "`background`" in output.text
    assert [alive(pid) for pid in terminal.pids()] == [False] * 3


@linux_only
async def test_a_timeout_ends_the_whole_tree(terminal):
    output = await terminal.bash(f"echo early; {ESCAPERS} sleep 600", timeout=1)
    assert output.failed and output.text.startswith("early\n") and "Timed out after 1 s" in output.text
    assert terminal.pids() and not any(map(alive, terminal.pids()))


@linux_only
async def test_cancelling_even_twice_returns_only_when_the_whole_tree_is_gone(terminal):
    task = asyncio.create_task(terminal.bash(f"{ESCAPERS} sleep 600"))
    await until(lambda: len(terminal.pids()) == 3)
    task.cancel()
    await asyncio.sleep(0)  # lets the first one arrive
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not any(map(alive, terminal.pids()))


async def test_a_cancelled_command_gets_to_clean_up(terminal):
    task = asyncio.create_task(terminal.bash("trap 'rm lock' TERM; touch lock; echo ready; while :; do :; done"))
    await until(lambda: terminal.streamed)
    task.cancel()
    await asyncio.wait([task])
    assert not (terminal.root / "lock").exists()


@linux_only
async def test_commands_die_with_a_killed_agent(terminal, tmp_path):
    code = (
        "import asyncio, pathlib, sys; from tests.tools.terminal import Terminal;"
        "asyncio.run(Terminal(pathlib.Path(sys.argv[1])).bash(sys.argv[2]))"
    )
    repository = os.path.join(os.path.dirname(__file__), "..", "..")
    with subprocess.Popen([sys.executable, "-c", code, tmp_path, f"{ESCAPERS} sleep 600"], cwd=repository) as agent:
        await until(lambda: len(terminal.pids()) == 3)
        family = [process.pid for process in psutil.Process(agent.pid).children(recursive=True)]
        agent.kill()
    assert set(terminal.pids()) < set(family)
    await until(lambda: not any(map(alive, family)))


async def test_a_command_that_kills_its_group_or_its_supervisor_still_ends(terminal):
    assert (await terminal.bash("kill -9 0")).exit_status == 137
    assert (await terminal.bash("echo $$ > pids; kill -9 $PPID; sleep 600")).failed
    await until(lambda: not alive(terminal.pids()[0]))


async def test_a_dead_spawner_is_replaced(terminal):
    await terminal.bash("true")
    (spawner,) = [child for child in psutil.Process().children() if "shell.spawner" in " ".join(child.cmdline())]
    for process in (doomed := [*spawner.children(), spawner]):
        process.send_signal(signal.SIGKILL)
    await until(lambda: not any(alive(process.pid) for process in doomed))
    assert (await terminal.bash("echo again")).text == "again"


async def test_commands_leak_no_descriptors(terminal):
    await terminal.bash("true")
    before = psutil.Process().num_fds()
    await asyncio.gather(*(terminal.bash("echo hi") for _ in range(10)))
    assert psutil.Process().num_fds() <= before + 3  # the channels to the supervisors that are kept


async def test_a_supervisor_takes_later_commands_and_passes_nothing_on_to_them(terminal):
    seen = [(await terminal.bash("echo $PPID; ls /dev/fd/")).text.split() for _ in range(8)]
    assert len({words[0] for words in seen}) < 8
    assert all(words[1:] == seen[0][1:] for words in seen)


@pytest.mark.parametrize("killed", ["supervisor", "leader"])
async def test_a_waiting_process_that_was_killed_is_replaced(terminal, killed):
    supervisor = psutil.Process(int((await terminal.bash("echo $PPID")).text))
    await until(supervisor.children)
    (victim := supervisor if killed == "supervisor" else supervisor.children()[0]).kill()
    await until(lambda: not alive(victim.pid))
    assert (await terminal.bash("echo again")).text == "again"


async def test_a_command_longer_than_the_kernel_allows_in_an_argument_runs(terminal):
    assert (await terminal.bash(f"wc -c <<'EOF'\n{'x' * 999_999}\nEOF")).text.strip() == "1000000"


@pytest.mark.parametrize(
    ("command", "cause"),
    [("touch a\0b", "NUL"), ("touch \ud800", "surrogate"), ("#" * 5_000_000, "over 4 MB")],
    ids=len,
)
async def test_a_command_that_bash_cannot_take_is_refused(terminal, command, cause):
    with pytest.raises(ToolError, match=cause):
        await terminal.bash(command)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
async def test_a_senseless_timeout_does_not_end_the_command(terminal, timeout):
    assert (await terminal.bash("sleep 0.02; echo hi", timeout=timeout)).text == "hi"


async def test_a_wrong_bash_is_named(terminal):
    terminal.workspace.env["UNSTEP_BASH"] = "/nowhere/bash"
    with pytest.raises(ToolError, match="UNSTEP_BASH names /nowhere/bash"):
        await terminal.bash("true")


async def test_long_output_is_cut_and_saved_and_old_copies_go(terminal, monkeypatch):
    monkeypatch.setattr(bash, "KEPT_SPILLS", 2)
    for _ in range(3):
        text = (await terminal.bash("seq 100000")).text
    saved = terminal.workspace.scratch / "output" / "step-3.txt"
    assert text.startswith("1\n") and text.endswith("\n100000") and len(text) < 25_000 and str(saved) in text
    assert saved.read_text().split() == [str(number) for number in range(1, 100_001)]
    assert len(list(saved.parent.iterdir())) == 2


async def test_a_program_gets_large_input_and_a_missing_one_is_named(tmp_path):
    finished = await run_process(Launch(("wc", "-c"), tmp_path, dict(os.environ)), timeout=None, stdin=b"x" * 500_000)
    assert finished.output.strip() == "500000"
    with pytest.raises(ToolError, match="nonesuch: No such file"):
        await run_process(Launch(("nonesuch",), tmp_path, dict(os.environ)), timeout=None)


def test_the_two_schemas_stay_short():
    from unstep.tools.toolbox import Toolbox

    assert len(json.dumps([spec.model_dump() for spec in Toolbox([Bash, JobTool]).specs()])) < 1150


async def test_bashrc_is_not_read_in_an_ssh_session(terminal, home):
    (home / ".bashrc").write_text("echo from bashrc")
    terminal.workspace.env["SSH_CLIENT"] = "made-up"
    assert (await terminal.bash("echo hi")).text == "hi"


async def test_workdir_holds_for_one_command(terminal):
    (terminal.root / "sub/deep").mkdir(parents=True)
    assert (await terminal.bash("pwd; cd deep", workdir="sub")).text == str(terminal.root / "sub")
    assert terminal.workspace.cwd == terminal.root
    with pytest.raises(ToolError, match="Did you mean sub"):
        await terminal.bash("touch made", workdir="subb")
    with pytest.raises(ToolError, match="leave workdir out"):
        await terminal.bash("touch made", workdir="main")


@pytest.mark.parametrize(
    "value", ["plain", "$'a\\nb\\t\\e\\xff\\'\\\\'", "'\"$x` \\ é'", "''", "$'x\\ndeclare -x B=\"1\"'"]
)
@pytest.mark.parametrize("ending", ["", "exit 3", "set -o posix", "trap : EXIT"])
async def test_exported_variables_last(terminal, value, ending):
    first = await terminal.bash(f"export A={value}; LOCAL=1; unset LANG; {ending}")
    assert "later commands: A." in first.text and terminal.workspace.exports.keys() == {"A", "LANG"}
    assert (await terminal.bash(f'[ "${{A-unset}}" = {value} ] && echo "same$LOCAL$LANG"')).text == "same"
    await terminal.bash("unset A; export LANG=C.UTF-8")
    assert terminal.workspace.exports == {}


async def test_an_activated_environment_lasts_until_it_is_deactivated(terminal):
    await terminal.bash(f"{sys.executable} -m venv --without-pip env && . env/bin/activate")
    assert (await terminal.bash("command -v python")).text == str(terminal.root / "env/bin/python")
    assert str(terminal.root) in (await terminal.bash("command -v python", background=True)).text
    await terminal.bash("deactivate")
    assert terminal.workspace.exports.keys() <= {"VIRTUAL_ENV"}


async def test_exports_reach_neither_the_launch_nor_beyond_what_programs_can_take(terminal):
    before = dict(terminal.workspace.env)
    output = await terminal.bash("export TMPDIR=/ UNSTEP_BASH=/nowhere HUGE=$(seq 100000)")
    assert "Too long to keep for later commands: HUGE" in output.text and terminal.workspace.env == before
    assert (await terminal.bash("printenv TMPDIR")).text == "/"


@pytest.mark.parametrize(("given", "seconds"), [(3600, 3600), (5000, 5), (600_000, 600), (1e12, 3600)])
def test_a_large_timeout_is_milliseconds(given, seconds):
    assert seconds_in(given) == seconds


async def test_a_read_only_variable_that_was_exported_troubles_no_later_command(terminal):
    await terminal.bash("export UID")
    assert (await terminal.bash("printenv UID")).text == str(os.getuid())
