"""The standard library's parser is the oracle."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefirst_assets.text.decoding import LazyList, as_utf8, load_json

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "é"]), inner),
    max_leaves=8,
)


def as_text(value):
    return json.dumps(value, default=list)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(VALUES, max_size=4), VALUES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_document_reads_as_the_standard_library_reads_it(items, other, encoding):
    for document, key in ((items, None), (other, None), ({"items": items, "other": other}, "items")):
        text = json.dumps(document)
        assert as_text(load_json(as_utf8([text.encode(encoding)]), lazy_key=key)) == as_text(json.loads(text))


def test_only_the_named_list_stays_text():
    document = load_json('{"a": [1e999, "é"], "b": [2]}'.encode(), lazy_key="a")
    assert isinstance(document["a"], LazyList)
    assert (list(document["a"]), document["b"]) == ([None, "é"], [2])


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b'{"a": [{"x": 1,}]}', json.JSONDecodeError),
        (b'{"a": [1, 2', json.JSONDecodeError),
        (b'{"a": [{"x": 01}]}', json.JSONDecodeError),
        (b'{"a": ["\\q"]}', json.JSONDecodeError),
        (b'{"a": ["\xe9"]}', UnicodeDecodeError),
    ],
)
def test_damage_inside_the_list_is_found_at_once(content, error):
    with pytest.raises(error):
        load_json(as_utf8([content]), lazy_key="a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_long_text_may_be_cut_inside_a_character(encoding):
    items = [{"name": "é€😀" * 100, "id": number} for number in range(1500)]
    content = json.dumps(items, ensure_ascii=False).encode(encoding)
    text = as_utf8(content[start : start + 1001] for start in range(0, len(content), 1001))
    assert not isinstance(text, bytes)
    assert list(load_json(text)) == items
