"""A name in the config, or in a session.toml, that misses its data."""

import pytest

from edgefirst_assets_tests.gate.rivals import DROP, FRAMES


def floor(where, more=""):
    return f'{{ metric = "box.recall", min = 0.9, with_interval = false, where = {{ {where} }}{more} }}'


def test_a_misspelt_value_beside_a_right_one(rivals):
    rivals.add("hard", misses=["dog"])
    rivals.gate(floor('label = ["cat", "dgo"]'))
    verdict, reasons = rivals.judged()
    assert (verdict, "Did you mean `dog`?" in reasons) == ("inconclusive", True)


@pytest.mark.slow
@pytest.mark.parametrize("written", ['light = "Night"', 'Light = "night"', 'light = "night "'])
def test_attributes_are_joined_as_class_names_are(rivals, written):
    rivals.settle("a", 'light = "night"')
    rivals.add("hard", misses=["dog"], settings=written)
    rivals.gate(floor('light = "night"'))
    assert rivals.verdict() == "block"
    slices = rivals.results()["models"]["new"]["slices"]
    assert [(name, part["frames"]) for name, part in slices.items() if "ight" in name] == [
        ("light=night", 2 * FRAMES)
    ]
    assert rivals.explained() == {"sessions_without_attribute": 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "verdict"),
    [('light = "nigth"', "inconclusive"), ('ligt = "night"', "inconclusive"), ('light = "light"', "ship")],
)
def test_a_slip_in_one_session_does_not_take_it_out_of_a_slice(rivals, written, verdict):
    rivals.settle("a", 'light = "night"')
    rivals.add("hard", misses=["dog"], settings=written)
    rivals.gate(floor('light = "night"'))
    assert rivals.verdict() == verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("listed", "verdict"),
    [
        ('"val", "tset"', "inconclusive"),
        ('"val", "testing"', "inconclusive"),
        ('"val", "Test"', "block"),
        ('"val", "holdout"', "ship"),
    ],
)
def test_groups(rivals, listed, verdict):
    for name in "abc":
        rivals.settle(name, 'group = "val"')
    rivals.add("hard", misses=["dog"], settings='group = "test"')
    rivals.gate('{ metric = "box.recall", min = 0.95, with_interval = false }', top=f"groups = [{listed}]")
    assert rivals.verdict() == verdict
    assert ("lists `holdout`" in " ".join(rivals.results()["warnings"])) == (verdict == "ship")


@pytest.mark.parametrize(
    ("listed", "verdict", "explained"),
    [
        ('"cat", "dgo"', "inconclusive", {"unlisted_classes": 1}),
        ('"cat", "zebra"', "ship", {"unlisted_classes": 1}),
        ('"cat", "dog", "cart"', "block", {}),
    ],
)
def test_classes(rivals, listed, verdict, explained):
    rivals.add("hard", misses=["dog"])
    rivals.gate('{ metric = "box.recall", min = 0.95, with_interval = false }', top=f"classes = [{listed}]")
    assert (rivals.verdict(), rivals.explained()) == (verdict, explained)


def test_a_listed_class_with_no_objects_yet_ships_with_a_warning(rivals):
    rivals.gate(DROP, floor('label = "*"'), top='classes = ["cat", "dog", "cart"]')
    assert rivals.verdict() == "ship"
    assert rivals.results()["warnings"] == ["`classes` lists `cart`, which no labelled frame has yet."]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("alias", "verdict"),
    [('hound = "dog"', "block"), ('huond = "dog"', "inconclusive"), ('hound = "dgo"', "inconclusive")],
)
def test_a_misspelt_alias_does_not_hide_a_class_from_both_models(rivals, alias, verdict):
    for name in "abc":
        rivals.labels(name).write_text(rivals.labels(name).read_text().replace("dog", "hound"))
    rivals.edit_results("new", lambda rows: [row for row in rows if row["category_id"] == 0])
    rivals.gate(DROP, top=f"aliases = {{ {alias} }}")
    assert rivals.verdict() == verdict


def test_a_wildcard_judges_each_value_by_itself(rivals):
    rivals.add("hard", misses=["dog"])
    rivals.gate(floor('label = "*"'), floor('session = "*"'), floor('size = "*"'))
    verdict, reasons = rivals.judged()
    outcomes = {
        rule["slice"]: (rule["outcome"], rule["objects"]) for rule in rivals.results()["gate"]["rules"]
    }
    assert outcomes == {
        "label=cat": ("pass", 96),
        "label=dog": ("fail", 48),
        **{f"session={name}": ("pass", 36) for name in "abc"},
        "session=hard": ("fail", 36),
        "size=small": ("pass", 144),
    }
    assert (verdict, "where label=dog: 0.7500 is below" in reasons) == ("block", True)


def test_a_wildcard_lists_the_values_with_too_little_data(rivals):
    for name in "abc":
        rivals.settle(name, 'site = "north"')
    rivals.add("d", frames=2, settings='site = "south"')
    rule = '{ metric = "box.recall", max_drop = 0.1, where = { site = "*" } }'
    rivals.gate(rule)
    verdict, reasons = rivals.judged()
    assert (verdict, "too little data to judge site=south (6 objects)" in reasons) == ("inconclusive", True)
    rivals.gate(rule.replace("max_drop", "min_objects = 10, max_drop"))
    assert (rivals.verdict(), rivals.explained()) == ("ship", {"unjudged_values": 1})
    assert "site=south" in rivals.results()["warnings"][0]
    rivals.gate(rule.replace("max_drop", "min_objects = 1000, max_drop"))
    assert rivals.verdict() == "inconclusive"


@pytest.mark.parametrize("where", ['site = "*"', 'degradation = "*"'])
def test_a_wildcard_that_stands_for_nothing_does_not_pass(rivals, where):
    rivals.gate(floor(where))
    assert rivals.verdict() == "inconclusive"
