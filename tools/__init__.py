"""What builds the generated pages of the manual."""
