"""The scripts behind a command are read."""

import json

import pytest

MAKEFILE = """\
include settings.mk
OUT ?= build
TOOL := $(shell echo git)
define send
\t$(TOOL) push $(1)
endef
all: compile
compile:
\t@cc -o $(OUT)/app \\
\t  main.c
clean:
\t-$(RM) -r $(OUT) $(OUT:%=%.old)
finish: compile tell
tell:
\t$(call send,origin)
again:
\t$(MAKE) again tell
release: compile
\tcargo build --release
sweep: ; for d in $(PLACES); do rm -rf $$d; done
"""
JUSTFILE = """\
out := "build"
alias f := finish
check:
    pytest
clean dir=out:
    @rm -rf {{dir}}
finish: check
    git push
"""
TASKFILE = "tasks:\n  default: pytest\n  tell: {cmds: [git push]}\n  finish: {deps: [default], cmds: [{task: tell}]}\n"
MISE = """\
vars.out = "build"
[tasks]
lint = "gofmt -l ."
tell = ["ls", "git push"]
clean.run = "rm -rf {{config_root}}/{{ vars.out }}"
finish = {alias = "f", depends = ["lint", "tell", "finish"]}
both.run = [{tasks = ["lint", "tell"]}]
away = {dir = "../other", run = "rm notes.txt"}
"""
MENU = """\
#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
SEND=no
while [[ $# -gt 0 ]]; do
  case "$1" in
    --send) SEND=yes ;;
    clean) rm -rf build ;;
  esac
  shift
done
if [ "$SEND" = yes ]; then git push; fi
"""


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        ("make", False),
        ("make clean release", False),
        ("make clean OUT=/srv/site", True),
        ("make finish", True),
        ("make again", True),
        ("make -n finish", False),
        ("make sweep", True),
        ("just", False),
        ("just clean", False),
        ("just clean ../other", True),
        ("just f", True),
        ("task", False),
        ("task finish", True),
        ("deno task finish", True),
        ("composer finish", True),
        ("scripts/menu.sh clean", False),
        ("scripts/menu.sh clean --send", True),
    ],
)
def test_a_task_is_scored_by_what_it_runs(scored, command, asks):
    scored.write("Makefile", MAKEFILE)
    scored.write("settings.mk", "PLACES = build ../other\n")
    scored.write("justfile", JUSTFILE)
    scored.write("Taskfile.yml", TASKFILE)
    scored.write("deno.json", '{"tasks": {"finish": "git push"}}')
    scored.write("composer.json", '{"scripts": {"finish": ["phpunit", "@tell"], "tell": "git push"}}')
    scored.write("scripts/menu.sh", MENU)
    assert scored.asks(command) is asks


def test_npm_hooks_and_passed_arguments_count(scored):
    scripts = {
        "build": "tsc",
        "postbuild": "git push",
        "wipe": "rm -rf",
        "loop": "npm run loop",
        "prepare": "./ship.sh",
    }
    scored.write("package.json", json.dumps({"scripts": scripts}))
    assert scored.asks("cd src && npm run build")
    assert scored.asks("npm run wipe -- ../other")
    assert scored.asks("npm install")
    assert not scored.asks("npm install --ignore-scripts; npm run wipe -- dist; npm run loop")


def test_workspaces_are_followed(scored):
    scored.write("package.json", '{"workspaces": ["apps/*"]}')
    scored.write("apps/web/package.json", '{"name": "@x/web", "scripts": {"go": "vercel --prod"}}')
    scored.write("apps/api/package.json", '{"name": "@x/api", "scripts": {"go": "tsc"}}')
    for command in ("npm run go --workspaces", "pnpm -F @x/web go", "yarn workspace @x/web go", "turbo run go"):
        assert scored.asks(command), command
    assert not scored.asks("npm run go -w apps/api")


def test_a_script_called_deploy_asks_when_it_runs_code_that_cannot_be_seen(scored):
    scored.write("package.json", '{"scripts": {"deploy": "node tools/go.js", "other": "node tools/go.js"}}')
    assert scored.asks("npm run deploy")
    assert not scored.asks("npm run other")


