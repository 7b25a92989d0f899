"""What a framework asked of the GPU: its operators and collectives."""
