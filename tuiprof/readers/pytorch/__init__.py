"""The PyTorch profiler's traces, from NVIDIA and AMD GPUs."""
