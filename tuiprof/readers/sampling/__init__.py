"""Readers of PC samples."""

from tuiprof.readers.sampling import pc_csv

FORMATS = (pc_csv.FORMAT,)
