"""One cost model: the loads on a kernel's units, the flaws that inflate them, and what mending each can save."""
