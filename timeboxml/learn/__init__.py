"""Encoders, model families, validation splits and blends."""
