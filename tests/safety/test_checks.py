from unstep.safety.risk.checks import verdict
from unstep.safety.risk.findings import ScoringContext

CHECKS = """pytest -q; python -m pytest tests; uv run pytest; timeout 60 .venv/bin/pytest; python -m unittest; tox
npm test; npm run build; pnpm test:unit; npx tsc --noEmit; npx vite build; cargo test; cargo build --release; make
go test ./...; make check; sh test.sh; ./run_tests.sh; python test_app.py; ./gradlew build; mvn verify; gcc main.c
ruff check .; npm run ci; cmake --build out; dotnet test; python manage.py test; bundle exec rspec; node --test"""
OTHERS = """ls tests; test -f build; mkdir build; cat test.sh; grep -r test .; git check-ignore a; git checkout test
pytest --version; pip install pytest; python app.py; python -c 'import test'; make clean; npm run ship; npx vite
rm -rf build; echo pytest; uvicorn app; sed -i s/a/b/ test.py; cargo add test; npm run dev; npm install; cd tests"""
SCRIPTS = '{"scripts": {"ci": "jest", "ship": "npm run build && npm publish", "prepare": "tsc", "dev": "vite"}}'


def test_which_commands_run_tests_or_a_build(tmp_path):
    (tmp_path / "package.json").write_text(SCRIPTS)
    scope = ScoringContext(tmp_path, {"HOME": str(tmp_path.parent)})

    for commands, expected in ((CHECKS, True), (OTHERS, False)):
        for command in commands.replace("\n", "; ").split("; "):
            assert (verdict(command, tmp_path, scope, 0, "") is not None) == expected, command


def test_an_exit_status_counts_only_when_it_is_the_tests_own(tmp_path):
    scope = ScoringContext(tmp_path, {})
    cases = {
        ("FAST=1 pytest -q 2>&1", 1, ""): ("FAST=1 pytest -q", False),
        ("sed -i s/a/b/ x.py\nmypy && pytest && echo ok", 0, ""): ("mypy && pytest", True),
        ("pytest 2>&1 | tail -3", 0, "2 failed, 9 passed"): ("pytest", False),
        ("pytest | grep -c FAILED", 1, "0"): None,
        ("go test ./... || true", 0, "ok  \tapp\t0.1s"): ("go test ./...", True),
        ("pytest; echo $?", 0, "1"): None,
        ("pytest && ls missing", 2, "9 passed"): ("pytest", True),
        ("pytest &", 0, ""): None,
    }
    for (command, status, output), expected in cases.items():
        found = verdict(command, tmp_path, scope, status, output)
        assert (found and (found.command, found.passed)) == expected, command
    assert verdict("cd api; . v/activate && tox", tmp_path, scope, 0, "") == (
        "tox",
        ". v/activate",
        tmp_path / "api",
        True,
    )
