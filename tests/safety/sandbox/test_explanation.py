"""What a sandbox with no listener makes of a command's output."""

from pathlib import Path

import pytest

from unstep.safety.sandbox.explanation import from_output
from unstep.safety.sandbox.policy import Policy


def explain(output, **policy):
    return " ".join(from_output(Policy(Path("/project"), **policy), output)).strip()


@pytest.mark.parametrize(
    "output",
    ["curl: (6) Could not resolve host: x", "npm error code EAI_AGAIN", "Cannot connect to the Docker daemon"],
)
def test_a_network_failure_is_put_down_to_the_sandbox_only_when_offline(output):
    assert "no network" in explain(output) and "`unsandboxed`" in explain(output)
    assert explain(output, network=True) == explain(output, approved=True) == ""


def test_an_ordinary_failure_is_not_put_down_to_the_sandbox():
    assert explain("FAILED test_a.py::test_b - assert 1 == 2\nbash: ./x.sh: Permission denied") == ""


def test_plan_mode_offers_no_way_out():
    said = explain("touch: Read-only file system", write_project=False)
    assert "plan mode" in said and "unsandboxed" not in said
