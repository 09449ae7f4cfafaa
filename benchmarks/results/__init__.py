"""The tables and figures of the README and docs/results.md."""
