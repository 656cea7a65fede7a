"""Which files of a folder hold its rows, and what their paths add to them."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from stream_cluster.connectors.files.source import Source

# These keep deleted and replaced rows in their files; only their logs tell which rows are live.
_TABLE_LOGS = {
    "_delta_log": "a Delta Lake table. Name the table's own folder",
    "metadata/*.metadata.json*": "an Iceberg table. Export its live rows to Parquet",
    ".hoodie": "a Hudi table. Export its live rows to Parquet",
    "snapshot/snapshot-*": "a Paimon table. Export its live rows to Parquet",
}
_DELTA_FEATURES = {"deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_PARTITION = re.compile(r"([^=]+)=(.*)")
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


class DataFile(NamedTuple):
    name: Path  # Relative to the folder.
    partition: dict[str, Any]  # Columns with one value, which the file itself does not store.
    live: Any = None  # A flag for each row, if some are deleted.


def data_files(source: Source, folder: Path) -> list[DataFile]:
    """In reading order."""
    if (folder / "_delta_log").is_dir():
        return _delta_files(source, folder)
    names = _file_names(source, folder)
    return list(map(DataFile, names, _partition_values(names)))


def _file_names(source: Source, folder: Path) -> list[Path]:
    if saved := [path.parent for path in sorted(folder.glob("*/dataset_info.json"))]:
        if len(saved) > 1:
            raise source.error(f"it has several splits. Name one: {', '.join(map(str, saved))}")
        return [saved[0].name / name for name in _file_names(source, saved[0])]
    if (folder / "dataset_info.json").exists() and (folder / "state.json").exists():
        try:  # Hugging Face's save_to_disk. Any other .arrow file here is a cache.
            listed = json.loads((folder / "state.json").read_bytes())["_data_files"]
            return [Path(Path(entry["filename"]).name) for entry in listed]
        except (ValueError, LookupError, TypeError):
            raise source.error("its state.json is damaged") from None

    # Spark and Hive keep their own records under names that start so.
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    found = (name for name in found if not any(part[0] in "._" for part in name.parts))
    names = sorted((name for name in found if not name.match("cache-*.arrow")), key=_counting_order)
    for suffixes in ((".parquet", ".pq"), (".arrow", ".feather")):
        if files := [name for name in names if name.suffix.lower() in suffixes]:
            _refuse_tables(source, folder.resolve(), files)
            if others := sorted(set(names) - set(files)):
                source.notes.append(f"Not read: {len(others):,} file(s), such as {others[0]}.")
            return files
    raise source.error("it is a folder with no .parquet files or .arrow files. Name a data file")


def _counting_order(name: Path) -> list[list[Any]]:
    """month=2 comes before month=10, and part-2 before part-10."""
    pieces = (enumerate(re.split(r"([0-9]+)", part)) for part in name.parts)
    return [[(int(text), text) if at % 2 else text for at, text in part] for part in pieces]


def _refuse_tables(source: Source, folder: Path, files: list[Path]) -> None:
    places = {folder / parent for name in files for parent in name.parents}
    while folder.name == "data" or _PARTITION.fullmatch(folder.name):  # It may be inside a table.
        places.add(folder := folder.parent)
    for place in sorted(places):
        for pattern, advice in _TABLE_LOGS.items():
            if any(place.glob(pattern)):
                raise source.error(f"its files may hold deleted rows, as {place} is {advice}")


def _partition_values(files: list[Path]) -> list[dict[str, Any]]:
    """For each file, the columns that Hive-style folders give it: `lang=en/year=2026/`."""
    matches = (filter(None, map(_PARTITION.fullmatch, name.parent.parts)) for name in files)
    found = [{unquote(match[1]): unquote(match[2]) for match in path} for path in matches]
    columns: dict[str, list[Any]] = {}
    for name in dict.fromkeys(name for values in found for name in values):
        texts = [values.get(name) for values in found]
        texts = [None if text == "__HIVE_DEFAULT_PARTITION__" else text for text in texts]
        is_integer = all(text is None or _INTEGER.fullmatch(text) for text in texts)
        columns[name] = [text and int(text) for text in texts] if is_integer else texts
    return [{name: column[at] for name, column in columns.items()} for at in range(len(files))]


def _delta_files(source: Source, folder: Path) -> list[DataFile]:
    """Oldest first, as a window needs them. The library's own scan has no fixed order."""
    try:
        import deltalake
    except ImportError:
        raise source.error(
            "it is a Delta Lake table, whose files also hold deleted rows. To read its live rows, "
            "install the 'delta' extra: pip install deltalake"
        ) from None
    try:
        table = deltalake.DeltaTable(folder)
        features = {*(table.protocol().reader_features or ())} - {"columnMapping", "variantType"}
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        if unread := ", ".join(sorted(features - _DELTA_FEATURES)):
            raise source.error(f"this Delta table uses {unread}. Export its live rows to Parquet")
        added = pa.table(table.get_add_actions(flatten=False)).to_pylist()
        masks = pa.table(table.deletion_vectors())
    except deltalake.exceptions.DeltaError as error:
        detail = str(error).strip().partition("\n")[0]
        raise source.error(f"its Delta Lake log cannot be read ({detail})") from None
    names = (Path(unquote(path)).name for path in masks["filepath"].to_pylist())
    live = {name: mask.values for name, mask in zip(names, masks["selection_vector"], strict=True)}
    later_columns = dict.fromkeys(field.name for field in table.schema().fields)
    files = []
    for entry in sorted(added, key=lambda entry: (entry["modification_time"], entry["path"])):
        name = Path(unquote(entry["path"]))
        files.append(
            DataFile(name, later_columns | entry.get("partition", {}), live.get(name.name))
        )
    return files
