import pytest

from unstep.safety.sandbox.layout import project_folders


@pytest.mark.parametrize(("pointer", "opened"), [("gitdir: {}\n", True), ("{}\n", False), ("gitdir: {}\0\n", False)])
def test_only_a_well_formed_pointer_opens_a_git_directory_outside(project, pointer, opened):
    outside = project.root.resolve().with_name("outside.git")
    (project.root / ".git").rename(outside)
    project.write(".git", pointer.format(outside))
    assert (str(outside) in project_folders(project.root)) == opened
