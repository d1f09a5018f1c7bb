"""What earlier steps left in the shell, and what is sent to a job, count as if they stood in the command."""

from unstep.core.approval import Score
from unstep.core.effects import FeedsJob, Runs, Writes


def test_an_exported_variable_is_followed(scored):
    assert not scored.asks(Runs('rm -rf "$OUT"', scored.root, exports={"OUT": "build"}))
    assert scored.asks(Runs('rm -rf "$OUT"', scored.root, exports={"OUT": str(scored.other)}))
    assert scored.risk(Runs("ls", scored.root, exports={"LD_PRELOAD": "x.so"})).score == Score.OPAQUE


def test_pip_belongs_to_the_environment_that_was_activated_earlier(scored):
    scored.write(".venv/bin/pip", "")
    exports = {"VIRTUAL_ENV": f"{scored.root}/.venv", "PATH": f"{scored.root}/.venv/bin:{scored.home}/bin"}
    assert scored.asks("pip install rich")
    assert not scored.asks(Runs("pip install rich", scored.root, exports=exports))
    assert scored.asks(Runs("deactivate; pip install rich", scored.root, exports=exports))
    assert scored.risk(Runs("ls", scored.root, exports=exports)).score == Score.READS


def test_an_exported_path_makes_opaque_only_what_it_replaces(scored):
    scored.write("bin/cat", "")
    exports = {"PATH": f"{scored.root}/bin:{scored.home}/bin"}
    scores = [scored.risk(Runs(command, scored.root, exports=exports)).score for command in ("ls", "cat list.txt")]
    assert scores == [Score.READS, Score.OPAQUE]


def test_input_for_a_job_is_scored_as_that_programs(scored):
    assert not scored.asks(FeedsJob(Runs("bash", scored.root), "ls\n"))
    assert scored.asks(FeedsJob(Runs("bash", scored.root), "cd ..\nrm -rf other\n"))
    assert scored.asks(FeedsJob(Runs("ssh host", scored.root), "reboot\n"))


def test_every_path_of_a_patch_is_scored(scored):
    assert scored.asks(Writes(scored.root / "a", (scored.other / "notes.txt",)))


def test_a_file_that_may_not_be_read_cannot_be_quoted_by_an_edit(scored):
    scored.rules(deny=["read(.env)"])
    assert not scored.risk(Writes(scored.root / ".env")).denied
    scored.write(".env", "KEY=1")
    assert scored.risk(Writes(scored.root / ".env")).denied
