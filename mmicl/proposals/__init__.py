"""Where boxes come from: proposal files, and the grouping of feature cells into regions."""
