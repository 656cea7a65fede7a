"""`--config FILE`: a TOML file whose keys are the command's flags. Flags and variables win."""

import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from stream_cluster.base.errors import InputError

KAFKA_TABLE = "stream_cluster.kafka_table"  # Its place in the context's `meta`.

_MOST_BYTES = 1 << 20
_FLAGS_ONLY = ("config", "help", "kafka_option", "new_generation", "print_settings")


def apply_config(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's settings the command's defaults."""
    if path is None:
        return None
    parameters = {_spelled(parameter.opts[0]): parameter for parameter in context.command.params}
    defaults: dict[str, Any] = {}
    kafka: dict[str, Any] = {}
    for key, value in _flattened(_read(path)):
        name = _spelled(key)
        if name.startswith("kafka.") and name.replace(".", "_") != "kafka_bootstrap_servers":
            name, target = name.removeprefix("kafka.").replace(".", "_"), kafka
            if name in parameters and name != "batch_size":
                raise InputError(f"{path}: {name} is not a Kafka option. Move it above [kafka].")
            if not isinstance(value, str | int):
                raise InputError(f"{path}: {key} must be text, a whole number, true or false.")
        else:
            name, target = name.removeprefix("kafka.").replace(".", "_"), defaults
            if name in _FLAGS_ONLY or name not in parameters:
                raise InputError(f"{path}: {_why_unknown(key, name, list(parameters))}")
            value = _converted(value, parameters[name], context, f"{path}: {key}")
            name = str(parameters[name].name)
        if name in target:
            raise InputError(f"{path}: {key} is set twice, under two spellings. Keep one.")
        target[name] = value
    context.default_map = defaults
    context.meta[KAFKA_TABLE] = kafka
    return path


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        content = stream.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise InputError(f"{path} is larger than 1 MiB, so it cannot be a settings file.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write one name = "value" a line, in UTF-8, '
            "with straight quotes round text, and single ones round a path with backslashes."
        ) from error


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and prefix.count(".") < 8:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _spelled(name: str) -> str:
    return name.strip().removeprefix("--").lower().replace("-", "_")


def _why_unknown(key: str, name: str, known: list[str]) -> str:
    if name == "kafka_option":
        return "put Kafka options in a [kafka] table."
    if name in _FLAGS_ONLY:
        return f"{key} cannot be set in a file. Pass --{name.replace('_', '-')} when you mean it."
    last = _spelled(key.rpartition(".")[2])
    if last in known:
        return f"{key} is inside a table. Put {last} at the top, before any [table]."
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]}?" if close else "Settings are named as the flags in --help."
    return f"there is no setting {key!r}. {hint}"


def _converted(value: Any, parameter: Any, context: typer.Context, where: str) -> Any:
    """Parse the value's text as the flag's would be, so that 1.5 or true never passes for 1."""
    if isinstance(value, list):
        if parameter.name != "bootstrap_servers" and not parameter.multiple:
            raise InputError(f"{where} takes one value, not a list.")
        value = ",".join(map(str, value))
    if isinstance(value, bool) and not parameter.is_flag:
        raise InputError(f"{where} needs a value, not {str(value).lower()}.")
    if value == "":
        raise InputError(f"{where} is empty. Give it a value, or leave the line out.")
    text = [str(value)] if parameter.multiple else str(value)
    try:
        parameter.process_value(context, text)
    except typer.BadParameter as error:
        raise InputError(f"{where}: {error.message.removeprefix('Value error, ')}") from None
    return text
