"""The actions that ask the user something first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from tuiprof.analysis.arrange import Arrangement, arrange
from tuiprof.expr.parse import quoted
from tuiprof.model.errors import TuiprofError
from tuiprof.model.selection import Selection
from tuiprof.model.settings import Settings, save_setting
from tuiprof.model.units import counted
from tuiprof.report.export import SUFFIXES, export, would_overwrite
from tuiprof.tui import history
from tuiprof.tui.navigation import Navigation
from tuiprof.tui.sheet import columns_key
from tuiprof.tui.view import Move
from tuiprof.tui.widgets.dialogs import Chooser, Confirm
from tuiprof.tui.widgets.prompt import Question
from tuiprof.tui.workbench import Workbench

_FILTER_HINT = "Such as duration_ns > 10us and SQ_WAVES >= 64.  Tab completes, ↑ recalls"


def search(screen: Workbench) -> None:
    latest = [""]

    async def apply() -> None:
        here = screen.here()
        if here.place.arrangement.search != latest[0]:
            await screen.go(here.arranged(replace(here.place.arrangement, search=latest[0])))

    def change(text: str) -> None:
        latest[0] = text.strip()
        screen.jobs.add(apply)

    screen.ask(Question("/", change, change=change, cancel=partial(change, "")))


def filter_dispatches(screen: Workbench) -> None:
    """Adds a condition to the selection; an empty one removes them all."""

    async def apply(text: str) -> None:
        here = screen.here()
        where = tuple(dict.fromkeys((*here.step.selection.where, text))) if text else ()
        try:
            await screen.go(here.moved(Move(selection=replace(here.step.selection, where=where))))
        except TuiprofError as error:
            screen.ask(replace(question, text=text), error)
        else:
            history.add(text)

    question = Question(
        "Filter:",
        lambda text: screen.jobs.add(partial(apply, text.strip())),
        hint=_FILTER_HINT,
        choices=[quoted(name) for name in screen.sheet.context.study.scope.names()],
        by_word=True,
        history=history.filters(),
    )
    screen.ask(question)


async def export_view(screen: Workbench) -> None:
    sheet, context = screen.sheet, screen.sheet.context
    name, *_ = await screen.background.run(lambda: sheet.view.command(context))

    async def write(path: Path) -> None:
        table = arrange(sheet.shown, Arrangement(columns=sheet.arrangement.columns))
        await screen.background.run(lambda: export(table, path, context.study, context.selection, name))
        screen.tuiprof.tell(f"Wrote {counted(table.height, 'row')} to {path}")

    async def confirm(text: str) -> None:
        path = Path.home() / text[2:] if text.startswith("~/") else Path(text or f"{name}.parquet")
        base = screen.navigation.given_baseline
        studies = [context.study, *([base.study] if base else [])]
        if await screen.background.run(lambda: would_overwrite(path, studies)):
            question = Confirm(f"{path} exists. Overwrite it?")
            screen.app.push_screen(question, lambda yes: screen.jobs.add(partial(write, path)) if yes else None)
        else:
            await write(path)

    hint = f"A name ending in {', '.join(SUFFIXES)}. Enter alone writes {name}.parquet"
    screen.ask(Question("Export to:", lambda text: screen.jobs.add(partial(confirm, text.strip())), hint=hint))


def nickname(screen: Workbench) -> None:
    async def rename(text: str) -> None:
        here, kernel = screen.here(), (screen.cursor.row or {}).get("kernel")
        if kernel not in here.base.study.short_names:
            screen.tuiprof.tell("This row is no kernel.")
            return
        settings = here.base.study.settings
        nicknames = {name: label for name, label in {**settings.nicknames, kernel: text}.items() if label}
        renamed = _with_settings(here, msgspec.structs.replace(settings, nicknames=nicknames))
        labels = await screen.background.run(lambda: renamed.base.study.short_names)
        new = {label: labels[name] for name, label in here.base.study.short_names.items()}
        await screen.go(renamed.rewritten(partial(_relabelled, new)))
        save_setting(("nicknames", kernel), text or None)

    hint = "It is remembered for this kernel's full name. Enter alone removes it"
    screen.ask(Question("Nickname:", lambda text: screen.jobs.add(partial(rename, text.strip())), hint=hint))


def choose_columns(screen: Workbench) -> None:
    sheet = screen.sheet

    async def apply(fields: list[str]) -> None:
        key, settings = columns_key(sheet.view), sheet.context.study.settings
        changed = msgspec.structs.replace(settings, columns={**settings.columns, key: fields})
        await screen.go(_with_settings(screen.here(), changed))
        save_setting(("columns", key), fields or None)

    if sheet.table.height:
        chooser = Chooser(sheet.table.columns, [one.field for one in sheet.columns if one.field in sheet.table])
        screen.app.push_screen(
            chooser, lambda fields: None if fields is None else screen.jobs.add(partial(apply, fields))
        )


def _with_settings(here: Navigation, settings: Settings) -> Navigation:
    return replace(here, base=replace(here.base, study=here.base.study.with_settings(settings)))


def _relabelled(new: dict[str, str], selection: Selection) -> Selection:
    return replace(
        selection,
        exact_kernels=tuple(new.get(label, label) for label in selection.exact_kernels),
        excluded_exact_kernels=tuple(new.get(label, label) for label in selection.excluded_exact_kernels),
    )
