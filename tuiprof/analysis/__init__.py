"""Pure functions from a study and a selection to a frame. Panes, commands, exports and the API all call these."""
