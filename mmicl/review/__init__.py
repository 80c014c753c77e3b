"""``mmicl review``: a local page for correcting the boxes of a run."""
