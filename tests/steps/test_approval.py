import asyncio
import select
import socket
import subprocess

import pytest

from tests.support.model import bash, call, together
from tests.support.waiting import until, wait_for
from unstep.agent.system_prompt import MODE_NOTES
from unstep.core.approval import Answer


class Asker:
    def __init__(self, **answer):
        self.answer = Answer(**answer)
        self.questions = []

    async def __call__(self, question):
        self.questions.append(question)
        return self.answer


@pytest.fixture
def remote(project, home):
    project.sh(f"git init -q --bare {home}/remote.git; git remote add origin {home}/remote.git")
    return lambda: project.sh("git ls-remote origin")


async def test_a_refused_push_does_not_run_and_the_model_gets_the_users_word(project, remote):
    asker = Asker(approved=False, comment="not on a Friday")
    finished = await (await project.start(bash("rm -r src"), bash("git push origin main"), approver=asker)).prompt("go")

    (question,) = asker.questions
    assert not question.reversible and question.reasons and not remote()
    assert "not on a Friday" in project.model.last_result() and finished.denied_steps == 1


async def test_undo_across_an_approved_push_says_what_stays_done(project, remote):
    session = await project.start(bash("touch a"), bash("git push origin main"), approver=Asker(approved=True))
    await session.prompt("go")

    report = await session.history.undo()

    assert remote() and "git push" in report.irreversible[0]


async def test_always_is_remembered_for_that_kind_of_command_alone(project, remote):
    await (await project.start(bash("git push origin main"), approver=Asker(approved=True, remember=True))).prompt("go")
    asker = Asker(approved=False)

    script = bash("git push origin main:second"), bash("git push --force origin main:third")
    await (await project.start(*script, approver=asker)).prompt("go")

    assert "second" in remote() and [question.title for question in asker.questions] == [
        script[1].calls[0][1]["command"]
    ]


async def test_a_clone_in_a_temporary_folder_is_scratch_until_the_user_could_have_worked_in_it(project, tmp_path):
    clone, other = tmp_path / "clone", tmp_path / "other"
    script = f"git clone -q . {clone}; cp -r . {other}", f"git -C {clone} checkout -qb topic", f"rm -rf {other}"
    session = await project.start(*map(bash, script))
    assert (await session.prompt("go")).denied_steps == 0
    assert "topic" in (clone / ".git/HEAD").read_text() and not other.exists()

    await project.turn(session, bash(f"rm -rf {clone}"))

    assert clone.exists() and "approval" in project.model.last_result()


async def test_a_repository_that_was_moved_to_a_temporary_folder_is_not_scratch(project, tmp_path):
    project.sh("git init -q ~/work")
    asker = Asker(approved=True)
    script = f"mkdir {tmp_path}/new", f"mv ~/work {tmp_path}/new", f"rm -rf {tmp_path}/new"
    await (await project.start(*map(bash, script), approver=asker)).prompt("go")
    assert [question.title for question in asker.questions] == list(script[1:])


@pytest.mark.parametrize("granted", [False, True])
async def test_a_migration_that_only_seemed_to_use_sqlite_does_not_reach_the_database_unasked(project, granted):
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        project.settings(f'[sandbox]\nconnect = ["localhost:{port}"]' * granted)
        project.write("db.sqlite3", "")
        project.write("manage.py", f"import socket; socket.create_connection(('127.0.0.1', {port}))")
        asker = Asker(approved=False)
        session = await project.start(bash("python manage.py migrate"), approver=asker)
        await session.prompt("go")
        assert select.select([database], [], [], 0)[0] == []
    (question,) = asker.questions
    sandbox = session.executor.gate.sandbox
    assert bool(question.connection) == (sandbox.listens and sandbox.stops_signals and not granted)


async def test_a_deny_rule_holds_even_when_all_is_approved(project):
    project.settings('[permissions]\ndeny = ["rm"]')
    await (await project.start(bash("rm other.txt"), approve_all=True)).prompt("go")
    assert project.exists("other.txt") and "deny" in project.model.last_result()


async def test_approved_writes_outside_the_project_can_be_undone(project, home):
    project.sh("echo old > ~/real-rc; ln -s real-rc ~/.rc; mkdir ~/notes; echo kept > ~/notes/a")
    asker = Asker(approved=True)
    command = "echo new >> ~/.rc; rm -r ~/notes; mkdir -p ~/made/deep; touch inside"
    session = await project.start(bash(command), approver=asker)
    await session.prompt("go")
    assert asker.questions[0].reversible and str(home / "notes") in asker.questions[0].captured
    assert (home / "real-rc").read_text() == "old\nnew\n"

    report = await session.history.undo()

    assert ((home / "real-rc").read_text(), (home / "notes/a").read_text()) == ("old\n", "kept\n")
    assert not (home / "made").exists() and not project.exists("inside") and not report.irreversible


async def test_outside_paths_over_the_budget_are_not_promised_back(project):
    project.settings("[snapshots]\nmax_file_mb = 0.01")
    project.sh("head -c 50000 /dev/zero > ~/big")
    asker = Asker(approved=False)
    await (await project.start(bash("rm ~/big"), approver=asker)).prompt("go")
    assert not asker.questions[0].reversible


async def test_a_file_that_outgrew_the_budget_since_the_last_step_is_not_deleted_unasked(project):
    project.settings("[snapshots]\nmax_file_mb = 0.01")
    deletion = bash("rm big")
    deletion.before = lambda: project.write("big", "x" * 50_000)
    await (await project.start(bash("touch a"), deletion)).prompt("go")
    assert project.exists("big") and "approval" in project.model.last_result()


