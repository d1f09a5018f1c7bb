"""Allow, ask and deny rules, and the kinds that "always" saves."""

import pytest

from unstep.core.effects import CallsServer, Fetches, Reads, Runs, Writes
from unstep.safety.risk.permissions import rule_problem


def unconfined(scored, command):
    return scored.risk(Runs(command, scored.root, unconfined=True))


@pytest.mark.parametrize(
    ("first", "same", "graver"),
    [
        ("git push", "git commit -am x && git push -u origin HEAD | tail", "git push -f"),
        ("git push", "./ship.sh", "git push origin +main"),
        ("git push", "cd src && git push", "git push origin :main"),
        ("git push", "git push", "git push && rm -rf ../other"),
        ("git push", "git push", "./mystery && git push"),
        ("git push", "git push", "sudo git push"),
        ("git push", "git push", "git push > ~/log"),
        ("python -m pytest a && git push", "python -m pytest b && git push", "python -m twine upload a"),
        ("npm test && git push", "npm test; git push", "echo 'a()' | node; git push"),
        ("docker compose up -d", "docker compose up", "docker compose down"),
        ("kubectl delete pod a", "kubectl delete pod b", "kubectl delete namespace b"),
        ("prisma migrate deploy", "prisma migrate deploy --schema a", "prisma migrate reset"),
        ("heroku run ls", "heroku run ls", "heroku run rm -rf /app"),
        ("vercel deploy", "vercel deploy --yes", "vercel deploy --prod"),
        ("curl -d a https://example.com/a", "curl -d b https://example.com/b", "curl -d a https://example.org"),
        ("psql -c 'DELETE FROM a'", "psql -c 'DELETE FROM a'", "psql -c 'DROP TABLE a'"),
        ("npm install && git push", "git push", "npm install -g x"),
    ],
)
def test_always_covers_the_same_kind_and_nothing_graver(scored, first, same, graver):
    scored.rules(allow=scored.risk(first).allow_rules)
    assert scored.risk(same).allowed
    assert not scored.asks(same)
    assert scored.asks(graver)


def test_always_is_not_offered_for_the_whole_home_folder(scored):
    risk = scored.risk("cd ~ && npm install")
    assert (risk.ask, risk.allow_rules) == (True, ())


def test_a_secret_from_the_environment_is_not_saved_or_shown(scored):
    scored.set(env={**scored.scope.env, "URL": "postgres://me:hunter2@db/app", "TOKEN": "hunter2hunter2"})
    for command in ('psql "$URL" -c "DROP TABLE a"', 'curl -u "$TOKEN" -d a example.com', "cargo login $TOKEN"):
        assert "hunter2" not in repr(scored.risk(command))


def test_a_wildcard_allows_further_words_but_never_a_catastrophe(scored):
    scored.rules(allow=("git push *", "rm *", "npm run release"))
    assert not scored.asks("git push --force; rm ../other/notes.txt; npm run release")
    assert scored.asks("git push $(npm publish)")
    assert scored.asks("rm -rf ~")


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "git -C src push -n",
        "env A=1 bash -c '/usr/bin/git push'",
        "./ship.sh",
        "ssh a git push",
        "git push; '",
    ],
)
def test_deny_wins_and_is_seen_through_wrappers(scored, command):
    scored.rules(allow=("git *", "*"), deny=("git push",))
    risk = scored.risk(command)
    assert (risk.denied, risk.allowed, risk.allow_rules) == (True, False, ())


def test_deny_goes_by_commands_and_not_by_mentions(scored):
    scored.rules(deny=("git push", "rm -rf", "git reset --hard"))
    assert not scored.risk("git stash push; echo git push; git commit -m push; rm -r a; git reset").denied
    assert scored.risk("rm -f a -r").denied
    assert scored.risk("git reset HEAD~ --hard").denied


def test_a_denied_kind_is_caught_however_it_is_spelled(scored):
    scored.rules(deny=("git push --force",))
    assert scored.risk("git push origin +main").denied
    assert not scored.risk("git push").denied


def test_an_ask_rule_beats_allow_and_leaves_the_score_alone(scored):
    scored.rules(allow=("git commit *",), ask=("Bash(git commit:*)",))
    risk = scored.risk("git commit -m x")
    assert (risk.ask, risk.score, risk.allow_rules) == (True, 1, ())


def test_path_rules_hold_for_tools_and_commands_alike(scored):
    scored.rules(deny=("read(.env)", "write(src/gen/**)"), allow=("write(../other)",))
    for step in (Reads(scored.root / "src/.env"), "cat .env", Writes(scored.root / "src/gen/a"), "rm -r src"):
        assert scored.risk(step).denied, step
    assert not scored.risk("cat .env.example; rm -r docs; touch src/a").denied
    assert not scored.asks("rm outside/notes.txt")
    assert scored.asks(Writes(scored.home / "work/another/x"))


