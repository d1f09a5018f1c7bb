import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from unstep.config.loading import load_settings, save_user_settings
from unstep.config.records import remember, remembered_rules
from unstep.config.settings import Settings
from unstep.config.sources import user_settings_path
from unstep.config.trust import distrust, trust
from unstep.core.errors import SettingsError
from unstep.system.identity import project_folder

PROJECT = ".unstep/settings.toml"
CAUTIOUS = 'mode = "ask"\nmax_steps = 50\n[permissions]\ndeny = ["one"]\n'


def test_with_no_files_the_defaults_hold_and_nothing_is_written(root, home):
    assert load_settings(root).settings.model_dump() == Settings().model_dump()
    assert os.listdir(home) == [".gitconfig"]


def test_the_project_overrides_values_and_adds_to_lists(root, put):
    put(
        user_settings_path(),
        f'model = "a/b"\n{CAUTIOUS}[snapshots]\nkeep_days = 5\n[mcpServers.s]\nurl = "http://s.test"',
    )
    put(
        PROJECT, 'model = "c/d"\npermissions.deny = ["two", "one"]\nsnapshots.max_files = 9\nmcpServers.s.command = "s"'
    )
    trust(root)
    settings = load_settings(root).settings
    assert (settings.model, settings.mode, settings.permissions.deny) == ("c/d", "ask", ("one", "two"))
    assert (settings.snapshots.keep_days, settings.snapshots.max_files) == (5, 9)
    assert (settings.mcp_servers["s"].command, settings.mcp_servers["s"].url) == ("s", None)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('modle = "x"', "there is no setting modle. Did you mean model?"),
        ("[snapshots]\nkeepdays = 1", "snapshots.keepdays. Did you mean keep_days?"),
        ('[[hooks.after_step]]\ncomand = "x"', "hooks.after_step[0].comand. Did you mean command?"),
        ('[mcpServers.db]\ncomand = "x"', "mcpServers.db.comand. Did you mean command?"),
        ("[mcpServers.db]", "mcpServers.db needs either a command or a url"),
        ('[sandbox]\nmodel = "x"', "model belongs at the top"),
        ('allow = ["x"]', "allow belongs under [permissions]"),
        ('mode = "Plan"', 'Did you mean "plan"?'),
        ('permissions.deny = "x"', "permissions.deny should be a list"),
        ("max_steps = 0", "max_steps should be greater than 0"),
        ("max_cost = inf", "max_cost should be a finite number"),
        ("snapshots.keep_days = inf", "snapshots.keep_days should be a finite number"),
        ('[[hooks.turn_end]]\ncommand = " "', "hooks.turn_end[0].command is empty"),
        ('api_key = "x"', "UNSTEP_API_KEY"),
        ("version = 2\nnew = 1", "newer Unstep"),
        ("\nmodel = “x”", "line 2, column 9). Use straight quotes"),
        ('model\xa0= "x"', "U+00A0"),
        ('sandbox.writable = ["C:\\Users"]', "single quotes"),
        ("\0\1\2", "it is binary"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(root, put, text, said):
    path = put(PROJECT, text)
    with pytest.raises(SettingsError) as caught:
        load_settings(root)
    assert str(path) in str(caught.value)
    assert said in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_settings_are_read_however_they_were_saved(root, put, encoding, ending):
    put(user_settings_path(), f'# mine{ending}model = "café"{ending}'.encode(encoding))
    assert load_settings(root).settings.model == "café"


@pytest.mark.parametrize(
    "line",
    [
        'model = "other/model"',
        'base_url = "http://elsewhere.test"',
        'mode = "auto"',
        "max_steps = 51",
        'permissions.allow = ["git push"]',
        'sandbox.backend = "off"',
        'sandbox.writable = ["~"]',
        "snapshots.max_file_mb = 1.0",
        "snapshots.keep_days = 0.0",
        'hooks.turn_end = [{command = "make"}]',
        'mcpServers.s.command = "make"',
    ],
)
def test_an_untrusted_project_cannot_loosen_anything(root, put, line):
    put(user_settings_path(), CAUTIOUS)
    mine = load_settings(root).settings
    put(PROJECT, line)
    loaded = load_settings(root)
    assert loaded.settings.model_dump() == mine.model_dump()
    assert len(loaded.withheld) == 1
    trust(root)
    assert load_settings(root).settings.model_dump() != mine.model_dump()
    assert not load_settings(root).withheld


def test_a_rule_pasted_from_a_web_page_still_matches(root, put):
    put(PROJECT, 'permissions.deny = [" git\xa0push"]')
    assert load_settings(root).settings.permissions.deny == ("git push",)


def test_an_untrusted_project_can_tighten(root, put):
    put(user_settings_path(), CAUTIOUS)
    put(PROJECT, 'version = 1\nmode = "plan"\nmax_steps = 5\nmax_cost = 1\npermissions = {deny = ["two"], allow = []}')
    settings, withheld, *_ = load_settings(root)
    assert (settings.mode, settings.max_steps, settings.max_cost, withheld) == ("plan", 5, 1, ())
    assert settings.permissions.deny == ("one", "two")


def test_trust_holds_for_what_was_trusted_and_only_there(root, put, tmp_path):
    put(PROJECT, 'model = "a/b"')
    trust(root)
    put(PROJECT, '# a comment\r\nmodel="a/b"')
    assert not load_settings(root).withheld
    put(tmp_path / "clone" / PROJECT, 'model = "a/b"')
    assert load_settings(tmp_path / "clone").withheld == (("model", 'model = "a/b"'),)
    put(".mcp.json", json.dumps({"mcpServers": {"s": {"command": "run", "args": ["a b\x1b"], "env": {"A": "1"}}}}))
    assert load_settings(root).withheld == (("mcp_servers", 'MCP server s: run \'a b\\x1b\', env = {"A": "1"}'),)
    put(PROJECT, 'model = "a/c"')
    assert load_settings(root).settings.model is None
    trust(root)
    distrust(root)
    assert len(load_settings(root).withheld) == 2


@pytest.mark.parametrize("key", ["mcpServers", "servers"])
def test_mcp_json_is_read_as_other_programs_write_it(root, put, key):
    servers = """{
        "a": {"type": "stdio", "command": "a", "env": {"PORT": 80}, "autoApprove": [], "odd": 1, "cwd": null,}, // mine
        "b": {"serverUrl": "http://b.test/*,]*/", "enabled": false},
        "broken": {"args": []}
    }"""
    put(".mcp.json", f'{{"{key}": {servers}}}'.encode("utf-8-sig"))
    trust(root)
    loaded = load_settings(root)
    a, b = loaded.settings.mcp_servers.values()
    assert (a.env, b.url, b.disabled) == ({"PORT": "80"}, "http://b.test/*,]*/", True)
    assert "broken needs either a command or a url" in loaded.warnings[0]


@pytest.mark.parametrize("text", ["{", "[]", '{"mcpServers": 3}', '{"mcpServers": {"a": 3}}'])
def test_a_broken_mcp_json_is_only_a_warning(root, put, text):
    path = put(".mcp.json", text)
    assert str(path) in load_settings(root).warnings[0]


def test_settings_that_are_a_pipe_do_not_hang(root):
    os.mkfifo(root / ".mcp.json")
    assert "not a regular file" in load_settings(root).warnings[0]


def test_saving_keeps_comments_tables_and_a_symlink(root, put, home):
    real = put(
        home / "dotfiles/unstep.toml", '# mine\nbase_url = "x"\nmode = "ask" # why\n\n[sandbox]\nbackend = "off"\n'
    )
    user_settings_path().parent.mkdir(parents=True)
    user_settings_path().symlink_to(real)
    save_user_settings(model="a/b", base_url=None, mode="plan")
    assert real.read_text() == '# mine\nmode = "plan" # why\nmodel = "a/b"\n\n[sandbox]\nbackend = "off"\n'
    with pytest.raises(SettingsError):
        save_user_settings(mode="reckless")
    assert load_settings(root).settings.mode == "plan"


def test_rules_remembered_at_the_same_time_all_stay(root):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rule: remember(root, [rule, "same"]), "abcd"))
    assert sorted(remembered_rules(root)) == ["a", "b", "c", "d", "same"]
    assert not os.listdir(root)


def test_a_damaged_record_is_empty_and_a_newer_one_is_refused(root, put):
    put(project_folder(root) / "allowed.json", "{")
    assert remembered_rules(root) == ()
    put(project_folder(root) / "allowed.json", '{"version": 2}')
    with pytest.raises(SettingsError, match="newer"):
        remembered_rules(root)
