"""Where the time went: intervals, marker ranges, the breakdown, idle gaps and the timeline."""