def test_hosts_and_server_tools_have_rules(scored):
    scored.rules(allow=("fetch(localhost:3000)", "mcp(github/create_*)"), deny=("fetch(*.example.org)", "mcp(bank)"))
    assert not scored.asks(Fetches("http://localhost:3000/"))
    assert scored.asks(Fetches("http://localhost:3001/"))
    assert scored.risk("curl https://a.example.org:8443/x").denied
    assert not scored.asks(CallsServer("github", "create_issue", False))
    assert scored.asks(CallsServer("github", "delete_repo", False))
    assert scored.risk(CallsServer("bank", "balance", True)).denied


def test_leaving_the_sandbox_needs_a_rule_of_its_own(scored):
    scored.rules(allow=("pytest *",))
    assert unconfined(scored, "pytest").ask
    scored.rules(allow=(*unconfined(scored, "ls | wc").allow_rules, "unsandboxed(pytest *)"))
    assert unconfined(scored, "pytest -x").allowed
    assert unconfined(scored, "ls | wc").allowed
    assert unconfined(scored, "pytest -x; ./mystery").ask


def test_a_malformed_rule_is_named_and_matches_nothing(scored):
    scored.rules(allow=("read()", "nope(x)", "git 'push"))
    assert scored.asks("git push")
    assert "nope(x)" in rule_problem("nope(x)")
    assert rule_problem("git push") == ""


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("pytest tests/a.py 2>&1 | tail -20", "pytest"),
        ("cd src && A=1 timeout 60 uv run pytest -k a | grep -v b | tail -8", "pytest"),
        ("mkdir -p out; python -m pytest > out/log", "pytest"),
        ("bash -c 'go test -count=1 ./...'", "go test"),
        ("npm run lint -- --quiet", "npm run lint"),
        ("npx playwright test a.spec.ts", "playwright test"),
        ("make test | head", "make test"),
        ("python manage.py test app", "python manage.py test"),
        ("cargo +nightly test | python3 -m json.tool", "cargo test"),
        ("bun test src", "bun test"),
        ("./mystery serve --port 1", "./mystery serve"),
        ("git -C src add -A", "git add"),
        ("find . -name '*.py' -exec pytest {} +", "pytest"),
        ("flock lock -c pytest", "pytest"),
        ("source /opt/env.sh", "source /opt/env.sh"),
        ("echo start; docker ps | tail -3", "docker ps"),
        ("PATH=bin pytest", "PATH=bin pytest"),
    ],
)
def test_leaving_the_sandbox_is_remembered_by_program_and_subcommand(scored, command, kind):
    assert unconfined(scored, command).allow_rules == (f"unsandboxed({kind})",)
    scored.rules(allow=(f"unsandboxed({kind})",))
    assert unconfined(scored, command).allowed
    for more in ("./another", "git push", "rm ~/notes.txt", "python -c 'a()'", "uv run ./another"):
        assert unconfined(scored, f"{command}; {more}").ask, more


def test_rules_that_name_a_whole_command_keep_matching(scored):
    scored.rules(allow=("unsandboxed(pytest -x | tail -20)", "gh api -X DELETE repos/a/b", "psql app", "mise use"))
    assert unconfined(scored, "pytest -x | tail -20").allowed
    assert not scored.asks("gh api -X DELETE repos/a/b; psql app < list.txt; mise use -g go")


@pytest.mark.parametrize(
    "command",
    [
        "python - <<E\nrequests.post(url)\nE",
        "python",
        "cat a.js | node",
        "bun run - < a.ts",
        "bash",
        "bash -s < missing.sh",
        "psql app <<E\ndrop table a\nE",
        "psql app",
        "ssh host <<E\nrm a\nE",
        "ssh host bash -s < ship.sh",
        "docker exec -i db psql < a.sql",
        "python manage.py shell",
        "echo 'a()' > /tmp/a.py; python /tmp/a.py",
    ],
)
def test_always_is_never_offered_for_any_script_at_all(scored, command):
    assert unconfined(scored, command).allow_rules == ()
    assert scored.risk(f"{command}\ngit push").allow_rules == ()


def test_a_request_to_the_forge_is_remembered_by_method_and_route(scored):
    route = scored.risk("gh api /repos/a/b/issues/12/comments -f body=x | jq .id").allow_rules
    mutation = scored.risk("gh api graphql -f query='mutation { addStar(input: {}) { id } }'").allow_rules
    assert route + mutation == ("gh api POST repos/a/b/issues/{id}/comments", "gh api POST graphql addStar")
    scored.rules(allow=route + mutation)
    assert not scored.asks("gh api -X POST repos/a/b/issues/13/comments -f body=y")
    assert scored.asks("gh api -X DELETE repos/a/b/issues/13/comments")
    assert scored.asks("gh api graphql -f query='mutation { deleteRef(input: {}) { id } }'")
