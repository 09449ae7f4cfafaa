"""The kinds of fault, with a detector for each. `auto` and `audit` both run them, and docs/auto.md gives the rule."""
