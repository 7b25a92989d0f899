"""From paths to one Profile: find the files, group them into ranks, read each rank, and combine."""
