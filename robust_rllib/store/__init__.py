"""The store: the truth about every trial, in a folder or on S3."""
