"""A program that follows the last release's manual and notebooks keeps working.

names.json lists the names that those show, with their parameters. flags.json lists every flag.
"""

import dataclasses
import json
import pkgutil
from pathlib import Path

import pytest

import cutline
from tests.released import surface

LAST = "1284a8c"
ROOT = Path(__file__).parents[2]


def released(release, listing):
    return json.loads((Path(__file__).parent / release / f"{listing}.json").read_text())


def takes_the_old_calls(old, new):
    """Positional parameters keep their places, all keep their names, and no more are required."""
    (old_order, old_names, old_required), (order, names, required) = parsed(old), parsed(new)
    return (
        order[: len(old_order)] == old_order
        and (old_names <= names or ("**" in names and set(old_order) <= names))
        and required <= old_required
    )


def parsed(parameters):
    """The positional parameters in order, all the names, and those that have no default."""
    each = ["**" if p.startswith("**") else p for p in parameters.split(", ") if p not in ("", "/")]
    star = next((n for n, p in enumerate(each) if p.startswith("*")), len(each))
    names = [p.rstrip("=") for p in each]
    return names[:star], set(names) - {"*"}, {p for p in each if p[0] != "*" and p[-1] != "="}


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("a, b=, d=, *, c=, e=", True),
        ("a=, b=, c=", True),
        ("b=, a=, *, c=", False),
        ("a, b, *, c=", False),
        ("a, b=, *, d=", False),
        ("a, *, b=, c=", False),
    ],
)
def test_a_change_of_parameters_is_judged_by_the_old_calls(new, fits):
    assert takes_the_old_calls("a, b=, *, c=", new) == fits


@pytest.mark.parametrize(("name", "old"), released(LAST, "names").items())
def test_a_documented_name_is_there_and_takes_the_old_calls(name, old):
    value = pkgutil.resolve_name(name)
    assert old is None or takes_the_old_calls(old, surface.parameters(value))


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (cutline.Moment, "video start end caption score fits matched quote time scene video_id"),
        (cutline.Moment, "confidence original"),
        (cutline.IndexReport, "added recognised updated unchanged removed away failed left_out"),
        (cutline.IndexReport, "passed_over"),
        (cutline.Timeline, "caption segments"),
    ],
)
def test_results_have_their_documented_fields(kind, fields):
    known = {*dir(kind), *(field.name for field in dataclasses.fields(kind))}
    assert set(fields.split()) <= known


def test_every_flag_takes_what_it_took():
    today, old = surface.flags(), released(LAST, "flags")
    assert old.keys() <= today.keys()
    for flag, (values, required, choices) in old.items():
        new_values, new_required, new_choices = today[flag]
        assert new_values in {None: (None, "?", "+", "*"), "+": ("+", "*")}.get(values, [values])
        assert new_required <= required, flag
        assert not new_choices or set(choices or ["anything"]) <= set(new_choices), flag
    commands = {flag.split()[0] for flag in old}
    added = today.keys() - old.keys()
    assert not [flag for flag in added if today[flag][1] and flag.split()[0] in commands]


@pytest.mark.parametrize("release", ["e770a79", "8590f1e"])
def test_an_export_takes_the_same_inputs_and_gives_the_old_outputs(job, release):
    today, old = surface.signatures(job() / "export/1"), released(release, "signatures")
    assert {name: today.get(name) for name in old} == old
    new_inputs = {name.split()[0] for name in today.keys() - old.keys() if " inputs " in name}
    assert new_inputs.isdisjoint(name.split()[0] for name in old)
