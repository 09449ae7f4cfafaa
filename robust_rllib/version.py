"""Kept in the source, because a package that a job uploads has no metadata. It is no part of a trial's id."""

VERSION = "0.2.0"
