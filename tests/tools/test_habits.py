import json

import pytest

from tests.tools.desk import TOOLS
from unstep.agent.todos import todo_tool
from unstep.core.errors import ToolError
from unstep.core.messages import ToolCall
from unstep.tools.ask_user import ask_tool
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.job_tool import JobTool
from unstep.tools.toolbox import Toolbox

TOOLBOX = Toolbox([*TOOLS, Bash, JobTool, todo_tool(print), ask_tool(None)])
PATCH = "*** Begin Patch\n*** Add File: a\n+$HOME `x`\n*** End Patch\n"
PLAN = {"todos": ({"text": "a", "status": "doing"}, {"text": "b", "status": "done"})}


def parse(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return TOOLBOX.parse(ToolCall(id="1", name=name, arguments=text))


@pytest.mark.parametrize(
    ("name", "arguments", "tool", "meant"),
    [
        ("exec_command", {"cmd": "ls", "workdir": "src", "yield_time_ms": 1000, "max_output_tokens": 9, "login": False},
         "bash", {"command": "ls", "workdir": "src"}),
        ("exec_command", {"cmd": "x", "tty": True, "shell": "/bin/bash", "sandbox_permissions": "require_escalated"},
         "bash", {"command": "x", "background": True, "unsandboxed": True}),
        ("shell", {"command": ["bash", "-lc", "a | b"], "timeout_ms": 2000},
         "bash", {"command": "a | b", "timeout": 2}),
        ("shell", {"command": ["rm", "a b"]}, "bash", {"command": "rm 'a b'"}),
        ("execute_bash", {"command": "ls", "is_input": "false", "security_risk": "LOW"}, "bash", {"command": "ls"}),
        ("write_stdin", {"session_id": 2, "chars": "y\n", "yield_time_ms": 500},
         "job", {"id": 2, "input": "y\n", "wait": 0.5}),
        ("TaskOutput", {"task_id": "1", "block": True, "timeout": 9}, "job", {"id": 1, "until": "exit", "wait": 9}),
        ("KillShell", {"shell_id": "1"}, "job", {"id": 1, "stop": True}),
        ("apply_patch", PATCH, "apply_patch", {"input": PATCH}),
        ("apply_patch", json.dumps(PATCH), "apply_patch", {"input": PATCH}),
        ("apply_patch", {"patch": PATCH}, "apply_patch", {"input": PATCH}),
        ("shell", {"command": ["apply_patch", PATCH]}, "apply_patch", {"input": PATCH}),
        ("bash", {"command": f"apply_patch <<'EOF'\n{PATCH}EOF\n"}, "apply_patch", {"input": PATCH}),
        ("bash", {"command": f"cat <<P | apply_patch\n{PATCH}P"}, "apply_patch", {"input": PATCH}),
        ("bash", {"command": f'cd "a b" && applypatch << "P"\n{PATCH}P'},
         "apply_patch", {"input": PATCH, "workdir": "a b"}),
        ("bash", {"command": (doc := f"cat > doc <<'X'\napply_patch <<P\n{PATCH}P\nX")}, "bash", {"command": doc}),
        ("read_file", {"path": "f", "start_line": 3, "end_line": "5"}, "read", {"path": "f", "offset": 3, "limit": 3}),
        ("read", {"path": "f", "lines": "3-5"}, "read", {"path": "f", "offset": 3, "limit": 3}),
        ("read", {"path": "f", "end_line": 5}, "read", {"path": "f", "limit": 5}),
        ("LS", {}, "read", {"path": "."}),
        ("str_replace_editor", {"command": "view", "path": "f", "view_range": [3, -1], "old_str": ""},
         "read", {"path": "f", "offset": 3}),
        ("str_replace_editor", {"command": "create", "path": "f", "file_text": ""},
         "write", {"path": "f", "content": ""}),
        ("str_replace_based_edit_tool", {"command": "str_replace", "path": "f", "old_str": "a"},
         "edit", {"path": "f", "old_text": "a", "new_text": ""}),
        ("str_replace_editor", {"command": "insert", "path": "f", "insert_line": 0, "new_str": "a"},
         "insert", {"path": "f", "insert_line": 0, "new_text": "a"}),
        ("MultiEdit", {"file_path": "f", "edits": [{"old_string": "a", "new_string": ""}]},
         "edit", {"path": "f", "edits": ({"old_text": "a", "new_text": ""},)}),
        ("WebFetch", {"url": "https://a.invalid", "prompt": "why?"}, "fetch", {"url": "https://a.invalid"}),
        ("TodoWrite", {"todos": [{"content": "a", "status": "in_progress", "activeForm": "A"},
                                 {"content": "b", "status": "completed"}, {"content": "c", "status": "cancelled"}]},
         "todo", PLAN),
        ("update_plan", {"explanation": "x", "plan": [{"step": "a", "status": "in_progress"},
                                                      {"step": "b", "status": "completed"}]}, "todo", PLAN),
        ("AskUserQuestion", {"questions": [{"question": "Q", "header": "h", "multiSelect": True,
                                            "options": [{"label": "a", "description": "b"}]}]},
         "ask_user", {"question": "Q", "options": ("a: b",), "multiple": True}),
    ],
)  # fmt: skip
def test_another_agents_call_is_understood(name, arguments, tool, meant):
    parsed = parse(name, arguments)
    assert (parsed.name, parsed.model_dump(exclude_defaults=True)) == (tool, meant)


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("bash", {"command": f"apply_patch <<P\n{PATCH}P\npytest"}, "a call of its own"),
        ("execute_bash", {"command": "y", "is_input": "true"}, "is not an argument"),
        ("exec_command", {"cmd": "x", "shell": "pwsh"}, "shell is not an argument"),
        ("bash", {"command": "a", "cmd": "b"}, "cmd is not an argument"),
        ("str_replace_editor", {"command": "undo_edit", "path": "f"}, "Call undo"),
        ("read", {"path": "f", "view_range": [5, 2]}, "before it starts"),
        ("read", {"path": "f", "lines": "the top"}, "lines is not an argument"),
        ("edit", {"path": "f", "old_text": "a"}, "new_text is missing"),
        ("edit", {"path": "f", "edits": [{"old_text": "a", "new_text": "b", "path": "g"}]}, "edits.0.path"),
        ("TodoWrite", {"merge": True, "todos": []}, "merge is not an argument"),
    ],
)
def test_a_call_with_no_one_meaning_is_refused(name, arguments, said):
    with pytest.raises(ToolError, match=said):
        parse(name, arguments)


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "two", "-A": 1, "-n": True, "type": "py"}, "a.py:2:two\na.py-3-three"),
        ({"pattern": "two", "-B": 1, "type": "rust"}, "b.rs-1-one\nb.rs:2:two"),
        ({"pattern": "o", "output_mode": "count"}, "a.py:2\nb.rs:2\n[4 matches in 2 files.]"),
        ({"pattern": "o", "output_mode": "files_with_matches", "offset": 1}, "b.rs"),
        ({"pattern": "o.*?e\\n", "multiline": True, "path": "a.py"},
         "a.py:1:one\na.py:2:two\na.py:3:three\n[2 matches in 1 file.]"),
        ({"pattern": "t.o", "literal": True}, "No matches."),
        ({"pattern": "hr.", "-o": True}, "a.py:3:hre"),
        ({"pattern": "o", "head_limit": 1},
         "a.py:1:one\n[4 matches in 2 files. More matches follow: narrow the search, or set files_only.]"),
    ],
)  # fmt: skip
async def test_grep_takes_the_usual_options(desk, arguments, found):
    desk.put("a.py", "one\r\ntwo\r\nthree\r\n")
    desk.put("b.rs", "one\ntwo\n")
    assert await desk.call("Grep", **arguments) == found
