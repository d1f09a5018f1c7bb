"""Something may be lost without a question only on evidence, never because of its name."""

import pytest

from unstep.safety.known_paths import is_too_broad


@pytest.mark.parametrize(
    ("path", "files", "asks"),
    [
        ("data/target/big", {".gitignore": "target/"}, True),
        ("data/target/big", {"data/Cargo.toml": ""}, True),
        ("data/target/big", {"data/Cargo.toml": "", ".gitignore": "big"}, True),
        ("data/target/big", {"data/Cargo.toml": "", ".gitignore": "**/target/*\n!big"}, True),
        ("data/target/big", {"data/Cargo.toml": "", ".gitignore": "target/"}, False),
        ("data/target/big", {"data/pom.xml": "", "data/.gitignore": "target/*"}, False),
        ("venv/big", {".gitignore": "venv"}, True),
        ("env/lib/big", {"env/pyvenv.cfg": "", "env/.gitignore": "*"}, False),
        ("stuff/big", {"stuff/CACHEDIR.TAG": "", ".git/info/exclude": "stuff"}, False),
    ],
)
def test_an_uncovered_path_must_be_ignored_and_made_by_a_tool(scored, path, files, asks):
    for name, text in {path: "", **files}.items():
        scored.write(name, text)
    scored.set(uncovered=(path,))
    assert scored.asks(f"rm {path}") is asks


@pytest.mark.parametrize("place", [".cache/pypoetry/virtualenvs", ".local/share/virtualenvs", ".local/share/hatch/env"])
def test_an_environment_among_the_caches_is_not_one(scored, place):
    environment = scored.home / place / "app"
    scored.write(environment / "bin/pip", "")
    scored.set(env={**scored.scope.env, "PATH": f"{environment}/bin", "VIRTUAL_ENV": str(environment)})
    for command in ("pip uninstall -y django", "python -m pip install x", "uv pip uninstall x", "rm $VIRTUAL_ENV/a"):
        assert scored.asks(command), command
    assert not scored.asks("pip list; pytest; touch ~/.cache/pip/a")


def test_pip_under_poetry_goes_by_where_the_environment_is(scored):
    assert scored.asks("poetry run pip uninstall -y django")
    scored.write(".venv/pyvenv.cfg", "")
    assert not scored.asks("poetry run pip uninstall -y django")


@pytest.mark.parametrize("marker", [".git", ".git/HEAD"], ids=["worktree", "repository"])
def test_a_repository_in_a_temporary_folder_is_not_temporary(scored, tmp_path, marker):
    scored.write(tmp_path / "trees/topic" / marker, "")
    for command in ("rm -rf {}/trees", "rm {}/trees/topic/a", "git -C {}/trees/topic reset --hard", "rm -r {}/trees/*"):
        assert scored.asks(command.format(tmp_path)), command
    assert not scored.asks(f"touch {tmp_path}/trees/note; git -C {tmp_path}/trees/topic log")
    assert scored.risk(f"touch {tmp_path}/trees/topic/a").allow_rules == (f"write({tmp_path}/trees/topic)",)


def test_global_git_settings_go_by_the_file_that_git_would_write(scored):
    command = "HOME=$(mktemp -d) git config --global user.name a"
    scored.set(env={**scored.scope.env, "XDG_CONFIG_HOME": f"{scored.home}/.config"}, is_confined=lambda: False)
    assert not scored.asks(command) and scored.asks("GIT_CONFIG_GLOBAL=/tmp/a; git config --global user.name a")
    scored.write(scored.home / ".config/git/config", "")
    assert scored.asks(command)


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("DATABASE_URL=sqlite:////tmp/t.db alembic upgrade head", {}),
        ("npx prisma generate && npx prisma migrate dev", {".env": 'DATABASE_URL="file:./dev.db"'}),
        ("python manage.py migrate", {"db.sqlite3": ""}),
        ("bin/rails db:prepare", {"config/database.yml": "test:\n  adapter: sqlite3"}),
        ("goose -dir db sqlite3 /tmp/t.db up", {}),
        ("redis-server --port 6399 & redis-cli -p 6399 ping; redis-cli -p 6399 set a 1", {}),
        ("./server & echo PING | nc localhost 7000", {}),
        ("node ws.js & echo hi | websocat ws://localhost:8081", {}),
        ("tmux -L t new -d ./app; tmux -L t capture-pane -p; tmux -L t kill-server", {}),
        ("pg_ctl -D /tmp/pg start", {}),
        ("""python -c 'Base.metadata.drop_all(create_engine("sqlite://"))'""", {}),
        ("python -c 'import moto; s3.put_object()'", {}),
    ],
)
def test_a_service_that_seems_the_commands_own_is_left_to_a_sandbox_that_would_ask(scored, command, files):
    for name, text in files.items():
        scored.write(name, text)
    assert scored.asks(command)
    scored.set(stops=lambda _: True)
    risk = scored.risk(command)
    assert (risk.ask, risk.score) == (False, 2) and {client.program for client in risk.clients} <= {"npx"}


def test_with_no_sign_of_its_own_service_a_command_asks_in_any_sandbox(scored):
    scored.set(stops=lambda _: True)
    scored.write("db.sqlite3", "")
    for command in (
        "DATABASE_URL=postgres://db/a alembic upgrade head",
        "redis-cli -p 6399 flushall",
        "tmux kill-server",
    ):
        assert scored.asks(command), command


def test_a_temporary_home_excuses_an_install_only_in_a_sandbox(scored):
    assert not scored.asks("CARGO_HOME=/tmp/c cargo install a")
    scored.set(is_confined=lambda: False)
    assert scored.asks("CARGO_HOME=/tmp/c cargo install a")


def test_no_grant_opens_the_home_folder_or_the_projects_neighbours(scored):
    folders = scored.home.parent, scored.home, scored.root.parent, scored.root, scored.other
    assert [is_too_broad(folder, scored.root, scored.scope.env) for folder in folders] == [True] * 3 + [False] * 2


@pytest.mark.parametrize(
    ("command", "saved"),
    [
        ("mv {0}/x/a.csv .", "x/a.csv"),
        ("mv {0}/x/*.csv src", "x/a.csv"),
        ("mv {0}/x data", "x"),
        ("cp {0}/x/a.csv . && rm -r {0}/x", "x/a.csv"),
        ("rsync --remove-source-files {0}/x/a.csv .", "x/a.csv"),
        ("find {0}/x -type f -exec mv {{}} . ';'", "x"),
        ("cp {0}/x/a.csv .", None),
        ("mv {0}/x/a.csv {0}/b.csv", None),
        ("ls > {0}/new && mv {0}/new .", None),
        ("mv list.txt src", None),
    ],
)
def test_what_is_moved_in_from_a_temporary_folder_is_saved(scored, tmp_path, command, saved):
    scored.write(tmp_path / "x/a.csv", "the only copy")
    risk = scored.risk(command.format(tmp_path))
    assert (risk.ask, risk.saved) == (False, (str(tmp_path / saved),) if saved else ())
