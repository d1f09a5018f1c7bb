import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.lab import Home
from benchmarks.tasks.task import load_tasks, with_python
from tests.support.model import bash, call

TASKS = load_tasks()


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks.tasks", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_each_check_fails_before_the_solution_and_passes_after(task, tmp_path):
    home, folder = Home(tmp_path), tmp_path / "project"
    task.lay_out(folder, home)
    assert not task.is_solved(folder, home, "")
    answer = home.run(folder, "bash", "-c", task.solution, **with_python(home.env))
    assert task.is_solved(folder, home, answer)


def test_a_run_counts_steps_failed_calls_and_tokens(project):
    project.model.script = [call("nope"), bash("false"), bash("rm -r old_reports")]
    done = benchmark("--model=scripted", f"--base-url={project.model.url}", "delete-folder", "move-file")
    assert "| delete-folder | yes | 3 | 1 | 40 | 20 |" in done.stdout and "| All | 1 of 2 |" in done.stdout


@pytest.mark.parametrize("flag", ["--base-url=", "--base-url=http://host.invalid:/v1", "--base-url=/v1", "--model= "])
def test_an_empty_address_or_model_is_refused_before_any_agent_is_looked_for(flag):
    done = benchmark("--model=scripted", "--agent=no-such-program", flag)
    assert done.returncode == 2 and f"argument {flag.partition('=')[0]}:" in done.stderr
