"""The figures behind the roofline, memory, channel and duration charts."""
