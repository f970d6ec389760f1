"""The timeboxml command."""
