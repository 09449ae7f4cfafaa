"""The one place that makes, checks, wraps, steps and closes a user's environment. Needs neither Ray nor torch."""
