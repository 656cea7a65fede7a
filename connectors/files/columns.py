"""Which columns of a CSV or Parquet table hold the vector.

An id or a label must never become a dimension. Columns are taken only when their names or
values leave no doubt; otherwise the user is asked, with the flag spelled out.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from stream_cluster.base.errors import InputError
from stream_cluster.base.limits import MAX_DIMENSION
from stream_cluster.connectors.decoding import Layout
from stream_cluster.connectors.decoding.ids import ID_NAMES
from stream_cluster.connectors.decoding.paths import FieldPath, first_named, fold
from stream_cluster.connectors.decoding.records import NO_MODEL, VECTOR_NAMES
from stream_cluster.connectors.decoding.texts import is_prose, names_content
from stream_cluster.connectors.files.source import Source

_NUMBERED = re.compile(r"(\D*?|.*[_.\[])_?(\d{1,6})\]?")
_TIME_LIKE = re.compile(r"(.*_)?(date|datetime|timestamp)|time|created|.*ed_(at|on)")
_ID_LIKE = re.compile(
    r"(.*_)?(id|ids|idx|index|key|uuid|pk)|unnamed.*|_?index_level_.*|row(_?n.*)?"
)
_LABEL_LIKE = re.compile(
    r"(.*_)?(labels?|class|target|category|cluster|group|topic|tags?|level|fold|split|y_true|"
    r"y_pred|time|timestamp|ts|date|year|at)"
)
# Names that tools give to columns when they were told none.
_ANONYMOUS = ("", "column", "col", "v", "_c")
_AXIS = re.compile(
    r"(.*_)?([defvxyzw]|c|dims?|dimension|emb(ed(ding)?)?|vec(tor)?|feat(ure)?|comp(onent)?|"
    r"coord|axis|pca?|svd|umap|t_?sne|lat(itude)?|lo?ng?|longitude)[_.\[]*\d*\]?|(umap|tsne)_.*"
)
_OPAQUE = re.compile(r"^[\[{]|\S{65}")  # JSON, or more characters than any id or hash has.
# Fewer numbers than this beside a text are more likely facts about it than its embedding.
_FEWEST_DIMENSIONS = 16


@dataclass(frozen=True, slots=True)
class Column:
    """`content` is what people embed, or may hide a vector: prose, bytes, nested values."""

    name: str
    kind: Literal["vector", "number", "content", "other"]
    numbers: Sequence[float] = ()  # Of the first rows.
    characters: int = 0  # Of their text.

    @property
    def is_whole(self) -> bool:
        return all(number.is_integer() for number in self.numbers)

    @property
    def counts_up(self) -> bool:
        return len(self.numbers) > 3 and all(b == a + 1 for a, b in pairwise(self.numbers))


def describe_text(name: str, cells: list[str], is_vector: Callable[[str], bool]) -> Column:
    if sum(map(is_vector, cells)) * 2 >= len(cells) > 0:
        return Column(name, "vector")
    long = sum(is_prose(cell) or bool(_OPAQUE.search(cell[:200])) for cell in cells)
    kind: Literal["content", "other"] = "other"
    if long * 2 >= len(cells) > 0 or names_content(name):
        kind = "content"
    return Column(name, kind, characters=sum(map(len, cells)))


class TablePlan(NamedTuple):
    layout: Layout  # With the vector's column named, if it is a single one.
    dimensions: list[int]  # Otherwise the position of each number's column, in order.
    fields: list[int]  # The other columns that are read.


def plan_table(source: Source, columns: list[Column]) -> TablePlan:
    layout = source.layout
    positions = {column.name: at for at, column in reversed(list(enumerate(columns)))}
    flags = [("--id-field", layout.id_field), ("--time-field", layout.time_field)]
    flags += [("--space-field", layout.space_field), ("--text-field", layout.embed_field)]
    flags += [("--label-field", layout.label_field), *(("--keep", path) for path in layout.keep)]
    flags += [("--model-field", layout.model_field)] if layout.model_field != NO_MODEL else []
    fields = []
    for flag, path in flags:
        if path is not None:
            at = _column_of(path, positions)
            if at is None:
                raise source.error(f"{flag} {path!r} names no column. It has {_listed(columns)}")
            fields.append(at)
    usual = [() if layout.id_field else ID_NAMES, () if layout.model_field else ("model",)]
    fields += [positions[name] for names in usual if (name := first_named(positions, names))]

    texts = {
        column.name: at for at, column in enumerate(columns) if column.kind in ("content", "other")
    }
    if (name := first_named(texts, layout.text_names)) is not None:
        fields.append(texts[name])

    if layout.embed_field is not None:
        chosen = []
    elif layout.vector_field is None:
        chosen = _infer(source, columns, [at for at in range(len(columns)) if at not in fields])
    else:
        chosen = _select(source, layout.vector_field, columns, positions, fields)
    if len(chosen) > MAX_DIMENSION:
        raise source.error(f"its rows have {len(chosen):,} numbers; the limit is {MAX_DIMENSION:,}")
    if len(chosen) == 1 and columns[chosen[0]].kind != "number":
        layout = replace(layout, vector_field=layout.vector_field or columns[chosen[0]].name)
        fields, chosen = [*fields, *chosen], []
    elif chosen:
        source.has_named_dimensions = True
        source.notes.append(f"The vector is made of {_listed([columns[at] for at in chosen])}.")

    used = {*fields, *chosen}
    for at, column in enumerate(columns):
        if positions[column.name] != at and positions[column.name] in used:
            raise source.error(f"two columns are named {column.name!r}. Rename one")
    _note_unused(source, columns, used, is_wide=bool(chosen))
    return TablePlan(layout, chosen, list(dict.fromkeys(fields)))


def _column_of(path: str, positions: dict[str, int]) -> int | None:
    name = first_named(positions, (path, FieldPath(path).root))
    return None if name is None else positions[name]


def _select(
    source: Source, wanted: str, columns: list[Column], positions: dict[str, int], taken: list[int]
) -> list[int]:
    """A column or a path into one, or a list of names, patterns and first:last ranges."""
    if (at := _column_of(wanted, positions)) is not None:
        return [at]
    chosen: list[int] = []
    for part in wanted.split(","):
        ends = [first_named(positions, [end]) for end in part.split(":")]
        if (name := first_named(positions, [part])) is not None:
            found = [positions[name]]
        elif len(ends) == 2 and ends[0] is not None and ends[1] is not None:
            first, last = sorted([positions[ends[0]], positions[ends[1]]])
            found = [at for at in range(first, last + 1) if at not in taken]
        else:
            matches = (at for name, at in positions.items() if fnmatchcase(fold(name), fold(part)))
            found = sorted(at for at in matches if at not in taken)
        if not found:
            raise source.error(
                f"--vector-field {part!r} names no column. It has {_listed(columns)}"
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def _infer(source: Source, columns: list[Column], free: list[int]) -> list[int]:
    if any(column.kind == "vector" and fold(column.name) == "indices" for column in columns):
        raise source.error("its vectors are sparse (indices and values); only dense ones work")
    not_numbers = {column.name: at for at, column in enumerate(columns) if column.kind != "number"}
    if (name := first_named(not_numbers, VECTOR_NAMES)) is not None:
        return [not_numbers[name]]

    free = [at for at in free if not _is_id_or_label(columns[at].name)]
    if first_named(dict.fromkeys(column.name for column in columns), ["x"]) is None:
        free = [at for at in free if fold(columns[at].name) != "y"]  # scikit-learn's labels
    families = _numbered_families(columns, free)
    candidates = [[at] for at in free if columns[at].kind == "vector"] + list(families.values())
    if len(candidates) > 1:
        choices = " or ".join(_flag(columns, candidate) for candidate in candidates[:4])
        if len(families) > 1:
            choices += f", or {_flag(columns, list(chain(*families.values())))} for all the runs"
        raise source.error(f"it is unclear which columns hold the vector. Pass {choices}")
    if candidates and not families:
        source.notes.append(f"The vector is {_listed([columns[candidates[0][0]]])}.")
        return candidates[0]

    numeric = [at for at in free if columns[at].kind == "number"]
    for prefix, family in families.items():
        if sum(not columns[at].is_whole for at in {*numeric} - {*family}) < len(family):
            _refuse_facts(source, columns, family)
            if prefix in _ANONYMOUS:
                _refuse_doubtful(source, columns, family, _doubtful_ends(columns, family))
            return family
    if len(numeric) < 2:
        advice = f"If one of its {_listed(columns)} holds them, name it with --vector-field"
        raise _no_vectors(source, columns, advice)
    _refuse_facts(source, columns, numeric)
    _refuse_doubtful(source, columns, numeric, [at for at in numeric if columns[at].is_whole])
    return numeric


def _refuse_facts(source: Source, columns: list[Column], numeric: list[int]) -> None:
    """A ticket's hours and score are not its embedding, unless they are named like axes."""
    names = [fold(columns[at].name) for at in numeric]
    if len(names) >= _FEWEST_DIMENSIONS or all(map(_AXIS.fullmatch, names)):
        return
    if names[0] == "0" or (len(names) > 3 and all(map(str.isdigit, names))):  # A bare matrix.
        return
    content = [column for column in columns if column.kind == "content"]
    own = (fold(source.layout.id_field), fold(source.layout.time_field))
    if content := [c for c in content if fold(c.name) not in own and not _is_id_or_label(c.name)]:
        advice = (
            f"If {_listed(content)} holds the vector, name it with --vector-field. To cluster by "
            f"the numbers in {_listed([columns[at] for at in numeric])} alone, pass "
            f"{_flag(columns, numeric)}"
        )
        raise _no_vectors(source, content, advice)


