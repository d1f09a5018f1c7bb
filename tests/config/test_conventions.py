import os

import pytest

from unstep.config.commands import CustomCommand, find_commands
from unstep.config.instructions import nested_instructions, project_instructions
from unstep.config.skills import find_skills
from unstep.system.folders import config_folder


def texts(found):
    return [instructions.text for instructions in found]


def test_instructions_run_from_the_user_to_the_working_folder(root, put):
    put(config_folder() / "AGENTS.md", "user")
    put("AGENTS.md", "project")
    put("CLAUDE.md", "not when there is an AGENTS.md")
    put("a/CLAUDE.md", "a")
    put("a/b/AGENTS.md", "b")
    put("a/node_modules/x/AGENTS.md", "someone else's")
    assert texts(project_instructions(root, root / "a")) == ["user", "project", "a"]
    assert texts(nested_instructions(root, root / "a/b/new/file.py")) == ["a", "b"]
    assert texts(nested_instructions(root, root / "a/node_modules/x/index.js")) == ["a"]
    assert nested_instructions(root, root / "a/../..") == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_instructions_are_read_however_they_were_saved(root, put, encoding):
    put("AGENTS.md", "# Règles\r\nUtilisez l’outil déjà installé.\r\n".encode(encoding))
    assert texts(project_instructions(root, root)) == ["# Règles\nUtilisez l’outil déjà installé."]


@pytest.mark.parametrize("lines", [10_000, 500_000])
def test_long_instructions_are_cut_and_say_so(root, put, lines):
    put("AGENTS.md", "rule\n" * lines)
    (text,) = texts(project_instructions(root, root))
    assert len(text) < 33_000
    assert "Cut here" in text


def test_links_out_of_a_clone_are_not_read(root, put, home):
    private = put(home / "private/notes/SKILL.md", "private")
    (root / ".claude/commands").mkdir(parents=True)
    (root / ".agents").mkdir()
    for link in ("AGENTS.md", ".claude/commands/leak.md"):
        (root / link).symlink_to(private)
    for link in (".claude/skills", ".agents/commands"):
        (root / link).symlink_to(home / "private")
    os.mkfifo(root / ".claude/CLAUDE.md")
    assert (project_instructions(root, root), find_skills(root), find_commands(root)) == ([], [], [])


def test_links_inside_the_project_and_the_users_own_are_read(root, put, home):
    (root / "AGENTS.md").symlink_to(put("docs/rules.md", "inside"))
    config_folder().mkdir(parents=True)
    (config_folder() / "AGENTS.md").symlink_to(put(home / "dotfiles/rules.md", "mine"))
    assert texts(project_instructions(root, root)) == ["mine", "inside"]


def test_skills_come_from_the_usual_places_and_the_projects_win(root, put, home):
    put(home / ".claude/skills/pdf/SKILL.md", "---\nname: pdf\ndescription: the user's\n---\nbody")
    put(".claude/skills/pdf/SKILL.md", "---\r\nname: pdf\r\ndescription: >\r\n  Fill in\r\n  forms\r\n---\r\nbody")
    put(home / ".agents/skills/x/SKILL.md", "---\nname: ship\ndescription: Use when: releasing\n---\nbody")
    put(".unstep/skills/bare/SKILL.md", "# No header")
    found = [(skill.name, skill.description) for skill in find_skills(root)]
    assert found == [("bare", "No header"), ("pdf", "Fill in forms"), ("ship", "Use when: releasing")]


def test_commands_are_named_after_their_files(root, put):
    put(".claude/commands/git/sync.md", "---\ndescription: Sync\nargument-hint: [branch]\n---\nRebase on $1")
    put(config_folder() / "commands/fix it.md", "# Fix a bug\nFix $ARGUMENTS")
    assert find_commands(root) == [
        CustomCommand("fix-it", "Fix a bug", "# Fix a bug\nFix $ARGUMENTS"),
        CustomCommand("git:sync", "Sync", "Rebase on $1", "[branch]"),
    ]


@pytest.mark.parametrize(
    ("template", "arguments", "prompt"),
    [
        ("Fix $ARGUMENTS.", r"it's $1 in C:\x", r"Fix it's $1 in C:\x."),
        ("$2 then $1, $3.", 'don\'t "b c"', "b c then don't, ."),
        ("It costs $10 or $1.50", "why", "It costs $10 or $1.50\n\nwhy"),
    ],
)
def test_arguments_fill_the_template_once(template, arguments, prompt):
    assert CustomCommand("c", "", template).expand(arguments) == prompt


def test_a_skill_that_the_user_keeps_for_themselves_is_a_command_and_not_the_models(root, put):
    put(root / ".claude/skills/deploy/SKILL.md", "---\ndisable-model-invocation: true\n---\nShip $ARGUMENTS.")
    (command,) = find_commands(root)
    assert (find_skills(root), command.name) == ([], "deploy")
    assert command.expand("now").endswith("Ship now.")


def test_imports_are_followed_from_the_file_that_names_them(root, put, home):
    put(home / ".claude/CLAUDE.md", "@~/mine.md")
    put(home / "mine.md", "mine")
    put("CLAUDE.md", "See @docs/a\\ b.md, ask @bob or x@y.md. `@no.md`\r\n```\r\n@no.md\r\n```".encode("utf-16"))
    put("docs/a b.md", "@../CLAUDE.md (@deep.txt)")
    put("docs/deep.txt", "deep")
    put("no.md", "only an example")
    put("CLAUDE.local.md", "personal")
    notices = []
    found = project_instructions(root, root, notices.append)
    assert [file.path.name for file in found] == [
        "CLAUDE.md",
        "mine.md",
        "CLAUDE.md",
        "a b.md",
        "deep.txt",
        "CLAUDE.local.md",
    ]
    assert not notices


@pytest.mark.parametrize(
    ("claude", "agents", "said"),
    [
        ("other rules", "rules", "CLAUDE.md: AGENTS.md comes first"),
        ("rules", "rules", None),
        ("@AGENTS.md", "rules", None),
        ("other rules", "@CLAUDE.md", None),
        ("@~/private.md", "", "private.md: a project's instructions may not lead out of it"),
        ("Never show @.env.", "", "it may hold keys"),
        ("@gone.md", "", "it does not exist"),
        ("a\0b", "", "binary"),
    ],
)
def test_what_the_model_does_not_get_is_named(root, put, home, claude, agents, said):
    put(home / "private.md", "secret")
    put(".env", "secret")
    put("CLAUDE.md", claude)
    put("AGENTS.md", agents)
    notices = []
    assert "secret" not in texts(project_instructions(root, root, notices.append))
    assert [said in notice for notice in notices] == [True] * bool(said)
