"""What every stage shares: diagnostics, the isl context and its helpers. Imports no stage."""
