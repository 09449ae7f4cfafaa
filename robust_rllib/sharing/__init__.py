"""Bundles: one file with which someone else can read a study's results, and train them again."""
