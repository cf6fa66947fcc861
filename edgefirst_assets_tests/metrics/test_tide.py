import pytest

from edgefirst_assets.metrics.statistics.tide import error_kinds
from edgefirst_assets.schema.columns import ANNOTATIONS, PREDICTIONS
from edgefirst_assets_tests.metrics.builders import A, B, C, found, table, truth

NEAR_A = [10, 0, 20, 20]


def kinds(truths, predictions):
    errors = error_kinds(
        table([truths], ANNOTATIONS),
        table([predictions], PREDICTIONS),
        classes=["car", "bus"],
        aliases={"auto": "car"},
    )
    return {error.name: error for error in errors}


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([found("Auto", A)], {}),
        ([found("bus", A)], {"wrong class": 1}),
        ([found("car", NEAR_A)], {"badly placed": 1}),
        ([found("car", A), found("bus", NEAR_A)], {"wrong class and place": 1}),
        ([found("car", A), found("car", A, 0.5)], {"duplicate": 1}),
        ([found("car", A), found("car", B)], {"background": 1}),
        ([found("car", A), found("bus", [110, 10, 20, 20]), found("tram", B)], {}),
        ([], {"missed": 1}),
    ],
)
def test_each_kind_of_error(predictions, expected):
    errors = kinds([truth("car", A), truth(None, C, ignore=True)], predictions)
    assert {name: error.count for name, error in errors.items() if error.count} == expected


def test_the_gain_from_mending_a_kind():
    errors = kinds([truth("car", A)], [found("car", B), found("car", A, 0.5)])
    assert errors["background"].ap50_gain == pytest.approx(0.5)
    assert kinds([], [found("car", A)]) == {}
