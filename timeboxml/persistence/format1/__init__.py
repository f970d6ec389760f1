"""Format 1 is a pickle of classes that have since moved or changed."""
