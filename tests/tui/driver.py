"""Drives the real explorer by keyboard."""

from contextlib import asynccontextmanager

from tuiprof.analysis.study import Study
from tuiprof.cli.commands.explore import launch_of
from tuiprof.cli.options import Reading, Selecting
from tuiprof.model.selection import Selection
from tuiprof.tui.app import Launch, TuiprofApp
from tuiprof.tui.explorer import Explorer
from tuiprof.tui.view import Context


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def settle(self):
        """Waits until all background work is drawn."""
        await self.pilot.pause(0)
        while self.app.return_code is None and (len(self.app.screen_stack) == 1 or len(self.app.workers)):
            await self.pilot.pause(0.01)
        await self.pilot.pause(0)

    async def press(self, *keys):
        """Returns the screen afterwards."""
        for key in keys:
            await self.pilot.press(key)
            await self.settle()
        return self.screen

    async def type(self, text, *then):
        self.explorer.prompt.input.insert_text_at_cursor(text)
        await self.settle()
        return await self.press(*then)

    @property
    def explorer(self):
        return next(screen for screen in self.app.screen_stack if isinstance(screen, Explorer))

    @property
    def sheet(self):
        return self.explorer.sheet

    @property
    def row(self):
        """The row under the cursor."""
        return self.explorer.cursor.row

    @property
    def screen(self):
        """What the terminal shows, notifications included."""
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())


@asynccontextmanager
async def explore(*sources, size=(80, 24), **options):
    """`sources` are paths, with the options of `launch_of` (baseline, theme), or one Study or Context."""
    if isinstance(sources[0], Study | Context):
        context = sources[0] if isinstance(sources[0], Context) else Context(sources[0], Selection())
        launch = Launch("test", lambda: context, ["PROFILE"])
    else:
        launch = launch_of(sources, options.pop("reading", Reading()), options.pop("selecting", Selecting()), **options)
    async with TuiprofApp(launch).run_test(size=size, notifications=True) as pilot:
        driver = Driver(pilot)
        await driver.settle()
        yield driver
