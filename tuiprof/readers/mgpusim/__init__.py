"""The metrics of the MGPUSim simulator."""

from tuiprof.readers.mgpusim import files

FORMATS = (files.CSV, files.SQLITE)
