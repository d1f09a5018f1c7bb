from argparse import Namespace

import pytest

from unstep.commands.permissions import change, listing
from unstep.config.grants import grants
from unstep.core.errors import SettingsError, UsageError
from unstep.history.project import Project


def test_grants_and_rules_are_listed_added_and_removed(project, home):
    project.settings('# mine\n[permissions]\nallow = ["git push"]\n[sandbox]\nconnect = ["db.example.test:5432"]\n')
    (home / "tool").mkdir()
    opened = Project(project.root)
    for subject in ("127.0.0.1:6379", "~/tool"):
        change(opened, Namespace(action="grant", subject=subject))
    assert [each.text for each in listing(opened)][:3] == [
        "connect(localhost:6379)",
        f"writable({home}/tool)",
        "git push",
    ]

    for subject in ("1", "db.example.test:5432"):
        change(opened, Namespace(action="remove", subject=subject))

    assert grants(opened.root, opened.settings) == (("git push",), (), (home / "tool",))
    assert "# mine" in (home / ".config/unstep/settings.toml").read_text()


@pytest.mark.parametrize(
    ("action", "subject"), [("grant", "~"), ("grant", "a:99999"), ("grant", None), ("remove", "7")]
)
def test_what_cannot_be_granted_or_removed_is_named(project, action, subject):
    with pytest.raises(UsageError):
        change(Project(project.root), Namespace(action=action, subject=subject))
    assert not listing(Project(project.root))


def test_a_web_address_in_place_of_a_grant_says_what_to_write(project):
    project.settings('[sandbox]\nconnect = ["https://api.example.test/v1"]\n')
    with pytest.raises(SettingsError, match="localhost:5432"):
        Project(project.root)
