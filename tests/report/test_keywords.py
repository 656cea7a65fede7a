import numpy as np
import pytest

from stream_cluster.base.errors import InputError
from stream_cluster.report.keywords import Vocabulary
from stream_cluster.report.text import item_texts


def keywords(*groups):
    texts = [text for group in groups for text in group]
    numbers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return Vocabulary(texts).keywords(numbers, len(groups), limit=4)


def test_keywords_are_what_sets_a_group_apart():
    fees, top_ups, pins = keywords(
        ["Acme: a cash withdrawal fee?", "Acme: fees on my cash withdrawal", "Acme: that fee"],
        ["Acme: I can't top up", "Acme: how do I top up", "Acme: my top up failed"],
        ["Acme: my PIN is blocked", "Acme: I've blocked the PIN", "Acme: new PIN"],
    )
    assert fees == ["cash withdrawal", "fee"]
    assert top_ups == ["top up"]
    assert pins == ["pin", "blocked"]


def test_a_lone_group_still_has_keywords():
    assert keywords(["the parcel is late", "my parcel", "a late one, that parcel"]) == [
        ["parcel", "late"]
    ]


@pytest.mark.parametrize(
    ("texts", "first"),
    [
        (["忘记密码了", "密码错误"], "密码"),
        (["पासवर्ड भूल गया", "नया पासवर्ड"], "पासवर्ड"),
        (["Größe ändern", "falsche Größe"], "größe"),
        (["templates in C++", "C++ pointers"], "c++"),
    ],
)
def test_words_of_other_scripts_stay_whole(texts, first):
    assert keywords(texts, ["other words", "other things"])[0][0] == first


def test_texts_without_words_give_no_keywords():
    assert keywords(["", "the 12"], ["?!"]) == [[], []]


@pytest.mark.parametrize(
    ("metadata", "field", "text"),
    [
        ("plain\n text", None, "plain text"),
        ({"url": "a b c d", "Text": "usual name"}, None, "usual name"),
        ({"lang": "en", "note": "the most words"}, None, "the most words"),
        ({"doc": {"title": "nested"}}, None, "nested"),
        ({"doc": {"x": "nested"}, "text": "no"}, "doc.x", "nested"),
        ({"doc.x": "dotted key"}, "doc.x", "dotted key"),
        ({"tags": ["a", "b"]}, "tags", "a, b"),
        ({"count": 3}, None, ""),
    ],
)
def test_the_text_is_found_in_metadata(metadata, field, text):
    assert item_texts([metadata, None], field) == [text, ""]


def test_a_field_that_no_item_has_is_refused_with_those_they_do():
    with pytest.raises(InputError, match=r"'txet'.*'text'"):
        item_texts([{"text": "hello"}], "txet")
