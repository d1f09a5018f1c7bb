"""Allow, ask and deny rules, and the kinds that "always" saves."""

import pytest

from unstep.core.effects import CallsServer, Fetches, Reads, Runs, Writes
from unstep.safety.risk.permissions import rule_problem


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
    def unconfined(command):
        return scored.risk(Runs(command, scored.root, unconfined=True))

    scored.rules(allow=("pytest *",))
    assert unconfined("pytest").ask
    scored.rules(allow=(*unconfined("ls | wc").allow_rules, "unsandboxed(pytest *)"))
    assert unconfined("pytest -x").allowed
    assert unconfined("ls | wc").allowed
    assert unconfined("pytest -x; ./mystery").ask


def test_a_malformed_rule_is_named_and_matches_nothing(scored):
    scored.rules(allow=("read()", "nope(x)", "git 'push"))
    assert scored.asks("git push")
    assert "nope(x)" in rule_problem("nope(x)")
    assert rule_problem("git push") == ""
