"""The metrics of the MGPUSim simulator."""
