"""The mathematics of an audit, on arrays."""
