"""Users' files: photos, tags and captions going in, and results coming out."""
