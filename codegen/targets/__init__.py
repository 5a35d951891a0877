"""What each target adds to the shared printer."""