def _no_vectors(source: Source, columns: list[Column], advice: str) -> InputError:
    kept = [fold(path) for path in source.layout.keep]
    texts = [column for column in columns if column.characters and column.kind != "vector"]
    if not texts:
        return source.error(f"no column holds vectors. {advice}")
    best = max(texts, key=lambda c: (c.kind == "content", fold(c.name) in kept, c.characters))
    return source.unembedded(best.name, advice)


def _is_id_or_label(name: str) -> bool:
    words = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
    words = re.sub(r"_?\d+$", "", words)
    return bool(_ID_LIKE.fullmatch(words) or _LABEL_LIKE.fullmatch(words))


def _numbered_families(columns: list[Column], free: list[int]) -> dict[str, list[int]]:
    """Runs such as dim_0, dim_1, ... by their prefix, each in the order of its numbers."""
    members = defaultdict(list)
    for at in free:
        if match := _NUMBERED.fullmatch(fold(columns[at].name)):
            members[match[1].rstrip("_")].append((int(match[2]), at))
    families = {}
    for prefix, numbered in members.items():
        family = [at for _, at in sorted(numbered)]
        numeric = [rank for rank, at in enumerate(family) if columns[at].kind == "number"]
        if len(numeric) >= 2:
            # Among unnamed columns, text at either end is an id or a label. Anywhere else it
            # is a damaged dimension, and stays so that its rows are refused.
            is_trimmed = prefix in _ANONYMOUS
            families[prefix] = family[numeric[0] : numeric[-1] + 1] if is_trimmed else family
    return families


