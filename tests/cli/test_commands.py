import json
import signal
import subprocess
import sys

import pytest

from tests.support.model import Reply, bash, say
from tests.support.waiting import wait_for


def test_a_turn_prints_only_its_answer_and_history_works_after_quitting(project):
    project.model.script = [Reply("Looking.", calls=bash("rm -r src").calls), say("Gone \x1b]0;title\x07")]
    project.agent("-p", "remove src", stdin="piped words")
    assert project.stdout == "Gone \\x1b]0;title\\x07\n" and "deleted src/app.py" in project.stderr
    assert "remove src\n\npiped words" in project.model.heard()
    assert project.sh("git show $(git for-each-ref --format='%(refname)' refs/agent):src/app.py") == "print('app')\n"

    assert "-print('app')" in project.agent("diff", "1")
    assert "1 file restored" in project.agent("undo")

    (step,) = project.json("log")
    assert step | {"step": 1, "turn": 1, "tool": "bash", "changed": ["src/app.py"], "undone": True} == step
    project.agent("-c", "-p", "again")
    assert "remove src" in project.model.heard()
    assert "> remove src" in project.agent("export")


def test_json_is_one_event_a_line_and_a_refused_step_exits_3(project):
    project.model.script = [bash("npm publish")]
    project.agent("-p", "ship", "--json", exits=3)
    events = [json.loads(line) for line in project.stdout.splitlines()]
    assert (events[0]["type"], events[-1]["type"]) == ("turn_started", "turn_finished")
    assert [event["outcome"] for event in events if event["type"] == "step_finished"] == ["denied"]


def test_run_needs_no_model_and_passes_on_input_output_and_status(project):
    project.env = {name: value for name, value in project.env.items() if not name.startswith("UNSTEP")}
    project.agent("run", "--", "sh", "-c", "tee made; exit 7", stdin="typed", exits=7)
    assert project.stdout == "typed"
    project.agent("run", "--", "no-such-program", exits=127)
    project.agent("run", "--", "mv made moved && echo $((1 + 1))")

    assert [step["changed"] for step in project.json("log")] == [["made"], [], ["made", "moved"]]
    assert "No model" in project.agent("-p", "hello", exits=1)


def test_undo_works_from_a_subfolder_after_git_itself_was_deleted(project):
    project.agent("run", "--", "rm", "-rf", ".git", "src/app.py", "other.txt")
    project.agent("undo", "1", "app.py", cwd=project.root / "src")
    assert project.exists("src/app.py") and not project.exists("other.txt")
    project.agent("-C", "docs", "undo")
    assert project.sh("git status --short; git log --format=%s") == "first\n"


def test_a_conflict_exits_3_and_offers_force(project):
    project.agent("run", "--", "echo step > other.txt")
    project.write("other.txt", "mine\n")
    said = project.agent("undo", exits=3)
    assert "other.txt" in said and "--force" in said
    project.agent("undo", "--force")
    assert project.read("other.txt") == "other\n"


def test_an_uncovered_path_is_named_at_the_start_in_doctor_and_by_undo(project):
    project.settings("[snapshots]\nmax_file_mb = 0.05")
    project.write("big.bin", "x" * 100_000)
    assert "big.bin" in project.agent("doctor")
    assert "big.bin" in project.agent("run", "--", "true")
    project.agent("run", "--", "rm", "big.bin", "other.txt")
    assert "big.bin" in project.agent("undo", exits=3) and project.exists("other.txt")


def test_undo_takes_back_the_step_that_broke_the_settings(project):
    project.agent("run", "--", "mkdir .unstep; echo '[' > .unstep/settings.toml")
    assert "settings.toml" in project.agent("-p", "hello", exits=1)
    project.agent("undo")
    assert not project.exists(".unstep")


