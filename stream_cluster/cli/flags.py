"""Declare a flag once, as a field of a group, for every command that takes the group.

The field `state_dir` is the flag --state-dir, the variable STREAM_CLUSTER_STATE_DIR and the key
`state-dir` of a config file. A command's parameter whose type is a group stands for all its flags.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, field, fields
from typing import Annotated, Any, ClassVar, TypeVar, dataclass_transform, get_type_hints

import typer
from typer.core import TyperCommand

T = TypeVar("T")
REQUIRED: Any = MISSING


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Group:
    """Flags, and other groups. Its flags are listed under `section` in --help."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    section: ClassVar[str]

    def __init_subclass__(cls, section: str = "Options") -> None:
        cls.section = section
        dataclass(frozen=True, kw_only=True, repr=False)(cls)  # No repr: flags hold passwords.

    def values(self) -> dict[str, Any]:
        """Each flag's value by name, those of inner groups included."""
        found: dict[str, Any] = {}
        for name, value in vars(self).items():
            found |= value.values() if isinstance(value, Group) else {name: value}
        return found

    def into(self, settings: Callable[..., T], **others: Any) -> T:
        """Call `settings` with `others`, and with the flags that are named as its parameters."""
        wanted = inspect.signature(settings).parameters
        return settings(**{k: v for k, v in self.values().items() if k in wanted} | others)


def flag(default: Any, help: str, metavar: str | None = None, **details: Any) -> Any:
    """A group's field. `details` go to `typer.Option`, but for `short`, such as "-X"."""
    return field(default=default, metadata={"help": help, "metavar": metavar, **details})


def spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


def source_of(context: typer.Context, name: str) -> str:
    """COMMANDLINE, ENVIRONMENT, DEFAULT_MAP (the config file) or DEFAULT."""
    source = context.get_parameter_source(name)
    return "DEFAULT" if source is None else source.name


def with_groups(
    *, first: tuple[str, ...] = (), **defaults: Any
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Spread a command's groups into flags. `first` lead its --help; `defaults` are its own."""

    def parameters(kind: Any) -> Iterator[inspect.Parameter]:
        for each in fields(kind):
            if _is_group(each.type):
                yield from parameters(each.type)
                continue
            details: dict[str, Any] = {
                "envvar": f"STREAM_CLUSTER_{each.name.upper()}",
                "show_envvar": False,
                "rich_help_panel": "To start" if each.name in first else kind.section,
                **each.metadata,
            }
            option = typer.Option(spelled(each.name), *details.pop("short", "").split(), **details)
            default = defaults.get(each.name, each.default)
            yield inspect.Parameter(
                each.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if default is REQUIRED else default,
                annotation=Annotated[each.type, option],
            )

    def spread(command: Callable[..., None]) -> Callable[..., None]:
        kinds = get_type_hints(command, include_extras=True)
        own = inspect.signature(command).parameters
        flat: list[inspect.Parameter] = []
        for name, parameter in own.items():
            plain = parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=kinds[name])
            flat += parameters(kinds[name]) if _is_group(kinds[name]) else [plain]
        flat.sort(key=lambda each: first.index(each.name) if each.name in first else len(first))

        def call(**values: Any) -> None:
            command(**{name: _gathered(name, kinds[name], values) for name in own})

        call.__name__, call.__doc__ = command.__name__, command.__doc__
        call.__annotations__ = {each.name: each.annotation for each in flat}
        call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
        return call

    return spread


def _is_group(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Group)


def _gathered(name: str, kind: Any, values: dict[str, Any]) -> Any:
    if not _is_group(kind):
        return values[name]
    return kind(**{each.name: _gathered(each.name, each.type, values) for each in fields(kind)})


class SectionedCommand(TyperCommand):
    """Plain --help in sections. Typer's boxes take twice the lines, and cut long names short."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                title = getattr(parameter, "rich_help_panel", None) or usual
                sections.setdefault(title, []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)