def _doubtful_ends(columns: list[Column], family: list[int]) -> list[int]:
    """np.c_[ids, X, y] leaves nothing but their values to tell the ids and labels by."""
    ends = dict.fromkeys(family[:2] + family[-2:])
    fractions = [at for at in family if not columns[at].is_whole]
    whole = sorted({*family} - {*fractions})
    # A few inner columns may be whole too: some models have dimensions that are always zero.
    if whole and fractions and sum(at not in ends for at in whole) < len(family) / 4:
        # All of them count, however many stand before the first fraction.
        return [at for at in whole if at in ends or not fractions[0] < at < fractions[-1]]
    # Among whole numbers, such as pixels, a label is too small to matter, but an id is not.
    sizes = {at: max(map(abs, columns[at].numbers), default=0) for at in whole}
    inner = max((size for at, size in sizes.items() if at not in ends), default=0)
    is_large = {at: not fractions and size > 8 * inner > 0 for at, size in sizes.items()}
    return [at for at in ends if columns[at].counts_up or is_large.get(at)]


def _refuse_doubtful(
    source: Source, columns: list[Column], numeric: list[int], doubtful: list[int]
) -> None:
    if not doubtful:
        return
    others = sorted({*numeric} - {*doubtful})
    without = f"{_flag(columns, others)} to leave it out, or " if others else ""
    raise source.error(
        f"it has only whole numbers in {_listed([columns[at] for at in doubtful])}, which may be "
        f"an id or a label rather than a dimension. Pass {without}{_flag(columns, numeric)} to "
        "use them all"
    )


def _note_unused(source: Source, columns: list[Column], used: set[int], *, is_wide: bool) -> None:
    unused = [column for at, column in enumerate(columns) if at not in used]
    if is_wide and (numeric := [column for column in unused if column.kind == "number"]):
        source.notes.append(f"Left out of the vector: {_listed(numeric)}.")
    names = {column.name: column for column in columns}
    if source.layout.id_field is None and first_named(names, ID_NAMES) is None:
        likely = [column.name for column in unused if _ID_LIKE.fullmatch(fold(column.name))]
        likely.sort(key=lambda name: fold(name).startswith(("unnamed", "_index_level")))
        if likely:
            source.notes.append(f"To use the file's ids, pass --id-field {shlex.quote(likely[0])}.")
    dated = [column.name for column in unused if _TIME_LIKE.fullmatch(fold(column.name))]
    if dated and source.layout.time_field is None:
        source.notes.append(f"To date the items, pass --time-field {shlex.quote(dated[0])}.")


def _flag(columns: list[Column], chosen: list[int]) -> str:
    runs: list[list[int]] = []
    for at in sorted(chosen):
        if runs and runs[-1][-1] == at - 1:
            runs[-1].append(at)
        else:
            runs.append([at])
    parts = (":".join(columns[at].name for at in sorted({run[0], run[-1]})) for run in runs)
    return f"--vector-field {shlex.quote(','.join(parts))}"


def _listed(columns: list[Column]) -> str:
    names = [repr(column.name[:40]) for column in columns]
    if len(names) > 8:
        return f"{len(names):,} columns: {', '.join(names[:5])} ... {', '.join(names[-2:])}"
    return f"column{'s' * (len(names) != 1)} {', '.join(names)}"
