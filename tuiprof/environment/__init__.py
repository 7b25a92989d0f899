"""What tuiprof uses of the machine that it runs on: its own files, settings, cache folder and threads."""
