"""Word vectors as word2vec, fastText and GloVe write them."""

import numpy as np
import pytest

from stream_cluster.base.errors import InputError
from tests.files.reading import X, faults, read

WORDS = ['"', ",", "#", "id", "007", "1.5", "nan", "caf\u00e9", "a\u00a0b", ". . .", "</s>", "it's"]
LINES = [f"{word} {' '.join(map(str, vector))}" for word, vector in zip(WORDS, X, strict=True)]


@pytest.mark.parametrize("end", ["\n", " \n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "head"), [("w.txt", ["12 4"]), ("w.vec", ["12 4"]), ("w.vec", [])]
)
def test_every_word_is_an_item(tmp_path, name, head, end):
    (tmp_path / name).write_bytes(end.join([*head, *LINES, ""]).encode())
    items = read(tmp_path / name, keep=("word",))
    assert [item.id for item in items] == [item.metadata["word"] for item in items] == WORDS
    assert np.array_equal([item.vector for item in items], X)


def test_lines_of_another_length_and_a_short_file(tmp_path):
    (path := tmp_path / "w.txt").write_bytes(
        "\n".join(["14 4", "a 0.5 1.5", "b" + " 0.5" * 5, *LINES]).encode()
    )
    assert faults(path) == {
        "line 2": "it has 2 numbers after its word, not 4",
        "line 3": "it has 5 numbers after its word, not 4",
    }
    path.write_bytes("\n".join(["13 4", *LINES]).encode())
    with pytest.raises(InputError, match="counts 13 words, but 12 follow"):
        read(path)


def test_two_whole_numbers_a_line_are_still_a_table(tmp_path):
    (path := tmp_path / "xy.txt").write_text("3 2\n5 1\n4 7\n")
    assert [item.vector.tolist() for item in read(path)] == [[3, 2], [5, 1], [4, 7]]
