"""The parts of the analysis of PC samples and thread traces."""
