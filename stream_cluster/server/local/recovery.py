"""Starting without Kafka: from a state folder, from a saved checkpoint, or from nothing."""

import logging
import math
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.connectors.service.checkpoints import Saved
from stream_cluster.connectors.service.errors import RecoveryError
from stream_cluster.connectors.service.journal import DamagedJournalError
from stream_cluster.connectors.service.progress import Progress
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.state import RUNTIME_SETTINGS, ServiceState, next_generation
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.spaces.engines import Engines, load_engines, new_engines
from stream_cluster.server.local.journal_files import JournalFiles
from stream_cluster.state.atomic import atomic_folder, remove_folder
from stream_cluster.state.checkpoint import looks_like_checkpoint, read_checkpoint
from stream_cluster.state.folder import StateFolder, load_newest

NAME = "serve"
_AFRESH = "start once with --new-generation, which drops all items, clusters and ids."

_log = logging.getLogger(__name__)


def open_folder(path: Path) -> StateFolder:
    """A single checkpoint becomes a state folder that holds it, which opens wherever it did."""
    if path.is_dir() and looks_like_checkpoint(path):
        with atomic_folder(path, kind="checkpoint", replaceable=looks_like_checkpoint) as folder:
            shutil.copytree(path, folder / f"checkpoint-{0:012d}", copy_function=_link_or_copy)
        _log.info("%s was a checkpoint, and is now a state folder that starts from it.", path)
    return StateFolder(path)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def recover(
    folder: StateFolder,
    journal: JournalFiles,
    settings: ServiceSettings,
    *,
    given: Collection[str],
    seed: Path | None,
) -> tuple[ServiceState, Saved | None]:
    """The acknowledged state, and its checkpoint if it has one. The journal is ready to append.

    Of the engine's settings, only those `given` replace the stored ones.
    """
    state, saved = _open(folder, journal, settings, seed)
    try:
        if saved is not None:
            _replay(state, saved, journal)
        changed = _changed_settings(state, settings, given)
        state.engines.check_room(changed)
        if settings.new_generation:
            for checkpoint in reversed(folder.checkpoints()):
                remove_folder(checkpoint)
            journal.trim(math.inf)
        journal.begin_file(state.progress)
        state.journal_offset = state.progress.batch
        if saved is None:
            state.engines.set_params(**changed)
        elif changed:
            journal.append(state.reconfigure(changed))
    except BaseException:
        state.engines.close()
        raise
    return state, saved


def _open(
    folder: StateFolder,
    journal: JournalFiles,
    settings: ServiceSettings,
    seed: Path | None,
) -> tuple[ServiceState, Saved | None]:
    runtime = {key: value for key, value in settings.engine.items() if key in RUNTIME_SETTINGS}

    def load(path: Path) -> tuple[ServiceState, Saved | None]:
        if "service" not in (read_checkpoint(path)[0]["extra"] or {}):
            return seeded(path), None
        state = ServiceState.load(path, runtime)
        if state.progress.bookmark.get("offsets") is not None:
            state.engines.close()
            raise InputError(
                f"{folder.path} belongs to the Kafka service {state.progress.name}. To serve a "
                f"copy of its clusters, give a new --state-dir and --load {folder.path}."
            )
        return state, Saved(path, state.progress.batch, state.journal_offset)

    def seeded(path: Path) -> ServiceState:
        return _new_state(*load_engines(path, **runtime))

    if folder.checkpoints() and not settings.new_generation:
        if seed is not None:
            _log.info("%s holds a state already, so --load is not read.", folder.path)
        try:
            state, saved = load_newest(folder.path, load)
        except CheckpointError as error:
            raise RecoveryError(f"{folder.path} cannot be loaded. {error} Or {_AFRESH}") from error
    elif seed is not None:
        state, saved = load_newest(seed, seeded), None
    else:
        state, saved = _new_state(new_engines(settings.spaced, **settings.engine), {}), None
    if saved is None and not settings.new_generation and journal.has_changes():
        state.engines.close()
        raise RecoveryError(
            f"{folder.path} holds a journal, but no checkpoint that it follows. Restore the "
            f"folder from a copy; or {_AFRESH}"
        )
    return state, saved


def _new_state(engines: Engines, extra: dict[str, Any]) -> ServiceState:
    engines.each(
        _accept_ids, {s: None for s in engines.names() if engines.facts(s).id_kind == "auto"}
    )
    state = ServiceState(engines, Progress(name=NAME, generation=next_generation(0)))
    facts = extra.get("service", extra)
    for space in engines.names():
        state.set_model(space, facts.get("space_models", {}).get(space, facts.get("model")))
    return state


def _accept_ids(engine: Engine, _: None) -> None:
    """Items that the engine numbered itself keep their numbers, as ids."""
    engine.internal.core.window.id_kind = "int"


def _replay(state: ServiceState, saved: Saved, journal: JournalFiles) -> None:
    try:
        replayed = state.replay(journal.entries_from(saved.batch))
    except DamagedJournalError as fault:
        raise RecoveryError(
            f"The journal cannot bring {saved.path} up to date: {fault}. Restore the folder from a "
            f"copy, or give a new --state-dir and --load {saved.path} to go on without what "
            "followed it."
        ) from None
    _log.info("Recovered from %s and %d journal entries.", saved.path.name, replayed)


def _changed_settings(
    state: ServiceState, settings: ServiceSettings, given: Collection[str]
) -> dict[str, Any]:
    engines = state.engines
    if engines.spaced != settings.spaced:
        has, step = ("has", "Give") if engines.spaced else ("has no", "Leave out")
        raise InputError(f"The stored state {has} spaces. {step} --space-field; or {_AFRESH}")
    stored = engines.get_params()
    wanted = {key: value for key, value in settings.engine.items() if key in given}
    fixed = [("metric", stored["metric"], wanted.get("metric"))]
    for space in engines.names():
        fixed.append(("dimension", engines.facts(space).dimension, settings.dimension))
        fixed.append(("model", state.model(space), settings.model))
    for key, was, now in fixed:
        if None not in (was, now) and was != now:
            raise InputError(
                f"The {key} is {now!r}, but the stored clusters were made with {was!r}. Set it "
                f"back; or {_AFRESH}"
            )
    changed = {
        key: value
        for key, value in wanted.items()
        if value != stored.get(key, value) and key not in RUNTIME_SETTINGS
    }
    for key, value in changed.items():
        _log.warning("Changing %s from %r to %r. Cluster ids stay.", key, stored[key], value)
    return changed