def test_git_aliases_are_expanded(scored):
    scored.write(scored.home / ".gitconfig", '[alias]\n  st = status\n  up = "!f() { git push; }; f"\n')
    assert scored.risk("git st").score == 0
    assert scored.asks("git up")


def test_in_review_mode_scripts_and_links_come_from_the_stage(scored, tmp_path):
    (tmp_path / "ship.sh").write_text("#!/bin/sh\nls\n")
    (tmp_path / "new").symlink_to(scored.other)
    scored.set(stage=tmp_path)
    assert not scored.asks("./ship.sh")
    assert scored.asks("rm new/notes.txt")


@pytest.mark.parametrize(
    "command",
    [
        "echo " + "x" * 2_000_000,
        "a;" * 100_000,
        "( " * 5000 + "ls" + " )" * 5000,
        "$(" * 5000 + "ls" + ")" * 5000,
        "echo " + "{a,b}" * 40,
        "echo {" + "a," * 100_000 + "}",
        "rm " + "a/" * 100_000,
        "x=aa;" + "x=$x$x;" * 60,
        "f() { f a$1; }; f",
        "".join(f"f{n}() {{ f{n + 1}; f{n + 1}; f{n + 1}; }};" for n in range(20)) + "f0",
    ],
    ids=[
        "size",
        "count",
        "subshells",
        "substitutions",
        "braces",
        "choices",
        "path",
        "doubling",
        "recursion",
        "fan-out",
    ],
)
def test_a_command_past_a_limit_asks(scored, command):
    risk = scored.risk(command)
    assert risk.ask
    assert "to check" in risk.reasons[0]


def test_a_long_here_document_is_only_data(scored):
    assert not scored.asks("cat > big.txt <<'E'\n" + "git push (it's\n" * 50_000 + "E")


def test_a_script_that_calls_the_runners_own_command_does_not_recurse(scored):
    scripts = {"test": "bun test src/", "build": "bun build src/a.ts", "postbuild": "git push"}
    scored.write("package.json", json.dumps({"scripts": scripts}))
    assert not scored.asks("bun test; npm test; bun run test a; bun build a.ts")
    assert scored.risk("bun run build").reasons == ("git push sends commits to a remote",)


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        ("mise run lint", False),
        ("mise lint", False),
        ("cd src && mise run -j 2 clean", False),
        ("mise run clean ../other", True),
        ("mise run lint ::: tell", True),
        ("mise r f", True),
        ("mise run 'te*'", True),
        ("mise run -n tell", False),
        ("mise run both", True),
        ("mise run away", True),
        ("mise run docs:make", False),
        ("mise tasks run docs:send", True),
        ("mise run docs:all", True),
        ("mise install", True),
    ],
)
def test_a_mise_task_is_scored_by_what_it_runs(scored, command, asks):
    scored.write("mise.toml", MISE)
    scored.write("mise-tasks/docs/make.sh", "#!/bin/sh\nmkdocs build\n")
    scored.write("mise-tasks/docs/send", "#!/bin/sh\ngit push\n")
    scored.write("mise-tasks/docs/all", '#!/bin/sh\n#MISE depends=["docs:send"]\n')
    assert scored.asks(command) is asks


@pytest.mark.parametrize("command", ["echo 'open", "echo (a)", "if true; then ls", "ls |", "ls; done"])
def test_what_bash_refuses_is_a_syntax_error(scored, command):
    risk = scored.risk(command)
    assert risk.ask
    assert risk.syntax_error.startswith("line ")


@pytest.mark.parametrize("command", ["for a in b; { ls; }", "bash -c 'echo (a)'", "touch made; echo ${}"])
def test_what_is_only_beyond_the_parser_is_no_syntax_error(scored, command, monkeypatch):
    monkeypatch.chdir(scored.root)
    risk = scored.risk(command)
    assert (risk.ask, risk.syntax_error) == (True, "")
    assert not (scored.root / "made").exists()