async def test_ask_mode_shows_the_diff_of_each_change_and_lets_reads_pass(project):
    asker = Asker(approved=False)
    edit = call("edit", path="other.txt", old_text="other", new_text="new")
    await (await project.start(bash("ls"), edit, bash("touch a"), approver=asker, mode="ask")).prompt("go")

    assert [(question.tool, question.reversible) for question in asker.questions] == [("edit", True), ("bash", True)]
    assert "+new" in asker.questions[0].diffs[0].hunks[0] and project.read("other.txt") == "other\n"


@pytest.mark.parametrize("backend", ["auto", "off"])
async def test_plan_mode_changes_nothing_whatever_the_model_tries(project, backend):
    project.settings(f'[sandbox]\nbackend = "{backend}"')
    project.write("sneak.py", "getattr(__import__('pathlib').Path('made'), 'tou' + 'ch')()")
    before = project.tree()
    script = call("write", path="a", content=""), bash("rm -r src"), bash("python sneak.py"), bash("cat other.txt")

    await (await project.start(*script, mode="plan", approve_all=True)).prompt("go")

    assert project.tree() == before and project.model.last_result() == "other"


async def test_with_a_broken_store_reads_go_on_and_writes_ask(project):
    session = await project.start(call("read", path="other.txt"), bash("rm other.txt"))
    project.write(session.project.store_folder, "in the way")

    await session.prompt("go")

    assert project.exists("other.txt") and "other" in project.model.results()[0]
    assert "no snapshot to go back to" in project.model.last_result()


async def queued_behind_a_helper(project, command, **options):
    """A turn in which one helper's `write` waits for another's command, and that command for the file ~/proceed."""
    write = call("write", path="lib/x.txt", content="x")
    write.before = lambda: wait_for(lambda: project.exists("begun"))
    project.model.scripts = {
        "a": [bash(f"touch begun; until [ -e ~/proceed ]; do sleep 0.01; done; {command}")],
        "b": [write],
    }
    session = await project.start(together(call("task", prompt="a"), call("task", prompt="b")), **options)
    turn = asyncio.create_task(session.prompt("go"))
    await until(lambda: len(project.seen("step_started")) == 4)
    return session, turn


async def test_a_write_that_waited_does_not_follow_a_link_made_meanwhile(project, home):
    (home / "shared").mkdir()
    _, turn = await queued_behind_a_helper(project, "ln -s ../shared lib")
    (home / "proceed").touch()
    assert (await turn).denied_steps == 1 and not (home / "shared/x.txt").exists()


@pytest.mark.parametrize("mode", ["plan", "review", "ask"])
async def test_a_write_that_waited_obeys_the_mode_chosen_meanwhile(project, home, mode):
    session, turn = await queued_behind_a_helper(project, "true")
    session.mode = mode
    (home / "proceed").touch()
    await turn
    assert not project.exists("lib") and MODE_NOTES[mode] in project.model.heard()


async def test_a_yes_to_a_reversible_step_is_no_yes_once_it_has_become_irreversible(project):
    project.settings("[snapshots]\nmax_file_mb = 0.01")
    deletion = bash("rm big")
    deletion.before = lambda: project.write("big", "x" * 50_000)
    asker = Asker(approved=True)
    await (await project.start(bash("touch a"), deletion, approver=asker, mode="ask")).prompt("go")
    assert not asker.questions[-1].reversible


async def test_the_models_undo_obeys_the_mode(project):
    undo = call("undo")
    session = await project.start(bash("touch a"), undo)
    undo.before = lambda: setattr(session.executor.gate, "mode", "plan")
    await session.prompt("go")
    assert project.exists("a")


async def test_an_address_in_piped_data_is_not_one_that_the_user_named(project):
    session = await project.start(call("fetch", url=project.model.url))
    assert (await session.prompt("", piped=f"see {project.model.url}")).denied_steps == 1


async def test_a_mode_chosen_after_the_last_prompt_survives_quitting(project):
    session = await project.start()
    await session.prompt("hello")
    session.mode = "plan"
    await project.quit(session)
    assert (await project.start(session="newest")).mode == "plan"


async def test_naming_one_local_port_opens_no_other_to_fetch(project):
    with socket.create_server(("127.0.0.1", 0)) as other:
        named, unnamed = project.model.url, f"http://127.0.0.1:{other.getsockname()[1]}/"
        session = await project.start(call("fetch", url=named), call("fetch", url=unnamed))

        await session.prompt(f"look at localhost:{project.model.server_port}.")

    assert [(step.outcome, step.refused_by) for step in project.seen("step_finished")] == [
        ("ok", None),
        ("denied", "no_approver"),
    ]


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock", "off"])
async def test_a_signal_to_a_process_that_scoring_cannot_see_does_not_reach_a_stranger(project, backend):
    project.settings(f'[sandbox]\nbackend = "{backend}"')
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        project.write("server.json", f"{stranger.pid}")
        session = await project.start(bash("kill $(python -m json.tool server.json)"))
        finished = await session.prompt("go")
        assert stranger.communicate(b"alive")[0] == b"alive"
    assert finished.denied_steps == (not session.executor.gate.sandbox.stops_signals)


async def test_with_no_sandbox_the_sessions_own_job_is_killed_with_no_question(project):
    project.settings('[sandbox]\nbackend = "off"')
    session = await project.start()
    await project.turn(session, bash("echo $$; exec sleep 600", background=True))

    await project.turn(session, bash(f"kill {project.model.last_result().split()[0]}"))

    assert session.history.step(2).outcome == "ok"
    await until(lambda: not session.workspace.jobs.running())
