"""The polyhedral model. Nothing here, or in any later stage, knows which language it came from."""
