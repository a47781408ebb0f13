"""Archives in a directory or a bucket: format, encryption, names and retention."""
