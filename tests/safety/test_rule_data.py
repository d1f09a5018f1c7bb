"""The rule data is read lazily, so a mistake in it would otherwise show only when someone uses that program."""

import tomllib
from collections import Counter

from unstep.safety.risk.programs.rules import LEVELS, rule_for, sources

KEYS = """default why because valued output folder script dry graver exact wraps dashes joins reads pattern writes
siblings opaque prints subject generated handler code files lists password statements consoles copies modules in_place
checks inspects skips network local service hosts_code fetchers single_dash environments machine_only
own_service homes"""
PROGRAMS = [program for programs, _ in sources() for program in programs if program != "(words)"]


def test_no_program_has_two_rules():
    assert [program for program, count in Counter(PROGRAMS).items() if count > 1] == []


def test_every_table_uses_known_keys_and_levels():
    for programs, text in sources():
        (table,) = tomllib.loads(text).values()
        if programs != ["(words)"]:
            assert set(table) <= {*KEYS.split(), *LEVELS}, programs
            assert table.get("default", "run").removeprefix("tasks-") in {*LEVELS, "verbs"}, programs


def test_every_program_scores_with_odd_arguments(scored):
    for program in PROGRAMS:
        for arguments in ("", "''", "-", "-- -x", "run", "exec -c", "a b $X"):
            assert 0 <= scored.risk(f"{program} {arguments}").score <= 4


def test_a_version_or_an_extension_does_not_hide_a_program():
    assert rule_for("python3.12") is rule_for("python")
    assert rule_for("git.exe") is rule_for("git")
    assert rule_for("vercel@latest") is rule_for("vercel")
