"""Which programs of a command may connect without a question. Nothing here connects."""

import pytest


@pytest.mark.parametrize(
    ("command", "remote", "local"),
    [
        ("curl https://example.com | jq .", "curl", ""),
        ("curl https://example.com; curl localhost:3000", "", "curl"),
        ("node server.js & curl localhost:3000", "", "curl"),
        ("git fetch && pytest", "", "git"),
        ("git clone https://example.com/a.git", "", "git"),
        ("psql -c 'select 1'; redis-cli get a; docker ps", "", "psql redis-cli docker"),
        ("nc -z localhost 5432", "", "nc"),
        ("uv run pytest; go test ./...; npx jest", "uv go npx", ""),
        (".venv/bin/python -m pip install -i http://localhost:3141 x", "pip", ""),
        ("npm view react; cargo build; mvn test; ./gradlew test; bun install", "npm cargo mvn gradlew bun", ""),
        ("tox", "tox pip uv", ""),
        ("pytest; python app.py; git status; npm test", "", ""),
        ("python manage.py shell -c 'print(1)'; python manage.py showmigrations; alembic current", "", ""),
        ("bun test; bun app.ts; deno run app.ts; deno test; mix test", "", ""),
        ("python -c 'import httpx; httpx.get(\"https://example.com\")'", "", ""),
        ("./curl https://example.com", "", ""),
        ("curl -d a example.com; psql -c 'drop table a'; git push", "", ""),
        ("ssh host curl localhost", "", "ssh"),
    ],
)
def test_only_programs_that_read_or_download_are_clients(scored, command, remote, local):
    clients = scored.risk(command).clients
    assert [client.program for client in clients if not client.local] == remote.split()
    assert [client.program for client in clients if client.local] == local.split()
