"""The PyTorch profiler's traces, from NVIDIA and AMD GPUs."""

from tuiprof.readers.pytorch import trace

FORMATS = (trace.FORMAT,)
