"""From a logged file to a diagnosis and corrected rewards. docs/audit.md describes it."""
