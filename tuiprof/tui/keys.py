"""The explorer's bindings. The footer, the help and the palette are all generated from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.screen import Screen

from tuiprof.tui.view import ACTIONS
from tuiprof.tui.views import PANES

_KEY_NAMES = {"enter": "Enter", "escape": "Esc", "tab": "Tab", "pgup": "PgUp", "pgdn": "PgDn", "^p": "Ctrl+P"}


def _bind(id: str, keys: str, help: str, footer: str = "", action: str = "") -> Binding:
    # Priority bindings run before the next key is routed, so that typing ahead reaches the prompt that they open.
    return Binding(keys, action or id, footer, show=bool(footer), priority=True, tooltip=help, id=id)


BINDINGS: list[BindingType] = [
    _bind("open", "enter", "Go deeper into this row", "open"),
    _bind("back", "escape", "Go back, clear the search, or cancel slow work", "back"),
    _bind("next_view", "v", "Change the grouping or view", "view"),
    *(_bind(one.id, one.keys, one.help, one.label, f"view_action({index})") for index, one in enumerate(ACTIONS)),
    _bind("search", "/", "Search as you type", "search"),
    _bind("filter", "f", "Filter dispatches by an expression", "filter"),
    _bind("sort", "s", "Sort by the next column", "sort"),
    _bind("reverse", "S", "Reverse the order"),
    _bind("undo", "u", "Undo the last exclusion", "undo"),
    _bind("exclude", "x", "Exclude this row from every pane", "exclude"),
    _bind("export", "e", "Export this view to Parquet, CSV, JSON or Markdown", "export"),
    _bind("baseline", "b", "Use this row as the baseline, or clear the baseline", "baseline"),
    _bind("enlarge", "tab", "Enlarge the details, or shrink them again", "details"),
    _bind("copy", "y", "Copy the command that reproduces this view", "copy"),
    _bind("columns", "c", "Choose columns", "columns"),
    _bind("nickname", "N", "Give this kernel a nickname"),
    *(
        _bind(f"pane_{name.lower()}", str(n), f"Show {name}", action=f"pane('{name}')")
        for n, name in enumerate(PANES, 1)
    ),
    _bind("down", "down,j", "Move down", action="move('row', 1)"),
    _bind("up", "up,k", "Move up", action="move('row', -1)"),
    _bind("left", "left,h", "Scroll columns left", action="sideways(-1)"),
    _bind("right", "right,l", "Scroll columns right", action="sideways(1)"),
    _bind("page_down", "pagedown", "Move a page down", action="move('page', 1)"),
    _bind("page_up", "pageup", "Move a page up", action="move('page', -1)"),
    _bind("top", "g,home", "Go to the first row", action="move('all', -1)"),
    _bind("bottom", "G,end", "Go to the last row", action="move('all', 1)"),
    _bind("help", "?", "Show the keys", "help"),
    *(
        Binding(key, f"prompt('{key}')", show=False, priority=True, system=True)
        for key in ("enter", "escape", "tab", "up", "down")
    ),
]


@dataclass(frozen=True)
class Key:
    keys: str
    label: str
    help: str
    action: str
    owner: DOMNode


def active_keys(screen: Screen[Any]) -> list[Key]:
    """What can be pressed now, under the user's own keymap, in the order of BINDINGS."""
    found: dict[str, Key] = {}
    for owner, binding, _, _ in screen.active_bindings.values():
        help = "Open the command palette" if binding.action == "command_palette" else binding.tooltip
        if binding.id or binding.action == "command_palette":
            shown = screen.app.get_key_display(binding)
            shown = _KEY_NAMES.get(binding.key) or _KEY_NAMES.get(shown, shown)
            keys = f"{found[binding.action].keys} {shown}" if binding.action in found else shown
            found[binding.action] = Key(keys, binding.description if binding.show else "", help, binding.action, owner)
    order = {binding.action: index for index, binding in enumerate(BINDINGS) if isinstance(binding, Binding)}
    return sorted(found.values(), key=lambda key: order.get(key.action, len(order)))
