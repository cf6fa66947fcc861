import pytest

from edgefirst_assets.schema.classes import BACKGROUND, apply_aliases, class_key, parse_names


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Potted Plant", "pottedplant"),
        ("stop_sign", "stop sign"),
        ("__background__", BACKGROUND),
        ("é", "e\u0301"),
    ],
)
def test_case_spacing_and_composition_do_not_tell_classes_apart(one, other):
    assert class_key(one) == class_key(other)


def test_a_repeated_name_is_still_two_classes():
    assert parse_names("crane\r\n\r\ncat \nCrane\n") == ["crane", "cat", "Crane (2)"]


def test_aliases_ignore_case_and_do_not_chain():
    aliases = {"Aeroplane": "airplane", "airplane": "vehicle"}
    assert [apply_aliases(name, aliases) for name in ("aeroplane", "cat")] == ["airplane", "cat"]
