"""What is known about machine instructions and the reasons for which they stall."""