def test_a_projects_hook_runs_only_once_it_is_trusted(project):
    project.write(".unstep/settings.toml", "[[hooks.turn_end]]\ncommand = 'touch hooked'")
    assert "agent trust" in project.agent("-p", "hello") and not project.exists("hooked")
    assert "touch hooked" in project.agent("trust")
    project.agent("-p", "hello")
    assert project.exists("hooked")


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["undo"], 1, "no session"),
        (["undo", "0"], 2, "whole number"),
        (["rewind"], 2, "TURN"),
        (["unod"], 2, "agent undo"),
        (["risk", "rm", "-rf", "x"], 2, "quotes"),
        (["run"], 2, "needs a command"),
        (["-p"], 2, "needs a prompt"),
        (["-p", "x", "--mode", "wild"], 2, "invalid choice"),
        (["-p", "x", "--max-cost", "nan"], 2, "amount"),
        (["-p", "x", "-r", "nobody"], 1, "no session 'nobody'"),
        (["-C", "missing", "log"], 2, "missing"),
        (["blame", "src"], 1, "not a file"),
    ],
)
def test_bad_input_gets_one_clear_line(project, words, status, said):
    assert said in project.agent(*words, exits=status) and project.stderr.count("\n") == 1


def test_a_prompt_that_is_a_commands_name_is_still_a_prompt_after_p(project):
    project.agent("-p", "undo")
    assert project.model.heard() == "undo"


def test_risk_scores_without_running(project):
    verdict = project.json("risk", "rm -r src && git push")
    assert (verdict["score"], verdict["ask"], project.exists("src")) == (3, True, True)


def test_ctrl_c_exits_130_and_the_step_can_be_undone(project):
    project.model.script = [bash("rm other.txt; sleep 60")]
    # A suite that was started in the background would pass on an ignored SIGINT.
    process = project.spawn("-p", "go", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: not project.exists("other.txt"))
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    project.agent("undo")
    assert project.exists("other.txt")


def test_the_completion_script_is_valid_bash_and_knows_the_commands(project):
    script = project.agent("completion", "bash")
    assert "rewind" in script and subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


def test_nothing_heavy_loads_before_a_command_is_chosen():
    code = "import sys, unstep.cli.main; print(*{'pydantic', 'rich', 'httpx', 'pygit2', 'asyncio'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.parametrize("removed", ["../src", "../../project"])
def test_undo_works_in_the_shell_whose_folder_the_step_removed(project, removed):
    before = project.tree()
    project.sh(f"cd src; agent run -- rm -rf {removed}; agent undo")
    assert project.tree() == before


def test_with_nothing_to_undo_an_earlier_session_with_changes_is_named(project):
    project.agent("run", "--", "rm", "other.txt")
    project.agent("-p", "what happened?")
    assert project.json("sessions")[1]["id"] in project.agent("undo", exits=1)


def test_a_closed_standard_output_is_no_crash(project):
    assert project.sh("agent log 2>&1 >&-") == ""


def test_removing_an_ignore_rule_puts_no_secret_into_the_users_repository(project):
    project.write(".env", "SECRET=1\n")
    project.model.script = [bash("rm .gitignore"), bash("ls")]
    project.agent("-p", "go")
    refs = project.sh("git for-each-ref --format='%(refname)' refs/agent").split()
    assert [".env" in project.sh(f"git ls-tree -r --name-only {ref}").split() for ref in refs] == [False, False]


def test_started_in_the_home_folder_it_says_so_and_leaves_its_own_state_out(project, home):
    project.model.script = [bash("rm project/other.txt")]
    assert "your home folder" in project.agent("-p", "go", cwd=home)
    assert "project/other.txt" in project.json("log", cwd=home)[0]["changed"] and ".local/state" not in project.stdout
    project.agent("undo", cwd=home)
    assert project.exists("other.txt")


def test_approving_all_is_suggested_only_where_nothing_catastrophic_was_refused(project):
    project.model.script = [bash("git push")]
    assert "--approve-all" in project.agent("-p", "go", exits=3)
    project.model.script = [bash("git push"), bash("rm -rf ~")]
    assert "--approve-all" not in project.agent("-p", "go", exits=3)
