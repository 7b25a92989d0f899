"""Readers of what Nsight Compute, Nsight Systems and nvprof export."""
