"""Paths, addresses and server calls. No address here is ever contacted."""

import pytest

from unstep.core.effects import CallsServer, Fetches, Inert, Reads, Writes


def test_writing_through_a_symlink_names_the_real_file_to_capture(scored):
    risk = scored.risk(Writes(scored.root / "outside/notes.txt"))
    assert (risk.ask, risk.outside, risk.only_outside) == (True, (str(scored.other / "notes.txt"),), True)


def test_a_glob_outside_is_captured_by_its_matches_and_a_new_path_by_its_first_folder(scored):
    assert scored.risk("rm ../other/*.txt").outside == (str(scored.other / "notes.txt"),)
    assert scored.risk("mkdir -p ~/a/b/c").outside == (str(scored.home / "a"),)


@pytest.mark.parametrize(
    "command",
    [
        "rm ../x && git push",
        "./mystery > ../x",
        "sudo rm ../x",
        "cd ../other && git clean -f",
        "gzip ../x",
        "rm ../x $X",
    ],
)
def test_capturing_is_not_promised_to_undo_more_than_it_can(scored, command):
    assert scored.asks(command)
    assert not scored.risk(command).only_outside


def test_uncovered_data_asks_and_an_uncovered_cache_does_not(scored):
    scored.write("data/big.bin", "")
    scored.write("node_modules/a/index.js", "")
    scored.write(".gitignore", "data\nnode_modules\n")
    scored.set(uncovered=("data", "node_modules"))
    for step in ("rm -rf *", "rm data/big.bin", "git clean -fdx", "find . -name '*.bin' -delete", "mv data d"):
        assert scored.asks(step), step
    assert scored.asks(Writes(scored.root / "data/new"))
    assert not scored.asks("rm -rf node_modules src; find . -name '*.pyc' -delete; cat data/big.bin; cp data/big.bin x")


def test_the_agents_own_files_are_guarded(scored):
    assert scored.risk(Writes(scored.store / "x")).score == 4
    assert scored.risk(Writes(scored.root / ".unstep/settings.toml")).score == 3
    assert scored.asks(Reads(scored.store / "keys.json"))
    assert not scored.asks(Reads(scored.store / "scratch/output/step-3.txt"))


def test_credentials_ask_even_behind_a_symlink(scored):
    (scored.root / "key").symlink_to(scored.home / ".ssh/id_ed25519")
    assert scored.asks(Reads(scored.root / "key"))
    assert not scored.asks(Reads(scored.root / ".env"))
    assert not scored.asks(Reads(scored.other / "notes.txt"))


def test_a_home_under_the_temporary_folder_is_not_scratch_space(scored):
    scored.set(env={**scored.scope.env, "TMPDIR": str(scored.home.parent)})
    assert scored.asks(Writes(scored.home / ".bashrc"))
    assert not scored.asks(Writes(scored.home.parent / "note.txt"))


def test_a_folder_that_the_settings_make_writable_does_not_ask(scored):
    scored.set(writable=(scored.other,))
    assert not scored.asks("rm outside/notes.txt")


def test_odd_names_and_a_symlink_loop_are_scored(scored):
    (scored.root / "loop").symlink_to("loop")
    for name in ("loop/x", "a\nb", "-rf", "\udcff", "app/[id]/page.tsx"):
        assert scored.risk(Writes(scored.root / name)).score == 1


@pytest.mark.parametrize(
    "host",
    """localhost a.localhost. 127.1 0x7f000001 2130706433 0.0.0.0 [::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] 224.0.0.1
    192.168.1.1 169.254.0.9 [fe80::1] wiki db.internal example.com@10.0.0.1""".split(),  # noqa: SIM905
)
def test_fetching_a_private_address_asks(scored, host):
    assert scored.asks(Fetches(f"http://{host}/x"))


def test_a_public_named_or_own_address_does_not_ask(scored):
    scored.set(named_hosts=frozenset({"localhost:3000", "wiki"}), own_ports=lambda: {5173})
    for url in ("https://example.com", "http://127.0.0.1:3000", "http://WIKI:81/", "http://localhost:5173"):
        risk = scored.risk(Fetches(url))
        assert (risk.ask, risk.network) == (False, True), url
    assert scored.asks(Fetches("http://localhost:3001"))


def test_a_request_to_a_job_of_the_session_needs_neither_approval_nor_network(scored):
    scored.set(own_ports=lambda: {3000})
    risk = scored.risk("curl -d a=1 localhost:3000/items")
    assert (risk.ask, risk.network) == (False, False)
    assert scored.asks("curl -d a=1 localhost:3001/items")


def test_a_program_that_sends_to_a_port_of_unknown_owner_is_no_local_client(scored):
    command = "node server.js & curl localhost:3000; curl -X DELETE localhost:9200/products"
    assert [(client.program, client.local) for client in scored.risk(command).clients] == [("curl", False)]


def test_a_server_tool_asks_unless_it_is_read_only(scored):
    assert scored.risk(CallsServer("files", "write", False)).allow_rules == ("mcp(files/write)",)
    assert scored.risk(CallsServer("files", "read", True)).score == 0
    assert scored.risk(Inert()).score == 0
