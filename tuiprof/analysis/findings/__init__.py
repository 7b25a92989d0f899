"""What limits each kernel, with the evidence and one thing to try."""
