"""What a run shows, and how it is interrupted."""
